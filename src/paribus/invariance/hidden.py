"""Invariance with hidden confounders: the test is inverted over the coefficients.

Least squares is then biased, by a different amount in each environment. A set is accepted if any
coefficients at all leave a residual with one mean and one variance throughout (Peters, Bühlmann
and Meinshausen 2016, section 5). The variance is quadratic in them, so those that do may lie in
several pieces. Coefficients are on the standardised scale until they leave this module.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import special

from paribus.data import Floats, Ints, Mask
from paribus.data.sampling import generator
from paribus.invariance.moments import TOLERANCE, Moments, bartlett_terms
from paribus.invariance.problem import Problem
from paribus.invariance.verdicts import Pieces, Verdicts

_STARTS = 48
_MOST_STEPS = 60
_GRID = 41
# Beyond this many standard deviations of the outcome for one of a predictor lies "any value".
_FAR = 100.0
_BOUND = 1e6


@dataclass(frozen=True, eq=False)
class Inversion:
    problem: Problem
    alpha: float
    random_state: int

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.problem)

    @property
    def freedom(self) -> int:
        sizes = self.problem.sizes
        return len(sizes) - 1 + max(int(np.sum(sizes > 1)) - 1, 0)

    @cached_property
    def critical(self) -> float:
        return float(special.chdtri(self.freedom, self.alpha))

    def departures(self, coefficients: Floats) -> Floats:
        """For each row of coefficients, the terms whose squares sum to the test statistic."""
        sizes = self.problem.sizes[:, None]
        combinations = np.column_stack([-coefficients, np.ones(len(coefficients))])
        floor = TOLERANCE * (sizes - 1) * np.sum(combinations**2, axis=1)
        squares = np.maximum(self.moments.squares(combinations), floor)
        skewness, inflation = self.moments.shape(combinations, squares)
        variance = squares.sum(axis=0) / np.sum(sizes - 1)
        means = self.moments.means @ combinations.T * np.sqrt(sizes / variance)
        terms = bartlett_terms(squares, sizes - 1) / inflation
        spreads = np.copysign(np.sqrt(np.abs(terms)), terms)
        # Where the noise is skewed, a high mean comes with a high variance.
        link = np.clip(skewness / np.sqrt(2 * inflation), -0.9, 0.9) * (sizes > 1)
        return np.vstack([means, (spreads - link * means) / np.sqrt(1 - link**2)]).T

    def descend(self, starts: Floats, free: Mask, enough: float = 0.0) -> tuple[Floats, Floats]:
        """Levenberg–Marquardt from every start at once: the minima, and the statistic there."""
        points, k = starts.copy(), int(free.sum())
        departures = self.departures(points)
        values, damping = np.sum(departures**2, axis=1), np.full(len(points), 1e-2)
        moving = np.flatnonzero(values > enough)
        for _ in range(_MOST_STEPS if k else 0):
            if not len(moving):
                break
            here, now = points[moving], departures[moving]
            nudge = 1e-6 * (1 + np.abs(here).max(axis=1))[:, None, None]
            nudged = (here[:, None] + nudge * np.eye(len(free))[free]).reshape(-1, len(free))
            slopes = (self.departures(nudged).reshape(len(here), k, -1) - now[:, None]) / nudge
            curvature = slopes @ slopes.mT
            ridge = damping[moving] * np.einsum("sjj->s", curvature) / k + 1e-30
            step = np.linalg.solve(
                curvature + ridge[:, None, None] * np.eye(k), slopes @ now[..., None]
            )
            here[:, free] = np.clip(here[:, free] - step[..., 0], -_BOUND, _BOUND)
            then = self.departures(here)
            gain = values[moving] - np.sum(then**2, axis=1)
            better = moving[gain > 0]
            points[better], departures[better] = here[gain > 0], then[gain > 0]
            values[better] -= gain[gain > 0]
            damping[moving] = np.maximum(damping[moving] * np.where(gain > 0, 0.1, 10.0), 1e-12)
            settled = (gain > 0) & (gain < 1e-4 * (1 + values[moving])) & (damping[moving] < 1e-4)
            moving = moving[~settled & (damping[moving] < 1e4) & (values[moving] > enough)]
        return points, values

    def minima(self, mask: int) -> tuple[Floats, Floats]:
        """Descents from least squares, from the instrumental estimate and from random starts."""
        free, moments = self.problem.design.chosen(mask), self.moments
        grams = [moments.total, moments.total - moments.within, *moments.grams[:8]]
        fits = [np.linalg.lstsq(g[:-1, :-1][free][:, free], g[:-1, -1][free])[0] for g in grams]
        rng = generator(self.random_state, mask)
        # Random directions of the residual, spread evenly once the predictors are uncorrelated.
        sizes, directions = np.linalg.eigh(moments.total[:-1, :-1][free][:, free])
        left = max(moments.total[-1, -1] - fits[0] @ moments.total[:-1, -1][free], 0.0)
        scales = np.sqrt(left / np.maximum(sizes, TOLERANCE * moments.total[-1, -1]))
        draws = rng.standard_normal((_STARTS, len(sizes))) / rng.standard_normal((_STARTS, 1))
        starts = np.zeros((len(fits) + _STARTS + 1, len(free)))
        starts[1:, free] = np.vstack([fits, fits[0] + draws * scales @ directions.T])
        return self.descend(np.clip(starts, -_BOUND, _BOUND), free, enough=1e-6)

    def best(self, mask: int) -> tuple[Floats, float]:
        """The coefficients that come nearest to invariance, and the statistic there."""
        points, values = self.minima(mask)
        first = int(np.argmin(np.maximum(values, 1e-6)))
        return points[first], max(float(values[first]), 0.0)

    def verdicts(self, masks: Ints) -> Verdicts:
        statistics = np.array([self.best(int(mask))[1] for mask in masks])
        p_values = special.chdtrc(self.freedom, statistics)
        return Verdicts(masks, p_values, np.bitwise_count(masks) * 1.0, statistics)

    def confidence_sets(self, accepted: Ints) -> list[Pieces]:
        """For each term, the values that it takes among all the accepted coefficients."""
        everything = 2 ** len(self.problem.predictors) - 1
        smallest = accepted[np.argsort(np.bitwise_count(accepted), kind="stable")[:32]]
        found = [self.minima(int(mask)) for mask in sorted({*smallest.tolist(), everything})]
        inside = np.vstack([points[values <= self.critical] for points, values in found])
        scale = self.problem.design.scale
        return [
            [(float(a * factor), float(b * factor)) for a, b in self._pieces(term, inside)]
            for term, factor in enumerate(scale[-1] / scale[:-1])
        ]

    def _pieces(self, term: int, inside: Floats) -> Pieces:
        """Try values on a grid and at every minimum, then close in on each change of verdict."""
        inside = inside[np.argsort(inside[:, term], kind="stable")]
        inside = inside[np.unique(np.linspace(0, len(inside) - 1, 64).astype(int))]
        known = inside[:, term]
        grid = np.tan(np.linspace(-1, 1, _GRID) * np.arctan(_FAR))
        values = np.unique([*grid, 0.0, *known, *(known[1:] + known[:-1]) / 2])
        passes, points = self._profile(term, values, inside)
        passes |= np.isin(values, known)
        for side in (-1, 1):
            far = side * values >= _FAR * (1 - 1e-9)
            passes[far] |= np.maximum.accumulate(passes[far][::side])[::side]
        for _ in range(5):
            changes = np.flatnonzero(passes[1:] != passes[:-1])
            if not len(changes):
                break
            angles = np.arctan([values[changes], values[changes + 1]])
            finer = np.tan(np.linspace(angles[0], angles[1], 7)[1:-1]).ravel()
            verdicts, found = self._profile(term, finer, np.vstack([inside, points]))
            order = np.argsort(np.append(values, finer), kind="stable")
            values, passes = np.append(values, finer)[order], np.append(passes, verdicts)[order]
            points = np.vstack([points, found])
        # Each piece reaches to the nearest rejected value, which errs on the side of coverage.
        ends = np.array([-np.inf, *values, np.inf])
        edges = np.flatnonzero(np.diff(np.concatenate([[False], passes, [False]])))
        return [(ends[start], ends[stop + 1]) for start, stop in list(pairwise(edges))[::2]]

    def _profile(self, term: int, values: Floats, inside: Floats) -> tuple[Mask, Floats]:
        """Whether each value passes with some values of the other terms, and the points that do."""
        free = np.arange(inside.shape[1]) != term
        distance = np.abs(np.arctan(values)[:, None] - np.arctan(inside[:, term]))
        ranks = np.minimum([0, 1, 3, len(inside) // 4, len(inside) // 2, -1], len(inside) - 1)
        starts = inside[np.argsort(distance, axis=1, kind="stable")[:, ranks]]
        starts[..., term] = values[:, None]
        points, statistics = self.descend(starts.reshape(-1, len(free)), free, self.critical)
        passed = statistics <= self.critical
        return np.asarray(passed.reshape(len(values), -1).any(axis=1)), points[passed]
