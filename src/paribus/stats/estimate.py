"""A number with its influence values, from which every error and interval follows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import special

from paribus.data import Floats, Mask, Sampling
from paribus.errors import DataError, NotEstimable
from paribus.results import number, span

Scale = Literal["linear", "log", "logit"]


def check_level(level: float) -> None:
    if not 0.5 <= level < 1:
        raise DataError(f"level is {level!r}. Give a share from 0.5 to below 1, such as 0.95.")


def critical_value(level: float, degrees_of_freedom: float = math.inf) -> float:
    """The two-sided quantile of Student's t."""
    return float(special.stdtrit(min(degrees_of_freedom, 1e12), (1 + level) / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """An estimate whose error is, to first order, the mean of `influence` under `sampling`.

    Estimates from the same rows add, subtract, multiply and divide, with their correlation
    taken into account. `scale` is where the interval is symmetric: log suits a ratio.
    """

    estimate: float
    influence: Floats
    sampling: Sampling
    scale: Scale = "linear"
    level: float = 0.95

    @classmethod
    def mean(
        cls, values: Floats | Mask, sampling: Sampling, among: Floats | Mask | None = None
    ) -> Estimate:
        """The population mean of `values`, optionally within a subgroup or under extra weights."""
        weight = np.ones(sampling.n_rows) if among is None else np.asarray(among, dtype=np.float64)
        total = sampling.mean(weight)
        if total == 0:
            raise NotEstimable("A mean was asked of a group with no rows. Check the group.")
        numbers = np.where(weight != 0, values, 0.0)
        estimate = sampling.mean(weight * numbers) / total
        return cls(estimate, weight * (numbers - estimate) / total, sampling)

    @cached_property
    def contributions(self) -> Floats:
        """Independent terms whose squares sum to the variance."""
        return self.sampling.contributions(self.influence)

    @cached_property
    def std_error(self) -> float:
        return math.sqrt(np.sum(self.contributions**2))

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's degrees of freedom for the variance, from its own terms.

        They are few when a handful of units or clusters carry most of the error.
        """
        n = self.sampling.n_independent
        if self.std_error == 0:
            return n - 1.0
        shares = (self.contributions / self.std_error) ** 2
        copies = self.sampling.units if self.sampling.cluster is None else 1.0
        unevenness = float(np.sum(shares**2 / copies)) - 1 / n
        return min(n - 1.0, 2 / unevenness) if unevenness > 0 else n - 1.0

    @property
    def interval(self) -> tuple[float, float]:
        return self.interval_at(self.level)

    def interval_at(self, level: float) -> tuple[float, float]:
        check_level(level)
        return self.within(critical_value(level, self.degrees_of_freedom))

    def within(self, errors: float) -> tuple[float, float]:
        """The values within so many standard errors, on the estimate's scale."""
        x, reach = self.estimate, errors * self.std_error
        if self.scale == "log" and x > 0:
            factor = math.exp(min(reach / x, 700))
            return x / factor, x * factor
        if self.scale == "logit" and 0 < x < 1:
            low, high = special.expit(special.logit(x) + np.array([-1, 1]) * reach / (x * (1 - x)))
            return float(low), float(high)
        return x - reach, x + reach

    def symmetric(self) -> Estimate:
        """A ratio's logarithm, and any other estimate as it is: no effect is then 0."""
        if self.scale == "log" and self.estimate > 0:
            return self.transform(math.log(self.estimate), 1 / self.estimate)
        return self

    @property
    def p_value(self) -> float:
        """Two-sided, against no effect."""
        test = self.symmetric()
        if test.std_error == 0:
            return float(test.estimate == 0)
        z = abs(test.estimate) / test.std_error
        return float(2 * special.stdtr(self.degrees_of_freedom, -z))

    def on_scale(self, scale: Scale) -> Estimate:
        return replace(self, scale=scale)

    def at_level(self, level: float) -> Estimate:
        check_level(level)
        return replace(self, level=level)

    def transform(self, value: float, derivative: float) -> Estimate:
        """A smooth function of this estimate, given its value and slope there (delta method)."""
        return Estimate(float(value), derivative * self.influence, self.sampling, level=self.level)

    def _combine(self, other: Estimate | float, value: float, own: float, its: float) -> Estimate:
        result = self.transform(value, own)
        if not isinstance(other, Estimate):
            return result
        if other.sampling is not self.sampling:
            raise DataError(
                "These estimates come from separate analyses, so their correlation is unknown. "
                "Ask for both in one call."
            )
        return replace(result, influence=result.influence + its * other.influence)

    def __float__(self) -> float:
        return self.estimate

    def __add__(self, other: Estimate | float) -> Estimate:
        return self._combine(other, self.estimate + float(other), 1, 1)

    def __sub__(self, other: Estimate | float) -> Estimate:
        return self._combine(other, self.estimate - float(other), 1, -1)

    def __mul__(self, other: Estimate | float) -> Estimate:
        return self._combine(other, self.estimate * float(other), float(other), self.estimate)

    def __truediv__(self, other: Estimate | float) -> Estimate:
        if float(other) == 0:
            raise NotEstimable("The ratio is undefined: it divides by 0. Ask for a difference.")
        ratio = self.estimate / float(other)
        return self._combine(other, ratio, 1 / float(other), -ratio / float(other))

    def __neg__(self) -> Estimate:
        return self * -1.0

    def __rsub__(self, other: float) -> Estimate:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def to_dict(self) -> dict[str, Any]:
        return {
            "estimate": self.estimate,
            "std_error": self.std_error,
            "interval": list(self.interval),
            "level": self.level,
        }

    def __repr__(self) -> str:
        return f"{number(self.estimate)} ({self.level * 100:g}% interval {span(self.interval)})"


def covariance(estimates: Sequence[Estimate]) -> Floats:
    """The covariance matrix of estimates from the same rows."""
    terms = np.array([estimate.contributions for estimate in estimates])
    matrix: Floats = np.einsum("in,jn->ij", terms, terms)
    return matrix


def joint_p_value(estimates: Sequence[Estimate]) -> float:
    """Hotelling's test that all of these estimates are zero."""
    varying = [estimate for estimate in estimates if estimate.std_error > 0]
    if not varying:
        return min(estimate.p_value for estimate in estimates)
    errors = np.array([estimate.std_error for estimate in varying])
    z = np.array([estimate.estimate for estimate in varying]) / errors
    values, vectors = np.linalg.eigh(covariance(varying) / np.outer(errors, errors))
    kept = values > 1e-8
    rank, statistic = int(kept.sum()), np.sum((z @ vectors[:, kept]) ** 2 / values[kept])
    typical = float(np.median([estimate.degrees_of_freedom for estimate in varying]))
    spare = max(min(typical, varying[0].sampling.n_independent - rank), 1.0)
    return float(special.fdtrc(rank, spare, statistic * spare / ((spare + rank - 1) * rank)))


def simultaneous_level(estimates: Sequence[Estimate], level: float = 0.95) -> float:
    """The level at which each interval must be drawn for all to hold together at `level`.

    It comes from the largest absolute value of correlated normals, by simulation with a seed
    of its own, and is never stricter than Šidák's bound.
    """
    varying = [estimate for estimate in estimates if estimate.std_error > 0]
    if len(varying) < 2:
        return level
    errors = np.array([estimate.std_error for estimate in varying])
    values, vectors = np.linalg.eigh(covariance(varying) / np.outer(errors, errors))
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    draws = np.random.default_rng(0).standard_normal((20_000, len(varying))) @ root
    quantile = np.quantile(np.abs(draws).max(axis=1), level)
    each = round(float(2 * special.ndtr(quantile) - 1), 9)
    return float(np.clip(each, level, level ** (1 / len(varying))))


def simultaneous_intervals(
    estimates: Sequence[Estimate], level: float = 0.95
) -> list[tuple[float, float]]:
    """Intervals that hold all together with probability `level`."""
    each = simultaneous_level(estimates, level)
    return [estimate.interval_at(each) for estimate in estimates]
