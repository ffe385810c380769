"""What every threshold would select in each group, from one sort of the scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.data import Floats, Ints, Mask, Sampling
from paribus.fairness.groups import Group, Partition
from paribus.fairness.tally import by_group_and_score, sums

# With this many of its rarer outcome, a group's own curve is steady enough to be used as it is.
STEADY = 100
# The 97.5% point of Kolmogorov's distribution: one test for positives and one for negatives.
KOLMOGOROV = 1.48
NORMAL = 1.96
MAX_DONORS = 8
# A donor that may differ from the group counts for this many people of each outcome.
LOAN = 15
# Curves that are only borrowed or cross-validated keep at most so many thresholds.
COARSE = 4096


@dataclass(frozen=True, eq=False)
class Curve:
    """What is at or above each of the falling `thresholds`, which run from +∞ to -∞.

    `mass` and `units` have a row for negatives and a row for positives.
    """

    thresholds: Floats
    mass: Floats
    units: Floats

    @cached_property
    def rates(self) -> dict[str, Floats]:
        total = np.maximum(self.mass[:, -1], 1e-300)
        return {
            "selection_rate": self.mass.sum(axis=0) / total.sum(),
            "tpr": self.mass[1] / total[1],
            "fpr": self.mass[0] / total[0],
        }

    @property
    def base_rate(self) -> float:
        return float(self.mass[1, -1] / max(self.mass[:, -1].sum(), 1e-300))

    def position(self, thresholds: Floats) -> Ints:
        """For any thresholds, the positions of those of this curve that select the same rows."""
        return (-self.thresholds).searchsorted(-thresholds, side="right") - 1

    def take(self, positions: Ints) -> Curve:
        return Curve(self.thresholds[positions], self.mass[:, positions], self.units[:, positions])

    def coarse(self, limit: int = COARSE) -> Curve:
        last = len(self.thresholds) - 1
        return self if last <= limit else self.take(np.linspace(0, last, limit + 1).astype(np.intp))

    @cached_property
    def _sides(self) -> list[Ints]:
        """The positions of the corners on the upper and on the lower side of the convex hull.

        They are the blocks of isotonic regressions (Fawcett and Niculescu-Mizil 2007).
        """
        from scipy.optimize import isotonic_regression

        negative, positive = np.diff(self.mass)
        weight = negative + positive
        steps, ends = np.flatnonzero(weight > 0), np.array([0, len(weight)])
        if not len(steps):
            return [ends, ends]
        share = positive[steps] / weight[steps]
        fits = (
            isotonic_regression(share, weights=weight[steps], increasing=increasing)
            for increasing in (False, True)
        )
        return [np.concatenate([[0], steps[fit.blocks[1:-1] - 1] + 1, ends[1:]]) for fit in fits]

    @cached_property
    def front(self) -> Curve:
        """The corners whose mixtures select the most positives for any number of negatives."""
        return self.take(self._sides[0])

    @cached_property
    def hull(self) -> Curve:
        """The corners whose mixtures reach every attainable pair of rates."""
        return self.take(np.union1d(*self._sides))


@dataclass(frozen=True, eq=False)
class Curves:
    """A curve for each group and one for everyone. `pooled` marks those that are borrowed."""

    groups: Sequence[Curve]
    everyone: Curve
    pooled: Sequence[bool] = ()

    def steadied(self, always_below: float, *, when_alike: bool) -> Curves:
        """Give a borrowed curve to the groups whose own would be mostly noise.

        If the groups as a whole are alike, small ones take everyone's curve. If not, each blends
        its own with that of the large group that it most resembles, unless it differs detectably
        from that too. Groups that lack an outcome, or have under `always_below` people, always
        borrow.
        """
        sizes = np.array([own.units[:, -1] for own in self.groups])
        forced = (sizes.min(axis=1) == 0) | (sizes.sum(axis=1) < always_below)
        steady = sizes.min(axis=1) >= STEADY
        small = np.flatnonzero(forced | (~steady & when_alike))
        curves, pooled = list(self.groups), [False] * len(sizes)
        if not len(small):
            return Curves(curves, self.everyone, pooled)
        everyone = self.everyone.coarse()
        alike = _homogeneous([_distances(own, everyone, within=True) for own in curves])
        largest = [i for i in np.argsort(-sizes.sum(axis=1), kind="stable") if steady[i]]
        donors = [] if alike else [curves[i].coarse() for i in largest[:MAX_DONORS]]
        for i in small.tolist():
            own, donor, near = curves[i], everyone, alike
            if donors and sizes[i].any():
                distances = np.array([_distances(own, each) for each in donors])
                nearest = int(np.nansum(distances**2, axis=1).argmin())
                donor, near = donors[nearest], np.nanmax(distances[nearest]) <= KOLMOGOROV
            if near or forced[i]:
                donor = donor if alike or forced[i] else _blend(own, donor)
                curves[i], pooled[i] = _borrow(own, donor, always_below), True
        return Curves(curves, self.everyone, pooled)


def _distances(own: Curve, other: Curve, *, within: bool = False) -> Floats:
    """Kolmogorov and Smirnov's statistic among negatives and among positives, NaN without any.

    `within` says that `other` includes `own`, so that the test is against the rest of it.
    """
    at, n, m = own.position(other.thresholds), own.units[:, -1], other.units[:, -1]
    widest = [np.abs(own.rates[rate][at] - other.rates[rate]).max() for rate in ("fpr", "tpr")]
    with np.errstate(all="ignore"):
        scale = np.sqrt(n * m / (m - n if within else m + n))
    return np.where((n > 0) & np.isfinite(scale), np.nan_to_num(scale, posinf=0) * widest, np.nan)


def _homogeneous(distances: Sequence[Floats]) -> bool:
    """Whether neither the largest statistic nor their sum of squares is beyond chance.

    A square has mean π²/12 and variance π⁴/360, and exceeds x with chance about 2 exp(-2x).
    """
    squares = np.ravel(distances) ** 2
    if not (k := int(np.isfinite(squares).sum())):
        return True
    excess = (np.nansum(squares) - k * np.pi**2 / 12) / np.sqrt(k * np.pi**4 / 360)
    return bool(excess <= NORMAL and 2 * k * np.exp(-2 * np.nanmax(squares)) >= 0.05)


def _blend(own: Curve, donor: Curve) -> Curve:
    """Each outcome's scores as a mixture of the group's own and `LOAN` people's of the donor."""
    thresholds = np.union1d(own.coarse().thresholds, donor.thresholds)[::-1]
    ours, theirs = (each.take(each.position(thresholds)) for each in (own, donor))
    weight = (own.units[:, -1] / (own.units[:, -1] + LOAN))[:, None]
    mass = weight * ours.mass * (donor.mass / own.mass[:, -1:])[:, -1:] + (1 - weight) * theirs.mass
    return Curve(thresholds, mass, theirs.units)


def _borrow(own: Curve, donor: Curve, minimum: float) -> Curve:
    """The donor's true- and false-positive rates, with the group's base rate if that differs."""
    n, total, base = own.units[:, -1].sum(), donor.units[:, -1].sum(), donor.base_rate
    variance = base * (1 - base) * (1 / max(n, 1) + 1 / total)
    if n >= max(minimum, 1) and (own.base_rate - base) ** 2 > NORMAL**2 * variance:
        base = (n * own.base_rate + base) / (n + 1)
    rates = np.array([(1 - base) * donor.rates["fpr"], base * donor.rates["tpr"]])
    return replace(donor, mass=rates * max(own.mass[:, -1].sum(), 1e-6))


@dataclass(frozen=True, eq=False)
class _Ladder:
    """Rows by falling score, with the first row of each run of ties."""

    rows: Ints
    scores: Floats
    starts: Ints

    @classmethod
    def of(cls, rows: Ints, score: Floats) -> _Ladder:
        scores = score[rows]
        return cls(rows, scores, np.flatnonzero(np.diff(scores, prepend=np.inf)))

    def curves(self, ranking: Ranking, fold: Ints | None, n_folds: int) -> list[Curve]:
        """The curve of all the rows or, given folds, a coarse curve without each fold."""
        starts = self.starts if fold is None else self.starts[:: len(self.starts) // COARSE + 1]
        ends, width = np.append(starts[1:], len(self.rows)), len(starts) + 2
        slot = np.repeat(np.arange(1, width - 1), ends - starts) + width * ranking.side[self.rows]
        if fold is not None:
            slot += 2 * width * fold[self.rows]
        sampling, size = ranking.sampling, n_folds * 2 * width
        if sampling.counts is None:
            units = np.bincount(slot, minlength=size).astype(np.float64)
        else:
            units = sums(slot, sampling.counts[self.rows], size)
        plain = sampling.weights is None
        mass = units if plain else sums(slot, sampling.mass[self.rows], size)
        units, mass = (x.reshape(n_folds, 2, width) for x in (units, mass))
        if fold is not None:
            units, mass = (np.maximum(x.sum(axis=0) - x, 0) for x in (units, mass))
        units = np.cumsum(units, axis=2)
        mass = units / sampling.n_units if plain else np.cumsum(mass, axis=2)
        thresholds = np.concatenate([[np.inf], self.scores[ends - 1], [-np.inf]])
        return [Curve(thresholds, *each) for each in zip(mass, units, strict=True)]


@dataclass(frozen=True, eq=False)
class Ranking:
    """The rows of each group, and of everyone (the last ladder), in order of score."""

    groups: Sequence[Group]
    ladders: Sequence[_Ladder]
    side: Ints
    sampling: Sampling

    @classmethod
    def of(
        cls,
        partition: Partition,
        label: Floats,
        score: Floats,
        sampling: Sampling,
        rows: Mask | None = None,
    ) -> Ranking:
        """Rank `rows` (by default all). Groups with none of them are left out."""
        falling = np.argsort(-score)
        falling = falling if rows is None else falling[rows[falling]]
        codes = partition.codes
        sizes = np.bincount(codes if rows is None else codes[rows], minlength=len(partition))
        parts = np.split(by_group_and_score(codes, falling), np.cumsum(sizes)[:-1])
        return cls(
            [group for group, size in zip(partition.groups, sizes, strict=True) if size],
            [_Ladder.of(part, score) for part in (*parts, falling) if len(part)],
            label.astype(np.intp),
            sampling,
        )

    @cached_property
    def curves(self) -> Curves:
        *groups, everyone = (ladder.curves(self, None, 1)[0] for ladder in self.ladders)
        return Curves(groups, everyone)

    def without_each_fold(self, fold: Ints) -> list[Curves]:
        each = [ladder.curves(self, fold, int(fold.max()) + 1) for ladder in self.ladders]
        return [Curves(curves[:-1], curves[-1]) for curves in zip(*each, strict=True)]
