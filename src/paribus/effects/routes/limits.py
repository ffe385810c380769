"""Bounds on a difference of two mean outcomes, as the tightest of several linear candidates."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import special

from paribus.data import Floats, Ints, Sampling
from paribus.stats.estimate import Estimate, covariance

_DRAWS = 20_000


@dataclass(frozen=True, eq=False)
class Limits:
    """`refuted` says that no valid instrument could have given these data."""

    bounds: tuple[float, float]
    interval: tuple[float, float]
    refuted: bool


def _cells(
    u: Floats, arms: Ints, pair: tuple[int, int], instrument: Ints, sampling: Sampling
) -> list[Estimate]:
    """Means by instrument value, arm, side, and what the rows outside the arm count for.

    The arm's own rows count for their side, which is 1 - u or u. The others count for 1, or for
    either side. A missing outcome counts for 1 on both sides.
    """
    sides = np.nan_to_num(np.array([1 - u, u]), nan=1.0)
    cells = []
    for value in range(int(instrument.max()) + 1):
        rows = instrument == value
        n = sampling.independent_among(rows)
        # Each value's mean is estimated from its own rows, so they lose a degree of freedom.
        factor = np.sqrt(n / (n - 1) * (1 - 1 / sampling.n_independent))
        for arm in pair:
            for side in sides:
                for other in (1.0, *sides):
                    mean = Estimate.mean(np.where(arms == arm, side, other), sampling, rows)
                    cells.append(Estimate(mean.estimate, mean.influence * factor, sampling))
    return cells


def _ceilings(n_values: int, arm: int, side: int, two_arms: bool) -> Floats:
    """Coefficients on the cells, a row for each ceiling on one side of one arm's mean.

    Single cells are Manski's (1990). The pairs, which hold where there are just two arms, make
    them sharp for a yes-or-no outcome (Balke and Pearl 1997; Richardson and Robins 2014).
    """
    cell = np.eye(n_values * 12).reshape(n_values, 2, 2, 3, -1)[:, arm, side]
    pairs = permutations(range(n_values), 2) if two_arms else ()
    return np.array([*cell[:, 0], *(cell[z, 1] + cell[other, 2] for z, other in pairs)])


def _sums(first: Floats, second: Floats) -> Floats:
    sums: Floats = (first[:, None] + second).reshape(-1, first.shape[1])
    return sums


@dataclass(frozen=True, eq=False)
class _Minimum:
    """The least of several estimates, with the inference of Chernozhukov, Lee and Rosen (2013)."""

    values: Floats
    errors: Floats
    loadings: Floats

    @classmethod
    def of(cls, coefficients: Floats, cells: Floats, root: Floats) -> _Minimum:
        loadings = coefficients @ root
        return cls(coefficients @ cells - 1, np.sqrt(np.sum(loadings**2, axis=1)), loadings)

    def ceiling(self, share: float, freedom: float) -> float:
        """A value above the true minimum with probability `share`."""
        # Only the candidates that could be the least need their chance of being too low counted.
        near = self.values - 4 * self.errors <= np.min(self.values + 2 * self.errors)
        varying = near & (self.errors > 1e-12)
        if varying.sum() > 1:
            directions = self.loadings[varying] / self.errors[varying, None]
            rng, shape = np.random.default_rng(0), (_DRAWS // 10, directions.shape[1])
            largest = [(rng.standard_normal(shape) @ directions.T).max(axis=1) for _ in range(10)]
            share = max(share, float(special.ndtr(np.quantile(largest, share))))
        return float(np.min(self.values + special.stdtrit(freedom, share) * self.errors))


def _one_sided(level: float, width: float) -> float:
    """How sure each end must be, `width` standard errors apart (Imbens and Manski 2004)."""
    reach = np.linspace(special.ndtri(level), special.ndtri((1 + level) / 2), 200)
    covered = special.ndtr(reach + width) - special.ndtr(-reach)
    return float(special.ndtr(np.interp(level, covered, reach)))


def difference_limits(
    u: Floats, arms: Ints, pair: tuple[int, int], instrument: Ints, sampling: Sampling, level: float
) -> Limits:
    """For an outcome `u` in [0, 1]. The interval holds the true difference, wherever in the bounds
    it lies, with probability `level` at least."""
    cells, k = _cells(u, arms, pair, instrument, sampling), int(instrument.max()) + 1
    means = np.array([cell.estimate for cell in cells])
    values, vectors = np.linalg.eigh(covariance(cells))
    root = (vectors * np.sqrt(np.where(values > 1e-12 * values.max(), values, 0.0))) @ vectors.T
    most = [[_ceilings(k, arm, side, arms.max() == 1) for side in (0, 1)] for arm in (0, 1)]
    upper = _Minimum.of(_sums(most[0][1], most[1][0]), means, root)
    lower = _Minimum.of(_sums(most[0][0], most[1][1]), means, root)
    # An arm's two sides make one, so their ceilings cannot sum to less: Pearl's (1995) inequality.
    slack = _Minimum.of(
        np.vstack([_sums(sides[0][:k], sides[1][:k]) for sides in most]), means, root
    )
    freedom = min(sampling.independent_among(instrument == value) for value in range(k)) - 1.0
    low, high = -float(lower.values.min()), float(upper.values.min())
    if low > high:
        low = high = (low + high) / 2
    error = max(side.errors[side.values.argmin()] for side in (lower, upper))
    share = _one_sided(level, (high - low) / error if error else 0.0)
    ends = -lower.ceiling(share, freedom), upper.ceiling(share, freedom)
    return Limits(
        (max(low, -1.0), min(high, 1.0)),
        (max(min(ends[0], low), -1.0), min(max(ends[1], high), 1.0)),
        slack.ceiling(0.999, freedom) < -1e-9,
    )
