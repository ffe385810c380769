"""The result of a route that ends in a mean outcome under each arm, or in one slope."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import Label, Sampling
from paribus.effects.exhibits import effects_exhibits
from paribus.effects.question import Question
from paribus.effects.result import Effect
from paribus.effects.roles import Arms, Outcome
from paribus.effects.scores import contrast
from paribus.effects.sensitivity import Sensitivity
from paribus.effects.wording import certainty, change
from paribus.errors import DataError
from paribus.identification import Estimand
from paribus.results import (
    Block,
    Check,
    Code,
    Section,
    Text,
    number,
)
from paribus.stats.estimate import Estimate, simultaneous_level
from paribus.stats.wording import coverage


def check_scale(question: Question, outcome: Outcome) -> None:
    if question.scale != "difference" and np.nanmin(outcome.values) < 0:
        raise DataError(
            f"The outcome {outcome.name!r} has negative values, so a ratio means nothing. Use "
            "scale='difference'."
        )
    if question.scale == "odds_ratio" and not outcome.binary:
        raise DataError(
            f"An odds ratio needs a yes-or-no outcome, and {outcome.name!r} is not one. Name its "
            "event with positive=, or use scale='difference'."
        )


def compare(question: Question, treated: Estimate, control: Estimate) -> Estimate:
    return contrast(treated, control, question.scale).at_level(question.level)


def graph_section(
    question: Question, covariates: Sequence[str], estimand: Estimand | None = None
) -> list[Section]:
    if question.graph is None:
        return []
    caption = "The assumed causes. An arrow runs from a cause to what it may affect."
    diagram = question.graph.diagram(
        question.treatment, question.outcome, adjusted=covariates, caption=caption
    )
    formula = [] if estimand is None else [Code(estimand.text)]
    return [Section("The assumed graph", [diagram, *formula], detail=estimand is None)]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RouteEffect(Effect):
    """With several contrasts there is no single `estimate`: see `contrasts`.

    `arms` is None where the treatment is a dose, whose effect is then for each unit of it.
    `beside` holds other estimates to draw with this one, each under its name.
    """

    population: str
    outcome: Outcome
    arms: Arms | None = None
    arm_means: Mapping[int, Estimate] = field(default_factory=dict)
    findings: tuple[Check, ...] = ()
    sensitivity: Sensitivity | None = None
    estimand: Estimand | None = None
    beside: Mapping[str, Estimate] = field(default_factory=dict)

    @property
    def checks(self) -> Sequence[Check]:
        return self.findings

    @property
    def means(self) -> dict[Label, Estimate]:
        """The population's mean outcome, were everyone given each arm."""
        labels, level = self.arms.labels if self.arms else (), self.question.level
        return {
            labels[arm]: mean.at_level(level).on_scale("logit" if self.outcome.binary else "linear")
            for arm, mean in self.arm_means.items()
        }

    @cached_property
    def contrasts(self) -> dict[tuple[Label, Label], Estimate]:
        """The effect for each (treated, control) pair of labels."""
        if self.arms is None:
            return {}
        labels, means = self.arms.labels, self.arm_means
        return {
            (labels[a], labels[b]): compare(self.question, means[a], means[b])
            for a, b in self.arms.pairs
        }

    @cached_property
    def _each_level(self) -> float:
        return simultaneous_level(list(self.contrasts.values()), self.question.level)

    @property
    def simultaneous_intervals(self) -> dict[tuple[Label, Label], tuple[float, float]]:
        """Intervals for the contrasts that hold all together."""
        return {pair: e.interval_at(self._each_level) for pair, e in self.contrasts.items()}

    def no_single_number(self) -> str:
        return (
            f"{self.question.treatment!r} has several arms, so there are {len(self.contrasts)} "
            "effects. Read them from .contrasts, or name two arms with treated= and control=."
        )

    def opening(self) -> Sequence[Block]:
        question, arms, outcome = self.question, self.arms, self.outcome
        if self.value is None:
            assert arms is not None
            rows = {
                arms.versus(pair): effect.at_level(self._each_level)
                for pair, effect in zip(arms.pairs, self.contrasts.values(), strict=True)
            }
            caption = f"All the intervals hold together with {coverage(question.level)} confidence."
            lead = f"In {self.population}, these are the effects on {outcome.quantity}."
            return [
                Text(lead, lead=True),
                *effects_exhibits("Comparison", rows, self, caption),
            ]
        if self.estimand is not None and self.estimand.strategy == "no effect":
            lead = (
                f"The graph has no causal path from {question.treatment} to {question.outcome}, so "
                "it says that there is no effect. That is an assumption, not a finding."
            )
            return [Text(lead, lead=True)]
        what, levels = f"one more unit of {question.treatment}", ""
        if arms is not None:
            what = arms.versus(arms.pairs[0])
            each = (
                f"{outcome.level(self.arm_means[a].estimate)} with {arms.say(a)}"
                for a in arms.pairs[0]
            )
            levels = f"It would be {' and '.join(each)}. "
        return [
            Text(
                f"In {self.population}, {what} {change(self.value, outcome, question.scale)}.",
                lead=True,
            ),
            Text(
                f"{levels}{certainty(self.interval, question.scale)} Estimate "
                f"{number(self.estimate)}, standard error {number(self.std_error)}."
            ),
        ]

    def evidence(self) -> Sequence[Section]:
        sections = graph_section(self.question, self.adjusted_for, self.estimand)
        if self.value is None or not self.beside:
            return sections
        rows = {"This estimate": self.value, **self.beside}
        blocks = effects_exhibits("Estimate", rows, self)
        return [Section("For comparison", blocks), *sections]

    def facts(self) -> dict[str, Any]:
        facts = super().facts() | {
            "population": self.population,
            "means": self.means,
            "contrasts": [
                {"treated": pair[0], "control": pair[1], **effect.to_dict()}
                | {"simultaneous_interval": self.simultaneous_intervals[pair]}
                for pair, effect in self.contrasts.items()
            ],
            "sensitivity": self.sensitivity,
            "formula": None if self.estimand is None else self.estimand.text,
        }
        if len(self.contrasts) == 1:
            facts |= dict(zip(("treated", "control"), *self.contrasts, strict=True))
        return facts


def only_contrast(question: Question, arms: Arms, means: Mapping[int, Estimate]) -> Estimate | None:
    """The effect, if there is just one. Any that is undefined on this scale is refused here."""
    first, *rest = (compare(question, means[a], means[b]) for a, b in arms.pairs)
    return None if rest else first


def raw_comparison(
    question: Question, arms: Arms, outcome: Outcome, sampling: Sampling
) -> dict[str, Estimate]:
    """The first pair's difference as it stands in the data, where that is defined."""
    seen = ~np.isnan(outcome.values)
    means = [
        Estimate.mean(outcome.values, sampling, seen & (arms.codes == arm)) for arm in arms.pairs[0]
    ]
    if question.scale != "difference" and any(mean.estimate in (0, 1) for mean in means):
        return {}
    return {"Raw comparison": compare(question, *means)}
