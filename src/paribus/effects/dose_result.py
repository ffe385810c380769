"""The results for a continuous treatment: a curve, or on request one slope."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import Floats
from paribus.effects.dose_curve import Curve
from paribus.effects.exhibits import graph_section
from paribus.effects.result import Effect
from paribus.effects.roles import Outcome
from paribus.effects.sensitivity import Sensitivity, standardised_e_values
from paribus.effects.wording import certainty, change
from paribus.results import (
    Band,
    Block,
    Chart,
    Check,
    Intervals,
    Line,
    Panel,
    Points,
    Rule,
    Section,
    Table,
    Text,
    number,
    span,
)
from paribus.results.charts import ChartMark
from paribus.results.phrases import capital
from paribus.stats.estimate import Estimate, joint_p_value, simultaneous_level
from paribus.stats.wording import coverage, p_text

N_GRID = 41


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DoseResponse(Effect):
    """The mean outcome, were everyone given each dose.

    It has a single `estimate` only where two doses were named with `treated` and `control`.
    """

    outcome: Outcome
    curve: Curve
    overlap: Check

    def at(self, dose: float) -> Estimate:
        """The mean outcome, were everyone given this dose."""
        return self.curve.at(dose)

    def contrast(self, treated: float, control: float) -> Estimate:
        """The effect of one dose against another."""
        return self.curve.contrast(treated, control, self.question.scale)

    @cached_property
    def doses(self) -> Floats:
        low, high = self.curve.low, self.curve.high
        decimals = 2 - int(np.floor(np.log10(high - low)))
        grid = np.clip(np.linspace(low, high, N_GRID).round(decimals), low, high)
        given = np.unique(self.dataset[self.question.treatment].values)
        if len(given) <= N_GRID:  # between whole doses there is nothing to estimate
            grid = given[(given >= low) & (given <= high)]
        return np.unique(np.r_[grid, list(self.curve.apart)])

    @cached_property
    def _summary(self) -> tuple[Floats, Floats, float]:
        points = [self.at(dose) for dose in self.doses]
        each = simultaneous_level(points, self.question.level)
        flat = joint_p_value(
            [point - points[0] for point in points[1 :: max(1, len(points) // 10)]]
        )
        band = np.array([point.interval_at(each) for point in points]).T
        values, limits = np.array([point.estimate for point in points]), (-np.inf, np.inf)
        limits = (0.0, 1.0) if self.outcome.binary else limits
        return np.clip(values, *limits), np.clip(band, *limits), flat

    @property
    def values(self) -> Floats:
        """The curve at `doses`."""
        return self._summary[0]

    @property
    def band(self) -> tuple[Floats, Floats]:
        """Limits at `doses` that hold the whole curve at once."""
        return self._summary[1][0], self._summary[1][1]

    @property
    def flat_p_value(self) -> float:
        """The test that the dose makes no difference."""
        return self._summary[2]

    def no_single_number(self) -> str:
        return (
            f"{self.question.treatment!r} is a dose, so the answer is a curve. Read it with "
            ".at(dose) or .contrast(a, b), name two doses with treated= and control=, or ask for "
            "one slope with method='dml'."
        )

    def opening(self) -> Sequence[Block]:
        question, outcome, doses, values = self.question, self.outcome, self.doses, self.values
        name, (low, high), p = question.treatment, self.band, self.flat_p_value
        shape = (
            f"Were everyone given the same {name}, between {number(doses[0], 3)} and "
            f"{number(doses[-1], 3)}, {outcome.quantity} "
        )
        if p < 1 - question.level:
            least, most = int(values.argmin()), int(values.argmax())
            shape += (
                f"would be lowest ({outcome.level(values[least])}) near {number(doses[least], 3)} "
                f"and highest ({outcome.level(values[most])}) near {number(doses[most], 3)}."
            )
        else:
            shape += "shows no clear change with it."
        blocks: list[Block] = []
        if self.value is not None:
            versus = f"{name} = {question.treated} versus {name} = {question.control}"
            text = (
                f"In the whole population, {versus} {change(self.value, outcome, question.scale)}."
            )
            blocks.append(Text(text, lead=True))
        blocks.append(Text(f"{shape} Test of no effect: {p_text(p)}.", lead=not blocks))
        rows = [
            [
                number(doses[i], 3),
                outcome.level(values[i]),
                f"{outcome.level(low[i])} to {outcome.level(high[i])}",
            ]
            for i in sorted({round(k * (len(doses) - 1) / 8) for k in range(9)})
        ]
        label = f"{coverage(question.level)} band"
        quantity = capital(outcome.quantity.removeprefix("the "))
        on = ~np.isin(doses, list(self.curve.apart))
        factor, unit = (100, " (%)") if outcome.binary else (1, "")
        values, low, high = factor * values, factor * low, factor * high
        marks: list[ChartMark] = [
            Band(doses[on], low[on], high[on], label),
            Line(doses[on], values[on], "Estimate"),
            *(Line([doses[i]] * 2, [low[i], high[i]]) for i in np.flatnonzero(~on)),
            Points(doses[~on], values[~on]),
        ]
        panel = Panel(marks, name, quantity + unit)
        caption = f"The whole curve lies in the band with {coverage(question.level)} confidence."
        return [*blocks, Table([name, quantity, label], rows), Chart([panel], caption)]

    def evidence(self) -> Sequence[Section]:
        return graph_section(self.question, self.adjusted_for)

    @cached_property
    def checks(self) -> Sequence[Check]:
        if self.question.randomised:
            return [self.overlap]
        if self.value is None:
            pair = self.doses[self.values.argmax()], self.doses[self.values.argmin()]
        else:
            pair = float(self.question.treated), float(self.question.control)
        difference = self.curve.contrast(*pair, "difference")
        if self.value is None and difference.std_error > 0:
            # This pair was chosen as the most different, so its interval must be the band's.
            least = self.band[0][self.values.argmax()] - self.band[1][self.values.argmin()]
            stretch = (difference.estimate - least) / (difference.estimate - difference.interval[0])
            difference = difference.transform(difference.estimate, max(stretch, 1.0))
        e, e_interval = standardised_e_values(
            difference, self.outcome.spread(self.dataset.sampling)
        )
        finding = (
            f"For {number(pair[0], 3)} versus {number(pair[1], 3)}, the E-value is {number(e, 3)} "
            f"({number(e_interval, 3)} for the interval): an unmeasured cause would need a risk "
            "ratio that large with both dose and outcome to explain the difference away."
        )
        return [self.overlap, Check("Hidden confounding", "cannot tell", finding)]

    def facts(self) -> dict[str, Any]:
        curve = {
            "doses": self.doses,
            "values": self.values,
            "low": self.band[0],
            "high": self.band[1],
        }
        return super().facts() | {"curve": curve, "flat_p_value": self.flat_p_value}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DoseSlope(Effect):
    """The effect of `step` more units of the dose, if the response is a straight line."""

    outcome: Outcome
    step: float
    straight_p_value: float
    sensitivity: Sensitivity | None

    def opening(self) -> Sequence[Block]:
        name = self.question.treatment
        lead = f"If the response is a straight line, raising {name} by {self.step:g} "
        bent = " The data show that it is not: see the checks." * (self.straight_p_value < 0.05)
        low, high = self.interval
        marks: list[ChartMark] = [Rule(x=0), Intervals([self.estimate], [low], [high], [0])]
        panel = Panel(marks, f"Difference in {self.outcome.name}", rows=[f"{name} + {self.step:g}"])
        return [
            Text(f"{lead}{change(self._one(), self.outcome)}.{bent}", lead=True),
            Text(f"{certainty(self.interval)} Standard error {number(self.std_error)}."),
            Chart([panel], f"The slope, with its interval of {span(self.interval)}."),
        ]

    def evidence(self) -> Sequence[Section]:
        return graph_section(self.question, self.adjusted_for)

    @property
    def checks(self) -> Sequence[Check]:
        p = f"({p_text(self.straight_p_value)})"
        line = Check(
            "Straight line", "supports", f"The dose's square and cube add nothing clear {p}."
        )
        if self.straight_p_value < 0.05:
            finding = f"The response bends {p}, so a slope misleads. The default gives the curve."
            line = Check("Straight line", "contradicts", finding)
        return [line] if self.sensitivity is None else [line, self.sensitivity.check()]

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"step": self.step, "sensitivity": self.sensitivity}
