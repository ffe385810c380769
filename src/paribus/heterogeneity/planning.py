"""Which columns describe a person, and which must be adjusted for: they need not be the same."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paribus.data import Column, Features, Floats, Schema, as_names
from paribus.effects.api import ask
from paribus.effects.covariates import Plan, plan_adjustment
from paribus.effects.overlap import refuse_copies
from paribus.effects.question import Question
from paribus.effects.roles import Arms, is_dose, refuse_outcome_copies
from paribus.errors import DataError, NotIdentifiable, listing
from paribus.heterogeneity.learners import Effects, Regression, select
from paribus.heterogeneity.nuisances import ModelStudy


@dataclass(frozen=True, eq=False)
class Planned:
    """The study adjusts for `plan.covariates`, which include the `features`."""

    study: ModelStudy
    plan: Plan
    features: tuple[str, ...]
    n_rows: int

    @property
    def assumptions(self) -> list[str]:
        return self.plan.assumptions(self.study.question, self.study.dataset)

    def narrow(self, features: Features) -> Features:
        return select(features, np.array([features.schema.names.index(n) for n in self.features]))

    @property
    def schema(self) -> Schema:
        return self.narrow(self.study.features.take(np.arange(0))).schema

    def facts(self) -> dict[str, Any]:
        question, dataset = self.study.question, self.study.dataset
        return {
            "treatment": question.treatment,
            "outcome": question.outcome,
            "features": self.features,
            "adjusted_for": self.plan.covariates,
            "assumptions": self.assumptions,
            "level": question.level,
            "n_units": dataset.sampling.n_units,
            "notes": dataset.notes,
            "random_state": question.random_state,
            "fingerprint": dataset.fingerprint,
        }

    def on_features(self, study: ModelStudy, model: Effects) -> Effects:
        """A function of all the covariates, averaged over those that are not features."""
        if len(self.features) == len(study.covariates):
            return model
        values: Floats = model(None)
        return Regression(study.fitter.using(self.narrow(study.features)).fit(values))


def _with_features(question: Question, plan: Plan, features: tuple[str, ...]) -> Plan:
    """The plan with the features added, if the graph allows that."""
    added = sorted(set(features) - set(plan.covariates))
    covariates = tuple(sorted({*plan.covariates, *added}))
    graph = question.graph
    if graph is not None and added:
        graph.known(added)
        later = sorted(set(added) & graph.descendants(question.treatment))
        if later:
            raise NotIdentifiable(
                f"In the graph, {question.treatment!r} affects {listing(later)}, so it is not "
                "known when the treatment is chosen. Use features that are fixed before treatment."
            )
        verdict = graph.check_adjustment(question.treatment, question.outcome, covariates)
        if not verdict:
            raise NotIdentifiable(f"The features cannot all be held fixed. {verdict}")
    return replace(plan, covariates=covariates)


def _require_one_control(question: Question, column: Column, argument: str) -> None:
    if question.control is not None:
        column.code_of(question.control, argument)
        return
    unnamed = column.n_distinct == 2 and question.treated is None and argument != "control"
    try:
        controls = {pair[1] for pair in Arms.read(column, question.treated).pairs}
    except DataError:
        if not unnamed:
            raise
        controls = set()
    if len(controls) != 1:
        raise DataError(
            f"Which of {listing(column.labels, last='or')} is the default treatment is unclear. "
            f"Name it with {argument}=."
        )


def plan_study(
    data: Any, features: Any, control_name: str = "control", **arguments: Any
) -> Planned:
    """Without `features`, the adjustment set describes each person.

    Every arm is compared with one control, which the caller's users know as `control_name`.
    """
    question, source = ask(data, **arguments)
    plan = plan_adjustment(question)
    names = tuple(sorted(as_names(features))) if features is not None else plan.covariates
    if not names:
        raise DataError(
            "Name the features that describe each person, with features=. Use only columns that "
            "were fixed before the treatment."
        )
    for role, name in (("treatment", question.treatment), ("outcome", question.outcome)):
        if name in names:
            raise DataError(f"The {role} {name!r} is also among the features. Take it out of them.")
    plan = _with_features(question, plan, names)
    dataset = plan.load(question, source)
    if is_dose(dataset[question.treatment]):
        raise DataError(
            f"The treatment {question.treatment!r} is a dose, and this needs arms to choose among. "
            "Cut it into arms, or use CausalForest for its slope."
        )
    _require_one_control(question, dataset[question.treatment], control_name)
    refuse_outcome_copies(dataset, question.outcome, plan.covariates)
    study = ModelStudy.of(question, dataset, plan.covariates)
    refuse_copies(study)
    return Planned(study, plan, names, dataset.n_table_rows)
