"""Means and areas under the ROC curve in many groups at once, under any sampling design."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paribus.data import Floats, Ints, Mask, Sampling
from paribus.fairness.intervals import Kind, Readings
from paribus.fairness.pooled import Members, Pooled

# A small group may happen to show no rare event or large error, and so too small a variance.
# Its variance is pulled towards a default, which counts for this many observations.
PRIOR_EVENTS = 1.0
PRIOR_UNITS = 20.0
# Skew alone leaves a variance no fewer degrees of freedom than this.
FEWEST_FREEDOM = 4.0


@dataclass(frozen=True, eq=False)
class Tally:
    """Rows, or sums of like rows. `squares` sums the squared mass of each one's units.

    A row lies in one `cluster` or, if it was pooled from a stream, in those of its `members`.
    """

    mass: Floats
    squares: Floats
    units: Floats
    cluster: Ints | None = None
    members: Members | None = None

    @classmethod
    def of(cls, sampling: Sampling) -> Tally:
        if isinstance(sampling, Pooled):
            return cls(sampling.mass, sampling.squares, sampling.units, None, sampling.members)
        return cls(sampling.mass, sampling.squares, sampling.units, sampling.cluster)

    @property
    def clustered(self) -> bool:
        return self.cluster is not None or self.members is not None

    def by_cluster(self) -> Iterator[tuple[Ints, Ints | slice, Floats]]:
        """Clusters, rows, and the mass that they share, in chunks that each hold whole clusters."""
        if self.cluster is not None:
            yield self.cluster, slice(None), self.mass
        for cluster, rows, share in self.members or ():
            yield cluster, rows, self.mass[rows] * share

    def take(self, rows: NDArray[Any]) -> Tally:
        assert self.members is None
        cluster = None if self.cluster is None else self.cluster[rows]
        return Tally(self.mass[rows], self.squares[rows], self.units[rows], cluster)

    def merged(self, key: Ints) -> tuple[Tally, Ints]:
        """One row for each key (in each cluster), and an original row that stands for it."""
        if self.cluster is not None:
            key = key * (int(self.cluster.max()) + 1) + self.cluster
        key = renumber(key)[1]
        example = np.empty(int(key.max()) + 1, dtype=np.intp)
        example[key] = np.arange(len(key))
        mass, squares, units = (sums(key, x) for x in (self.mass, self.squares, self.units))
        cluster = None if self.cluster is None else self.cluster[example]
        members = self.members and self.members.moved(key, self.mass / mass[key])
        return Tally(mass, squares, units, cluster, members), example


def sums(codes: Ints, values: NDArray[Any], size: int = 0) -> Floats:
    return np.bincount(codes, values, size).astype(np.float64, copy=False)


def renumber(key: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each row's position among them."""
    if key.max(initial=0) > 4 * len(key):
        return np.unique(key, return_inverse=True)
    seen = np.bincount(key) > 0
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[key]


def by_group_and_score(codes: Ints, ascending: Ints) -> Ints:
    """The order of rows by group and then by score, given their order by score alone."""
    # NumPy sorts 16-bit keys by radix, in linear time.
    keys = codes[ascending].astype(np.uint16 if codes.max() < 2**16 else np.intp)
    return ascending[np.argsort(keys, kind="stable")]


def tie_blocks(codes: Ints, score: Floats) -> tuple[Ints, Ints]:
    """For sorted rows, the first row of each run of one group and score, and each row's run."""
    starts = np.concatenate([[True], (score[1:] != score[:-1]) | (codes[1:] != codes[:-1])])
    return np.flatnonzero(starts), np.cumsum(starts) - 1


@dataclass(frozen=True)
class _Errors:
    variance: Floats
    freedom: Floats
    independent: Floats
    correlation: Floats | None = None


def _errors(tally: Tally, codes: Ints, k: int, slope: Floats, share: Floats) -> _Errors:
    """The errors of statistics to which a row adds `mass * slope`, and `mass * share` of weight.

    Clusters get Bell and McCaffrey's (2002) correction for leverage.
    """
    if not tally.clustered:
        size = 1 / sums(codes, tally.squares * share**2, k)
        return _Errors(sums(codes, tally.squares * slope**2, k), np.maximum(size - 1, 1), size)
    each, products = np.zeros((3, k)), None
    for cluster, rows, mass in tally.by_cluster():
        keys, part = renumber(cluster * k + codes[rows])
        cluster, group = np.divmod(keys, k)
        leverage = sums(part, mass * share[rows])
        terms = sums(part, mass * slope[rows]) / np.sqrt(np.maximum(1 - leverage, 1e-12))
        each += [sums(group, x, k) for x in (terms**2, leverage**2, leverage > 0)]
        if (cluster[1:] == cluster[:-1]).any():
            from scipy import sparse

            matrix = sparse.csr_array((terms, (cluster, group)), shape=(cluster[-1] + 1, k))
            products = (matrix.T @ matrix).toarray() + (0 if products is None else products)
    variance, size = each[0], 1 / each[1]
    freedom = np.where(each[2] > 1, np.maximum(size - 1, 1), 0)
    if products is None:
        return _Errors(variance, freedom, size)
    np.fill_diagonal(products, variance)
    correlation = products / np.sqrt(np.outer(variance, variance))
    # A group with no variation of its own is correlated with nothing.
    correlation[~np.isfinite(correlation)] = 0
    return _Errors(variance, freedom, size, np.clip(correlation, -1, 1))


def group_means(
    tally: Tally, codes: Ints, k: int, values: Floats, among: Floats | Mask | None, kind: Kind
) -> tuple[Readings, Floats]:
    """The mean of `values` in each of `k` groups, and each row's influence on its group's mean."""
    among = np.ones(len(codes)) if among is None else np.asarray(among, dtype=np.float64)
    with np.errstate(all="ignore"):
        mass, n = tally.mass * among, sums(codes, tally.units * among, k)
        total = sums(codes, mass, k)
        mean = sums(codes, mass * values, k) / total
        share = among * np.where(total > 0, 1 / total, 0)[codes]
        slope = share * (values - np.nan_to_num(mean)[codes])
        errors = _errors(tally, codes, k, slope, share)
        # What the variance would be, for each unit of variance in the values, without clusters.
        design = sums(codes, tally.squares * share**2, k)
        freedom = errors.freedom
        if kind == "share":
            mean = np.clip(mean, 0, 1)
            events = sums(codes, tally.units * among * values, k)
            events = np.minimum(events, n - events)
            own = errors.variance / (mean * (1 - mean))
            spread = (events * own + PRIOR_EVENTS * design) / (events + PRIOR_EVENTS)
            spread = np.where((mean > 0) & (mean < 1), spread, 1 / errors.independent)
        else:
            overall = np.sum(mass * values) / mass.sum()
            default = design * np.sum(mass * (values - overall) ** 2) / mass.sum()
            own = errors.variance * (1 if tally.clustered else 1 + 1 / freedom)
            pulled = (n * own + PRIOR_UNITS * default) / (n + PRIOR_UNITS)
            spread, freedom = np.maximum(own, pulled), np.where(n > 1, freedom, 0)
        if kind in ("positive", "root"):
            # Losses are skewed, so their relative variance is itself uncertain. These are its
            # degrees of freedom if they follow a gamma distribution.
            relative = np.nan_to_num(own / design / mean**2, posinf=0)
            freedom = np.maximum(freedom / (1 + relative), np.minimum(freedom, FEWEST_FREEDOM))
        readings = Readings(kind, mean, errors.variance, spread, freedom, n, errors.correlation)
        if kind == "root":
            steepness = np.where(mean > 0, 0.5 / np.sqrt(mean), 0)
            variance = errors.variance * steepness**2
            readings = replace(readings, estimate=np.sqrt(mean), variance=variance)
            slope = slope * steepness[codes]
    return readings, slope


def group_areas(
    tally: Tally, codes: Ints, k: int, label: Floats, score: Floats, ascending: Ints
) -> tuple[Readings, Floats]:
    """The AUC in each group with ties counted as half, and each row's influence on it.

    The variance is that of DeLong et al. (1988), pulled towards Newcombe's (2006) formula.
    """
    order = by_group_and_score(codes, ascending)
    first, run = tie_blocks(codes[order], score[order])
    group, side = codes[order[first]], label.astype(np.intp)
    # Each run has a slot for its negatives and one for its positives.
    slot = np.empty(len(codes), dtype=np.intp)
    slot[order] = 2 * run
    slot += side
    mass = sums(slot, tally.mass, 2 * len(first)).reshape(-1, 2).T
    total = np.array([sums(group, each, k) for each in mass])
    with np.errstate(all="ignore"):
        scale = np.where(total > 0, 1 / total, 0)[:, group]
        before = (np.cumsum(total, axis=1) - total)[:, group]
        below = (np.cumsum(mass, axis=1) - mass / 2 - before) * scale
        area = np.clip(sums(group, mass[1] * scale[1] * below[0], k), 0, 1).round(13)
        slope = ((np.array([1 - below[1], below[0]]) - area[group]) * scale).T.ravel()[slot]
        # The rarer outcome carries most of the error, so the two share the weight equally.
        errors = _errors(tally, codes, k, slope, scale.T.ravel()[slot] / 2)
        area[total.min(axis=0) == 0] = np.nan
        n = sums(2 * codes + side, tally.units, 2 * k).reshape(-1, 2).T
        size = total**2 / sums(2 * codes + side, tally.squares, 2 * k).reshape(-1, 2).T
        shape = (1 - area) / (2 - area) + area / (1 + area)
        default = (1 + (size.mean(axis=0) - 1) * shape) / size.prod(axis=0)
        own, seen = errors.variance / (area * (1 - area)), n.min(axis=0) - 1
        spread = np.maximum(own, (seen * own + PRIOR_UNITS * default) / (seen + PRIOR_UNITS))
        spread = np.where((area > 0) & (area < 1), spread, 2 / errors.independent)
    readings = Readings(
        "share", area, errors.variance, spread, errors.freedom, n.sum(axis=0), errors.correlation
    )
    return readings, slope
