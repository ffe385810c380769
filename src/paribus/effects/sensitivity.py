"""How strong a hidden confounder would have to be to overturn an estimate.

The bounds are those of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022), and the
E-value is that of VanderWeele and Ding (2017). Both come from what was fitted already.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.data import Floats, Sampling
from paribus.errors import DataError
from paribus.results import Chart, Check, Contours, Panel, Points, number, percent
from paribus.stats.estimate import Estimate

# A difference of d standard deviations is about a risk ratio of exp(0.91 d) (VanderWeele 2017).
_LOG_RISK_RATIO_PER_SD = 0.91


def e_value(ratio: float) -> float:
    ratio = max(ratio, 1 / ratio)
    return ratio + math.sqrt(ratio * (ratio - 1))


def e_values(ratio: float, interval: tuple[float, float]) -> tuple[float, float]:
    """The E-value of a risk ratio, and of the end of its interval that is nearer to 1."""
    low, high = interval
    return e_value(ratio), 1.0 if low <= 1 <= high else e_value(low if low > 1 else high)


def standardised_e_values(difference: Estimate, spread: float) -> tuple[float, float]:
    """E-values of a difference in means, where the outcome has standard deviation `spread`."""
    sizes = np.array([difference.estimate, *difference.interval]) / spread
    ratio, low, high = np.exp(np.clip(_LOG_RISK_RATIO_PER_SD * sizes, -100, 100)).tolist()
    return e_values(ratio, (low, high))


def mean_squares(
    residuals: Floats, weights: Floats, sampling: Sampling
) -> tuple[Estimate, Estimate]:
    """The variance that the outcome's model leaves, and that of the weights."""
    unexplained = Estimate.mean(residuals**2, sampling, ~np.isnan(residuals))
    return unexplained, Estimate.mean(weights**2, sampling)


def _strength(outcome_share: float, treatment_share: float) -> float:
    return math.sqrt(outcome_share * treatment_share / (1 - treatment_share))


@dataclass(frozen=True)
class Benchmark:
    """A hidden confounder as strong as the measured `covariate`, and the effects it would allow."""

    covariate: str
    outcome_share: float
    treatment_share: float
    bounds: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """A confounder's strength is two shares: of the outcome's unexplained variance, and of the
    variance of the true weights (for a linear model, of the treatment's unexplained variance)."""

    difference: Estimate
    outcome_variance: Estimate
    weight_variance: Estimate
    e_value: float
    e_value_interval: float

    @classmethod
    def of(
        cls, difference: Estimate, residuals: Floats, weights: Floats, e: tuple[float, float]
    ) -> Sensitivity:
        return cls(difference, *mean_squares(residuals, weights, difference.sampling), *e)

    @cached_property
    def _reach(self) -> Estimate:
        product = self.outcome_variance * self.weight_variance
        root = math.sqrt(product.estimate)
        return product.transform(root, 0.5 / root if root else 0.0)

    def bounds(self, outcome_share: float, treatment_share: float) -> tuple[float, float]:
        """The range of differences that a confounder of this strength allows, at its worst."""
        if not (0 <= outcome_share <= 1 and 0 <= treatment_share < 1):
            raise DataError("A confounder's strength is two shares, each from 0 to below 1.")
        bias = _strength(outcome_share, treatment_share) * self._reach.estimate
        return self.difference.estimate - bias, self.difference.estimate + bias

    @staticmethod
    def _share(strength: float) -> float:
        """The equal pair of shares that has this strength."""
        return 2 * strength / (math.sqrt(strength**2 + 4) + strength)

    @property
    def robustness_value(self) -> float:
        """The least share, of both at once, at which the effect could be zero."""
        reach = self._reach.estimate
        return self._share(abs(self.difference.estimate) / reach) if reach else 1.0

    @cached_property
    def robustness_value_interval(self) -> float:
        """The least share at which the interval could reach zero."""
        toward = self.difference * math.copysign(1, self.difference.estimate)
        if toward.interval[0] <= 0 or not self._reach.estimate:
            return float(toward.interval[0] > 0)
        low, high = 0.0, toward.estimate / self._reach.estimate
        for _ in range(16):
            middle = (low + high) / 2
            clear = (toward - self._reach * middle).interval[0] > 0
            low, high = (middle, high) if clear else (low, middle)
        return self._share(low)

    def to_dict(self) -> dict[str, float]:
        names = ("robustness_value", "robustness_value_interval", "e_value", "e_value_interval")
        return {name: getattr(self, name) for name in names}

    def finding(self, between: str, what: str) -> str:
        """`between` names the two things that the cause would move, and `what` the estimate."""
        said = (
            f"An unmeasured cause that explained {percent(self.robustness_value)} of the remaining "
            f"variation in both {between} could bring {what} to no effect"
        )
        e_value = f"The E-value is {number(self.e_value, 3)}"
        if not self.robustness_value_interval > 0:
            return f"{said}; the interval is there already. {e_value}."
        return (
            f"{said}, and {percent(self.robustness_value_interval)} could bring its interval "
            f"there. {e_value} ({number(self.e_value_interval, 3)} for the interval)."
        )

    def check(self, benchmarks: tuple[Benchmark, ...] = ()) -> Check:
        finding = self.finding("treatment and outcome", "the estimate")
        fatal = [
            b.covariate
            for b in benchmarks
            if self._share(_strength(b.outcome_share, b.treatment_share))
            >= self.robustness_value_interval
        ]
        if benchmarks and not fatal:
            finding += " One as strong as any of the benchmarks would not be enough for either."
            return Check("Hidden confounding", "supports", finding)
        if fatal and self.robustness_value_interval > 0:
            finding += f" One as strong as {' or '.join(fatal)} could bring the interval there."
        return Check("Hidden confounding", "cannot tell", finding)

    def chart(self, benchmarks: tuple[Benchmark, ...]) -> Chart:
        shares = [share for b in benchmarks for share in (b.outcome_share, b.treatment_share)]
        grid = np.linspace(0, min(0.95, 1.3 * max(0.02, self.robustness_value, *shares)), 60)
        side = int(self.difference.estimate < 0)
        worst = np.array([[self.bounds(y, t)[side] for t in grid] for y in grid])
        points = [
            Points(
                [100 * b.treatment_share], [100 * b.outcome_share], f"As strong as {b.covariate}", k
            )
            for k, b in zip((0, 2, 3, 4, 5, 6, 7), benchmarks, strict=False)
        ]
        axis = 100 * grid
        panel = Panel(
            [Contours(axis, axis, worst), Contours(axis, axis, worst, [0.0], 1), *points],
            x_label="Share of the treatment that it explains (%)",
            y_label="Share of the outcome that it explains (%)",
        )
        return Chart(
            [panel],
            "The difference that would be left, at worst, under a hidden confounder of each "
            "strength. Beyond the orange curve it could change sign.",
        )
