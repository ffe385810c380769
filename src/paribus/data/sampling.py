"""How the rows were sampled: counts, survey weights and clusters, with one meaning everywhere."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.data.column import Floats, Ints, Mask
from paribus.errors import DataError, NotEstimable


def generator(random_state: int, *stream: int) -> np.random.Generator:
    """A generator of its own for each `stream` of one seed."""
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise DataError(f"random_state is {random_state!r}. Give a whole number, 0 or more.")
    return np.random.default_rng([int(random_state), *stream])


def totals(codes: Ints, values: Floats, size: int = 0) -> Floats:
    """The sum of `values` for each code."""
    return np.asarray(np.bincount(codes, values, size), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Sampling:
    """A row stands for `counts` identical units, each with survey weight `weights`.

    Units are independent unless they share a `cluster` (coded 0, 1, ... without gaps).
    """

    n_rows: int
    counts: Floats | None = None
    weights: Floats | None = None
    cluster: Ints | None = None

    @cached_property
    def units(self) -> Floats:
        """The number of units that each row stands for."""
        return np.ones(self.n_rows) if self.counts is None else self.counts

    @cached_property
    def n_units(self) -> int:
        return int(self.units.sum())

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
        return len(np.unique(self.cluster[rows]))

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
        key = np.zeros(len(size)) if strata is None else np.bincount(block, strata) / size
        order = rng.permutation(len(size))
        if self.cluster is not None and strata is not None:
            # Sorting on a cluster's exact mix of strata would give the same folds every time.
            key = np.sign(key - np.floor(key)) / 2 + np.floor(key)
        order = order[np.argsort(key[order], kind="stable")]
        fold = np.empty(len(size), dtype=np.intp)
        fold[order] = np.arange(len(size)) % n_folds
        return fold[block]

    def resample(self, rng: np.random.Generator) -> Floats:
        """The `mass` of one bootstrap sample of units, or of whole clusters."""
        n = self.n_independent
        if self.cluster is None:
            drawn = rng.multinomial(n, self.units / n) / self.units
        else:
            drawn = rng.multinomial(n, np.full(n, 1 / n))[self.cluster].astype(np.float64)
        mass = self.mass * drawn
        share: Floats = mass / mass.sum()
        return share
