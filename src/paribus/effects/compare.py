"""One question put to every method of adjustment, as in LaLonde's (1986) study."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from paribus.data import as_names
from paribus.effects import exhibits
from paribus.effects.analysis import Analysis
from paribus.effects.api import ask
from paribus.effects.covariates import Plan, plan_adjustment
from paribus.effects.methods import METHODS
from paribus.effects.question import Question
from paribus.effects.reproduce import data_section, reproduce_section
from paribus.effects.roles import is_dose
from paribus.effects.scores import contrast
from paribus.effects.study import Study
from paribus.effects.targets import describe
from paribus.errors import DataError, NotEstimable, check_choice
from paribus.results import Block, Bullets, Result, Rule, Section, Text, number, recorded
from paribus.runtime.progress import progress
from paribus.stats.estimate import Estimate, critical_value

_RAW, _EXPERIMENT = "Raw comparison", "Experiment"


@dataclass(frozen=True, repr=False, eq=False)
class MethodComparison(Result):
    """`estimates` holds each method's answer, and `refusals` the reason where it gave none.

    `experiment` is the benchmark's estimate and interval.
    """

    study: Study
    plan: Plan
    estimates: Mapping[str, Estimate]
    refusals: Mapping[str, str]
    experiment: tuple[float, tuple[float, float]] | None
    arguments: Mapping[str, Any]

    @property
    def title(self) -> str:
        question = self.study.question
        return f"Do methods agree on the effect of {question.treatment} on {question.outcome}?"

    def sections(self) -> Sequence[Section]:
        study, question, pair = self.study, self.study.question, self.study.arms.pairs[0]
        rows = {METHODS[name].title: (e.estimate, e.interval) for name, e in self.estimates.items()}
        sizes = [exhibits.shown(x, study.outcome, question.scale) for x, _ in rows.values()]
        lead = (
            f"For {study.arms.versus(pair)} in {describe(question.target, study.arms)}, the "
            f"{exhibits.scale_label(study.outcome, question.scale).replace('D', 'd', 1)} runs from "
            f"{number(min(sizes))} to {number(max(sizes))} over {len(rows)} methods."
        )
        if self.experiment is not None:
            truth, (low, high) = self.experiment
            agreeing = sum(
                abs(x - truth) <= math.hypot(high - low, ends[1] - ends[0]) / 2
                for x, ends in rows.values()
            )
            lead += (
                " The experiment gave "
                f"{number(exhibits.shown(truth, study.outcome, question.scale))}, and {agreeing} "
                "of them agree with it to within chance."
            )
            rows = {_EXPERIMENT: self.experiment} | rows
        with suppress(NotEstimable):
            treated, control = exhibits.raw_means(study, pair)
            raw = contrast(treated, control, question.scale)
            rows[_RAW] = (raw.estimate, raw.interval)
        chart = exhibits.forest_plot(rows, study, "Each method's answer.", [_RAW, _EXPERIMENT])
        if self.experiment is not None:
            rule = Rule(
                x=exhibits.shown(truth, study.outcome, question.scale), label="Experiment", series=1
            )
            chart = replace(
                chart, panels=[replace(p, marks=[*p.marks, rule]) for p in chart.panels]
            )
        blocks: list[Block] = [
            Text(lead, lead=True),
            exhibits.effects_table("Method", rows, study),
            chart,
        ]
        if self.refusals:
            blocks.append(
                Bullets([f"{METHODS[m].title}: {why}" for m, why in self.refusals.items()])
            )
        caution = (
            "All these methods share the assumptions above, so their agreement cannot rule out a "
            "hidden confounder. The answer may also change with the sample and the comparison "
            "group. Linear regression and partially linear DML assume one effect for everyone."
        )
        return [
            Section("Answer", blocks),
            *exhibits.graph_section(question, self.plan.covariates),
            Section(
                "What this rests on",
                [Bullets(self.plan.assumptions(question, study.dataset)), Text(caution)],
            ),
            data_section(study.dataset),
            reproduce_section("compare_methods", "compare", study.dataset, self.arguments),
        ]

    def facts(self) -> dict[str, Any]:
        experiment = self.experiment and dict(
            zip(("estimate", "interval"), self.experiment, strict=True)
        )
        return {
            "estimates": self.estimates,
            "refusals": self.refusals,
            "experiment": experiment,
            "level": self.study.question.level,
            "treatment": self.study.question.treatment,
            "outcome": self.study.question.outcome,
            "target": self.study.question.target,
            "scale": self.study.question.scale,
            "adjusted_for": self.plan.covariates,
            "notes": self.study.dataset.notes,
        }


@recorded
def compare_methods(
    data: Any,
    *,
    treatment: str,
    outcome: str,
    methods: Iterable[str] | None = None,
    experiment: Any = None,
    **options: Any,
) -> MethodComparison:
    """Estimate one contrast by several `methods` (by default, all that adjust for covariates).

    `experiment` is a benchmark: an estimate, an estimate with its standard error, a result of
    `estimate_effect`, or the table of a randomised experiment with the same column names. The
    other options are those of `estimate_effect`.
    """
    for name in options:
        check_choice("option", name, set(Question.__dataclass_fields__) - {"method"})
    question, source = ask(data, treatment=treatment, outcome=outcome, **options)
    chosen = as_names(methods) or [
        name
        for name, m in METHODS.items()
        if question.scale == "difference" or "scale" in m.arguments
    ]
    for name in chosen:
        check_choice("method", name, METHODS)
        replace(question, learner=None, distance="propensity", caliper=None).honour(
            f"the method {name!r} in a comparison", "target", "covariates", *METHODS[name].arguments
        )
    question.honour(
        "these methods", "target", "covariates", *(a for m in chosen for a in METHODS[m].arguments)
    )
    plan = plan_adjustment(question)
    dataset = plan.load(question, source)
    study = (
        None
        if is_dose(dataset[question.treatment])
        else Study.of(question, dataset, plan.covariates)
    )
    if study is None or len(study.arms.pairs) > 1:
        raise DataError(
            f"Methods are compared on two arms, and {question.treatment!r} has more values. Name "
            "two with treated= and control=, or use estimate_effect for a dose."
        )
    estimates: dict[str, Estimate] = {}
    refusals: dict[str, str] = {}
    with progress("Comparing methods", len(chosen)) as advance:
        for name in chosen:
            try:
                estimates[name] = Analysis.run(study, name).contrast(study.arms.pairs[0])
            except NotEstimable as error:
                # What the flexible default finds unsupported, a linear model only overlooks.
                if name == "aipw" or len(refusals) == len(chosen) - 1:
                    raise
                refusals[name] = str(error)
            advance()
    extras = {"methods": methods and tuple(chosen), "experiment": experiment}
    arguments = question.given() | {k: v for k, v in extras.items() if v is not None}
    return MethodComparison(
        study, plan, estimates, refusals, _benchmark(experiment, study), arguments
    )


def _benchmark(experiment: Any, study: Study) -> tuple[float, tuple[float, float]] | None:
    question = study.question
    if experiment is None:
        return None
    numbers = (experiment,) if isinstance(experiment, Real) else experiment
    if isinstance(numbers, tuple | list) and all(isinstance(x, Real) for x in numbers):
        if len(numbers) not in (1, 2) or not all(map(math.isfinite, numbers)):
            raise DataError("experiment= takes an estimate, or an estimate and its standard error.")
        estimate, error = (*map(float, numbers), 0.0)[:2]
        reach = critical_value(question.level) * abs(error)
        return estimate, (estimate - reach, estimate + reach)
    if not hasattr(experiment, "std_error"):
        from paribus.effects.api import estimate_effect

        treated, control = (study.arms.labels[arm] for arm in study.arms.pairs[0])
        shared = ("treatment", "outcome", "positive", "scale", "level")
        design = {role: getattr(question, role) for role in ("counts", "weights", "cluster")}
        options = {name: getattr(question, name) for name in shared}
        options |= {role: column for role, column in design.items() if isinstance(column, str)}
        experiment = estimate_effect(
            experiment,
            adjust=[],
            treated=treated,
            control=control,
            **options,
        )
    return experiment.estimate, experiment.interval
