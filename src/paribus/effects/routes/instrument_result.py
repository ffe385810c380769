"""The result of estimating an effect with instruments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from paribus.effects.exhibits import scale_label, shown
from paribus.effects.result import Effect
from paribus.effects.roles import Arms, Outcome
from paribus.effects.routes.fragility import hidden_cause_check, sensitivity_of
from paribus.effects.routes.result import graph_section
from paribus.effects.routes.stages import Stages
from paribus.effects.routes.weak import ConfidenceSet, RobustTests
from paribus.effects.routes.weighting import support_check
from paribus.effects.sensitivity import Sensitivity
from paribus.effects.wording import certainty
from paribus.results import (
    Block,
    Chart,
    Check,
    Intervals,
    Line,
    Panel,
    Rule,
    Section,
    Table,
    Text,
    number,
    percent,
    span,
)
from paribus.results.charts import ChartMark
from paribus.results.phrases import names
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import Estimate
from paribus.stats.wording import coverage, p_text

# The rule of thumb of Staiger and Stock (1997).
WEAK = 10.0
# From this F for each instrument, the bias of two stages is under a fifth of a standard error.
STRONG = 25.0
MAX_TERMS_SHOWN = 12
FALLBACK = (
    "The graph does not identify the effect in the whole population, so the compliers' effect is "
    "given in its place."
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class InstrumentEffect(Effect):
    """The compliers' effect. `interval` spans `confidence_set`, and may have infinite ends.

    `arms` is None where the treatment is a number, whose effect is then for each unit of it.
    """

    instruments: tuple[str, ...]
    stages: Stages
    arms: Arms | None
    outcome: Outcome
    fallback: bool

    @cached_property
    def tests(self) -> RobustTests:
        return RobustTests(self.stages.reduced, self.stages.first, self.stages.effect)

    @property
    def first_stage_f(self) -> float:
        """The effective F statistic, which allows for unequal variances and clusters."""
        return self.stages.strength

    def _by_term(self, slopes: list[Estimate]) -> dict[str, Estimate]:
        at_level = [slope.at_level(self.question.level) for slope in slopes]
        return dict(zip(self.stages.terms, at_level, strict=True))

    @property
    def first_stage(self) -> dict[str, Estimate]:
        """Each instrument's effect on the treatment."""
        return self._by_term(self.stages.first)

    @property
    def reduced_form(self) -> dict[str, Estimate]:
        """Each instrument's effect on the outcome."""
        return self._by_term(self.stages.reduced)

    @property
    def complier_share(self) -> float | None:
        """Known where instrument and treatment each have two values."""
        two_valued = all(self.dataset[name].n_distinct == 2 for name in self.instruments)
        if self.arms is None or len(self.instruments) > 1 or not two_valued:
            return None
        return min(abs(self.stages.first[0].estimate), 1.0)

    @cached_property
    def anderson_rubin(self) -> ConfidenceSet:
        """With several instruments, it is empty if they disagree."""
        with serial_blas():
            return self.tests.confidence_set(self.question.level, conditional=False)

    @property
    def inference(self) -> str:
        """Which test `confidence_set`, `interval` and `p_value` come from.

        The robust tests of several instruments assume one effect for all, whereas each may have
        its own compliers. So where they are strong enough, the usual interval is the safer one.
        The bias of two stages, in standard errors, grows as sqrt(terms / F).
        """
        terms = len(self.stages.terms)
        if terms == 1:
            return "Anderson-Rubin"
        strong = self.first_stage_f >= STRONG * max(terms, 3)
        return "Wald" if strong else "conditional likelihood-ratio"

    @cached_property
    def confidence_set(self) -> ConfidenceSet:
        if self.inference == "Wald":
            return ConfidenceSet((self._one().interval,))
        if self.inference == "Anderson-Rubin":
            found = self.anderson_rubin
        else:
            with serial_blas():
                found = self.tests.confidence_set(self.question.level, conditional=True)
        # Empty only if the instruments disagree so much that no value is a likely one.
        return found or ConfidenceSet(((-math.inf, math.inf),))

    @property
    def interval(self) -> tuple[float, float]:
        return self.confidence_set.pieces[0][0], self.confidence_set.pieces[-1][1]

    @property
    def std_error(self) -> float:
        """Infinite where the confidence set is unbounded, since no finite error would be true."""
        return self._one().std_error if self.confidence_set.bounded else math.inf

    @cached_property
    def p_value(self) -> float:
        if self.inference == "Wald" or len({*self.interval}) == 1:
            return self._one().p_value
        with serial_blas():
            return float(self.tests.p_values(np.zeros(1), conditional=True)[0])

    @cached_property
    def sensitivity(self) -> Sensitivity:
        """Of the instrument's effect on the outcome, which is zero exactly when the treatment's
        is (Cinelli and Hazlett 2025). Its `bounds` are on that effect, not on the ratio."""
        stages, y = self.stages, self.outcome.values
        shift = stages.shift.at_level(self.question.level)
        base = Estimate.mean(y, shift.sampling, ~np.isnan(y)) - shift * 0.5
        return sensitivity_of(shift, base, self.outcome, stages.residuals, stages.weights)

    @property
    def population(self) -> str:
        graph = self.question.graph
        selected = " selected" * bool(graph and graph.selected)
        movers = " or ".join(self.instruments)
        moved = self.question.treatment
        return f"the compliers (the{selected} units in which {movers} changes {moved})"

    def _shown(self, value: float) -> float:
        return shown(value, self.outcome, "difference")

    def opening(self) -> Sequence[Block]:
        treatment, level = self.question.treatment, coverage(self.question.level)
        digits, unit = (3, " percentage points") if self.outcome.binary else (4, "")
        values = self.confidence_set.say(self._shown(1.0), digits, signed=True)
        whose = "The effect in everyone else may differ: an instrument says nothing of them."
        if self.complier_share is not None:
            whose = f"They are about {percent(self.complier_share, 0)} of all units. {whose}"
        else:
            whose = f"Units count for more the more they are moved. {whose}"
        instead = [Text(FALLBACK)] * self.fallback
        if not self.confidence_set.bounded:
            unit *= self.confidence_set.pieces != ((-math.inf, math.inf),)
            return [
                Text(
                    f"These data cannot tell the effect of {treatment}: {names(self.instruments)} "
                    f"moves it too little, if at all. The {level} confidence set is unbounded: "
                    f"{values}{unit}.",
                    lead=True,
                ),
                Text("Do not use the point estimate. Find a stronger instrument, or more data."),
                *instead,
            ]
        what = (
            self.arms.versus(self.arms.pairs[0]) if self.arms else f"one more unit of {treatment}"
        )
        size = number(self._shown(self.estimate), digits, signed=True)
        return [
            Text(
                f"Among {self.population}, {what} changes {self.outcome.quantity} by {size}{unit} "
                f"({level} interval {values}).",
                lead=True,
            ),
            *instead,
            Text(
                f"{whose} {certainty(self.interval)} Estimate {number(self.estimate)}, standard "
                f"error {number(self.std_error)}; the interval is from the {self.inference} test."
            ),
            *[Text(check.finding) for check in self.checks if check.verdict == "contradicts"],
        ]

    def evidence(self) -> Sequence[Section]:
        treatment, outcome = self.question.treatment, self.question.outcome
        rows = [
            [term, *(f"{number(s.estimate, 3)} ({span(s.interval, 3)})" for s in (first, reduced))]
            for (term, first), reduced in zip(
                self.first_stage.items(), self.reduced_form.values(), strict=True
            )
        ]
        caption = f"With {coverage(self.question.level)} intervals."
        if len(rows) > MAX_TERMS_SHOWN:
            caption += f" The first {MAX_TERMS_SHOWN} of {len(rows)}."
        columns = ["Instrument", f"Effect on {treatment}", f"Effect on {outcome}"]
        return [
            Section("What the instrument does", [Table(columns, rows[:MAX_TERMS_SHOWN], caption)]),
            Section("With and without the instrument", [self._comparison()], detail=True),
            *graph_section(self.question, self.adjusted_for),
        ]

    def _comparison(self) -> Chart:
        naive, factor = self.stages.naive.at_level(self.question.level), self._shown(1.0)
        lows, highs = factor * np.array(self.confidence_set.pieces).T
        point = factor * self.estimate if self.confidence_set.bounded else math.nan
        low, high = factor * np.array(naive.interval)
        marks: list[ChartMark] = [
            Rule(x=0.0),
            Intervals([point] * len(lows), lows, highs, [0] * len(lows)),
            Intervals([factor * naive.estimate], [low], [high], [1], series=-1),
        ]
        rows = ["With the instrument", "Without it"]
        return Chart(
            [Panel(marks, scale_label(self.outcome, "difference"), rows=rows)],
            "The two differ if the treatment has hidden causes, or if the compliers are unusual.",
        )

    def _strength_check(self) -> Check:
        finding = f"The first stage's F statistic is {number(self.first_stage_f, 3)}"
        if not self.confidence_set.bounded:
            return Check(
                "Strength", "contradicts", f"{finding}, as a useless instrument's could be."
            )
        if self.first_stage_f < WEAK:
            finding += (
                ", which is weak: trust the interval, which allows for it, over the estimate."
            )
            return Check("Strength", "cannot tell", finding)
        return Check("Strength", "supports", f"{finding}, above the customary {WEAK:g}.")

    @cached_property
    def agreement_p_value(self) -> float | None:
        """With several instruments, the test that they all point to one effect."""
        with serial_blas():
            return self.tests.agreement_p_value

    @cached_property
    def checks(self) -> Sequence[Check]:
        checks = [self._strength_check()]
        if (p := self.agreement_p_value) is not None:
            if p < 1 - self.question.level:
                finding = (
                    f"The instruments point to different effects ({p_text(p)}). One of them "
                    "is invalid, or they have different compliers. Try each alone."
                )
                checks.append(Check("Agreement", "contradicts", finding))
            else:
                finding = f"The instruments could all point to one effect ({p_text(p)})."
                verdict = self.first_stage_f >= WEAK
                checks.append(Check("Agreement", "supports" if verdict else "cannot tell", finding))
        if self.stages.supports and self.adjusted_for:
            checks.append(support_check(self.stages.supports))
        between = "the instrument and the outcome"
        checks.append(hidden_cause_check("Validity", self.sensitivity, between))
        return checks

    def diagnostics(self) -> Sequence[Block]:
        effect = self.stages.effect
        if self.inference == "Wald" or len({*self.interval}) == 1:
            return ()
        ends = [end for piece in self.confidence_set for end in piece if math.isfinite(end)]
        ends = [0.0, *ends, *effect.within(1.0 if ends else 4.0)]
        margin = 0.25 * (max(ends) - min(ends))
        grid = np.sort([*np.linspace(min(ends) - margin, max(ends) + margin, 300), effect.estimate])
        marks: list[ChartMark] = [
            Line(self._shown(1.0) * grid, self.tests.p_values(grid, conditional=True)),
            Rule(y=1 - self.question.level),
        ]
        caption = (
            f"The {self.inference} test of each possible effect. The confidence set is where the "
            "curve lies above the dotted line."
        )
        return [Chart([Panel(marks, scale_label(self.outcome, "difference"), "p-value")], caption)]

    def facts(self) -> dict[str, Any]:
        shown_as_is = (
            *("instruments", "population", "complier_share", "confidence_set", "inference"),
            *("anderson_rubin", "first_stage_f", "first_stage", "reduced_form"),
            *("agreement_p_value", "sensitivity"),
        )
        facts = super().facts() | {name: getattr(self, name) for name in shown_as_is}
        if self.arms is not None:
            labels = (self.arms.labels[arm] for arm in self.arms.pairs[0])
            facts |= dict(zip(("treated", "control"), labels, strict=True))
        return facts | {"target": "compliers"}
