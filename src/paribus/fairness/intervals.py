"""Intervals for a metric in each group, and for gaps, that hold in small groups too.

A rate gets beta limits at its effective sample size (Korn and Graubard 1998). The limits of a
difference or ratio are recovered from those of its two sides (Newcombe 1998; Zou and Donner 2008).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import special

from paribus.data import Floats, Ints
from paribus.stats.estimate import Estimate, check_level

Kind = Literal["share", "signed", "positive", "root"]
Limits = tuple[Floats, Floats]

# 0 gives Clopper and Pearson's limits, which are wasteful, and 1/2 gives Jeffreys's, with which
# a gap between groups of 20 is covered as little as 91% of the time.
BETA_OFFSET = 1 / 3
FEWEST_FOR_WELCH = 5


@dataclass(frozen=True, eq=False)
class Readings:
    """One metric in each of several groups. It is NaN where it is undefined.

    `n` counts the units behind each reading. `spread` is the variance that intervals use or, for
    a share p, that variance divided by p(1 - p). A "root" is the root of a positive mean, to
    which its `spread` refers. `correlation` is None between independent groups.
    """

    kind: Kind
    estimate: Floats
    variance: Floats
    spread: Floats
    freedom: Floats
    n: Floats
    correlation: Floats | None = None

    def limits(self, level: float) -> Limits:
        x, tail = self.estimate, (1 + level) / 2
        known = self.freedom > 0
        t = special.stdtrit(np.where(known, self.freedom, 1), tail)
        with np.errstate(all="ignore"):
            if self.kind == "share":
                size = (special.stdtrit(np.maximum(self.n - 1, 1), tail) / t) ** 2 / self.spread
                low = np.where(known, _beta_floor(x, size, tail), 0 * x)
                return low, 1 - np.where(known, _beta_floor(1 - x, size, tail), 0 * x)
            reach = np.where(known, t * np.sqrt(self.spread), np.inf)
            if self.kind == "signed":
                return x - reach, x + reach
            power = 2 if self.kind == "root" else 1
            relative = reach / x**power
            # A sample that lacks the rare large losses understates their mean and its error at
            # once, so the upper limit leans out: as 1 / (1 - r) does at first, but staying finite.
            lean = 1 + np.minimum(relative, 1) / 2
            low, high = x / np.exp(relative / power), x * np.exp(lean * relative / power)
            return np.where(x > 0, low, x), np.where(x > 0, high, reach ** (1 / power))

    def _link(self, first: Ints, second: Ints) -> Floats | float:
        return 0.0 if self.correlation is None else self.correlation[first, second]

    def gap_limits(self, first: Ints, second: Ints, level: float) -> Limits:
        """Limits of first minus second, for each pair of groups."""
        link, gap = self._link(first, second), self.estimate[first] - self.estimate[second]
        low, high = _recover(self.estimate, self.limits(level), first, second, link)
        relief = np.where(np.abs(link) < 1e-9, self._welch(first, second, level), 1)
        return gap + (low - gap) * relief, gap + (high - gap) * relief

    def _welch(self, first: Ints, second: Ints, level: float) -> Floats:
        """How much narrower a gap in shares may be, as two groups' few clusters add up."""
        if self.kind != "share" or not np.any(self.freedom < self.n - 1.001):
            return np.ones(np.shape(first))
        sides, tail = np.array([first, second]), (1 + min(level, 0.95)) / 2
        with np.errstate(all="ignore"):
            part = self.variance[sides] / self.variance[sides].sum(axis=0)
            few, many = self.freedom, np.maximum(self.n - 1, 1)
            each = (special.stdtrit(few, tail) / special.stdtrit(many, tail))[sides]
            both = [
                special.stdtrit(1 / np.sum(part**2 / f[sides], axis=0), tail) for f in (few, many)
            ]
            relief = both[0] / both[1] / np.sqrt(np.sum(part * each**2, axis=0))
        # Beta limits stop scaling with the quantile far in the tail, or with a handful of clusters.
        usable = (relief < 1) & (few[sides].min(axis=0) >= FEWEST_FOR_WELCH)
        return np.where(usable, relief, 1)

    def gap_errors(self, first: Ints, second: Ints) -> Floats:
        errors = np.sqrt(self.variance)
        return _join(errors[first], errors[second], self._link(first, second))

    def ratio_limits(self, first: Ints, second: Ints, level: float) -> Limits:
        """Limits of first over second, for readings that cannot be negative."""
        x, (low, high), link = self.estimate, self.limits(level), self._link(first, second)
        with np.errstate(all="ignore"):
            logs = _recover(np.log(x), (np.log(low), np.log(high)), first, second, link)
            edge = (x[first] == 0) | (x[second] == 0)
            return (
                np.where(edge, low[first] / high[second], np.exp(logs[0])),
                np.where(edge, high[first] / low[second], np.exp(logs[1])),
            )


def _beta_floor(share: Floats, size: Floats, tail: float) -> Floats:
    events = share * size
    floor = special.betaincinv(events + BETA_OFFSET, size - events + 1 - BETA_OFFSET, 1 - tail)
    return np.minimum(floor, share)  # type: ignore[no-any-return]


def _join(a: Floats, b: Floats, correlation: Floats | float) -> Floats:
    with np.errstate(all="ignore"):
        joined = np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0))
    return np.where(np.isinf(a + b), np.inf, joined)


def _recover(x: Floats, limits: Limits, first: Ints, second: Ints, link: Floats | float) -> Limits:
    below, above = x - limits[0], limits[1] - x
    gap = x[first] - x[second]
    return (
        gap - _join(below[first], above[second], link),
        gap + _join(above[first], below[second], link),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Measured(Estimate):
    """An estimate whose interval and p-value come from `limits`, not from its standard error."""

    limits: Callable[[float], Limits] = field(kw_only=True)
    null: float = field(default=0.0, kw_only=True)

    def interval_at(self, level: float) -> tuple[float, float]:
        check_level(level)
        low, high = self.limits(level)
        return float(low[0]), float(high[0])

    @property
    def p_value(self) -> float:
        """One minus the level at which the interval just reaches `null`."""
        inside, outside = -15.0, 0.0
        for _ in range(40):
            middle = (inside + outside) / 2
            low, high = self.limits(1 - 10**middle)
            if low[0] <= self.null <= high[0]:
                inside = middle
            else:
                outside = middle
        return math.pow(10, outside)
