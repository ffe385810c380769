"""How the rows were sampled: counts, survey weights and clusters, with one meaning everywhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paribus.data.column import Column, Floats, Ints, Label, Mask
from paribus.errors import DataError, NotEstimable

Keys = NDArray[np.uint64]
# With more rows than this, folds come from a hash, as they must where the rows are streamed.
HASHED_ROWS = 20_000
# A hash spreads a stratum evenly enough if it has this many rows or clusters.
_AMPLE = 1000
_SAMPLE_STREAM = 7001


def generator(random_state: int, *stream: int) -> np.random.Generator:
    """A generator of its own for each `stream` of one seed."""
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise DataError(f"random_state is {random_state!r}. Give a whole number, 0 or more.")
    return np.random.default_rng([int(random_state), *stream])


def scramble(keys: NDArray[Any], salt: int = 0) -> Keys:
    """A stable, one-to-one hash of whole numbers: that of SplitMix64 (Steele et al. 2014)."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(salt)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def draws(keys: NDArray[Any], rng: np.random.Generator) -> Floats:
    """A uniform number for each key, which depends on no other key."""
    return (scramble(keys, int(rng.integers(2**63))) >> np.uint64(11)) * 2.0**-53


def lots(rows: Ints, random_state: int) -> Floats:
    """Each row's turn to be sampled. Samples that take the lowest first hold one another."""
    return draws(rows, generator(random_state, _SAMPLE_STREAM))


def thinned(units: Floats, chance: Floats | float, lots: Floats) -> Floats:
    """How many of each row's units are drawn, if each is with `chance`, whatever the others do.

    To draw whole rows instead would be to draw clusters of identical units. The number is the
    binomial quantile of the row's lot, so a greater chance never draws fewer.
    """
    chance = np.broadcast_to(np.minimum(chance, 1.0), len(units))
    drawn = np.where(lots < chance, units, 0.0)
    several = np.flatnonzero((units > 1) & (chance < 1) & (lots < units * chance))
    if len(several):
        from scipy.stats import binom

        drawn[several] = binom.isf(lots[several], units[several], chance[several])
    return drawn


def label_keys(labels: Sequence[Label]) -> Keys:
    """A key for each label, the same in every table, process and partition."""

    def key(label: Label) -> int:
        if not isinstance(label, str) and (isinstance(label, int) or label.is_integer()):
            return int(label) % 2**64
        text = str(label).encode(errors="surrogatepass")
        return int.from_bytes(blake2b(text, digest_size=8).digest())

    return scramble(np.fromiter(map(key, labels), np.uint64, len(labels)))


def cluster_keys(column: Column) -> Keys:
    """The key of each row's cluster."""
    return label_keys(column.labels)[column.codes]


def distinct(keys: Ints) -> Ints:
    """The different keys, in order. Sorting beats the hash table of `np.unique` many times over."""
    ranked = np.sort(keys)
    return np.asarray(ranked[np.diff(ranked, prepend=ranked[:1] - 1) != 0])


def totals(codes: Ints, values: Floats, size: int = 0) -> Floats:
    """The sum of `values` for each code."""
    return np.asarray(np.bincount(codes, values, size), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Sampling:
    """A row stands for `counts` identical units, each with survey weight `weights`.

    Units are independent unless they share a `cluster` (coded 0, 1, ... without gaps). `keys`
    names each row, or its cluster, in a way that dropping or partitioning rows does not change; by
    default it is the row's position, or the cluster's code.
    """

    n_rows: int
    counts: Floats | None = None
    weights: Floats | None = None
    cluster: Ints | None = None
    keys: NDArray[Any] | None = None

    @property
    def stable_keys(self) -> NDArray[Any]:
        if self.keys is not None:
            return self.keys
        return np.arange(self.n_rows) if self.cluster is None else self.cluster

    @cached_property
    def units(self) -> Floats:
        """The number of units that each row stands for."""
        return np.ones(self.n_rows) if self.counts is None else self.counts

    @cached_property
    def n_units(self) -> int:
        return round(float(self.units.sum()))

    @cached_property
    def n_independent(self) -> int:
        """The number of clusters or, without them, of units."""
        return self.n_units if self.cluster is None else int(self.cluster.max(initial=-1)) + 1

    @cached_property
    def mass(self) -> Floats:
        """Each row's share of the population. It sums to one."""
        raw = self.units if self.weights is None else self.units * self.weights
        mass: Floats = raw / raw.sum()
        return mass

    @cached_property
    def squares(self) -> Floats:
        """The squared mass of each row's units, summed."""
        return self.mass**2 / self.units

    def mean(self, values: Floats | Mask) -> float:
        # Not a BLAS dot product, whose rounding depends on the thread count.
        return float(np.sum(self.mass * values))

    def effective_size(self, factor: Floats | Mask | float = 1.0) -> float:
        """Kish's effective number of units, when each row's mass is multiplied by `factor`."""
        mass = self.mass * factor
        squares = np.sum(mass**2 / self.units)
        return float(mass.sum() ** 2 / squares) if squares > 0 else 0.0

    def independent_among(self, rows: Mask) -> int:
        """The number of clusters, or of units, that the rows come from."""
        if self.cluster is None:
            return int(self.units[rows].sum())
        return int(np.count_nonzero(np.bincount(self.cluster[rows])))

    def clusters_by(self, codes: Ints, k: int, rows: Mask) -> Ints:
        """For each of `k` groups, the number of clusters that its `rows` come from."""
        assert self.cluster is not None
        return np.bincount(distinct(self.cluster[rows] * k + codes[rows]) % k, minlength=k)

    def contributions(self, influence: Floats) -> Floats:
        """Independent terms whose cross-products sum to the covariance of the estimates.

        `influence` has a row for each row of data, and optionally a column for each estimate.
        """
        n = self.n_independent
        if n < 2:
            raise NotEstimable(
                "An interval needs at least two independent units or clusters, and these data "
                "have one. Check the cluster column, or bring more data."
            )
        scale = self.mass * np.sqrt(n / (n - 1))
        if self.cluster is None:
            terms: Floats = (influence.T * (scale / np.sqrt(self.units))).T
            return terms
        sums = [np.bincount(self.cluster, scale * row, n) for row in np.atleast_2d(influence.T)]
        return np.array(sums, dtype=np.float64).T.reshape(n, *influence.shape[1:])

    def take(self, rows: Ints | Mask) -> Sampling:
        return Sampling(
            len(self.units[rows]),
            None if self.counts is None else self.counts[rows],
            None if self.weights is None else self.weights[rows],
            None if self.cluster is None else np.unique(self.cluster[rows], return_inverse=True)[1],
            self.stable_keys[rows],
        )

    def folds(self, n_folds: int, rng: np.random.Generator, strata: Ints | None = None) -> Ints:
        """A fold for each row. Clusters stay whole, and each stratum is spread evenly."""
        block = np.arange(self.n_rows) if self.cluster is None else self.cluster
        size = np.bincount(block)
        if len(size) < n_folds:
            kind = "rows" if self.cluster is None else "clusters"
            raise NotEstimable(
                f"The data have {len(size)} {kind}, too few to hold some out while fitting. "
                f"At least {n_folds} are needed."
            )
        keys, chance = self.stable_keys, np.empty(len(size))
        # The pieces of an unfolded row share its key, yet must be free to part.
        hashed = self.n_rows > HASHED_ROWS and (self.cluster is not None or np.diff(keys).all())
        if hashed:
            chance[block] = draws(keys, rng)
            if len(size) > HASHED_ROWS and (strata is None or self._fewest(strata) >= _AMPLE):
                return (chance * n_folds).astype(np.intp)[block]
        if strata is not None:
            # Numbered by first appearance, so that what the strata are called never matters.
            _, first, inverse = np.unique(strata, return_index=True, return_inverse=True)
            strata = np.argsort(np.argsort(first))[inverse]
        key = np.zeros(len(size)) if strata is None else np.bincount(block, strata) / size
        order = np.argsort(chance) if hashed else rng.permutation(len(size))
        if self.cluster is not None and strata is not None:
            # Sorting on a cluster's exact mix of strata would give the same folds every time.
            key = np.sign(key - np.floor(key)) / 2 + np.floor(key)
        order = order[np.argsort(key[order], kind="stable")]
        fold = np.empty(len(size), dtype=np.intp)
        fold[order] = np.arange(len(size)) % n_folds
        return fold[block]

    def _fewest(self, strata: Ints) -> int:
        return min(self.independent_among(strata == stratum) for stratum in np.unique(strata))
