"""What to adjust for, and why."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from paribus.data import Dataset
from paribus.effects.question import Question
from paribus.effects.wording import adjustment_assumptions
from paribus.errors import DataError, NotIdentifiable
from paribus.graphs import Graph
from paribus.results.phrases import names


@dataclass(frozen=True)
class Plan:
    """`selected` says that the answer holds for the selected units only, and `note` says why."""

    covariates: tuple[str, ...]
    reason: str
    selected: bool = False
    note: str = ""

    def load(self, question: Question, data: Any) -> Dataset:
        return question.load(data, question.columns(self.covariates))

    def assumptions(self, question: Question, dataset: Dataset) -> list[str]:
        said = adjustment_assumptions(question, dataset, self.covariates)
        return [*said, self.note] if self.note else said


def plan_adjustment(question: Question) -> Plan:
    """The user's set, or the graph's best; `NotIdentifiable` if the graph allows neither."""
    by = () if question.by is None else (question.by,)
    if question.covariates and not question.randomised:
        raise DataError(
            "covariates= is for an experiment, declared by adjust=[]. In other studies, put those "
            "columns in adjust= or in the graph."
        )
    if question.graph is not None:
        return _from_graph(question, question.graph, by)
    if question.adjust is None:
        raise DataError(
            "Say what to assume: give a causal graph with graph=, or list the confounders with "
            "adjust=. For a randomised experiment, use adjust=[]."
        )
    covariates = tuple(sorted({*question.adjust, *question.covariates, *by}))
    if question.randomised:
        sharpened = f" {names(covariates)} served only to sharpen the estimate." * bool(covariates)
        return Plan(covariates, f"The study was declared a randomised experiment.{sharpened}")
    return Plan(covariates, f"It was adjusted for {names(covariates)}, as asked.")


def _from_graph(question: Question, graph: Graph, by: tuple[str, ...]) -> Plan:
    plan = _from_member(question, graph, by)
    if graph.kind == "dag":
        return plan
    return replace(
        plan,
        note="The graph stands for a class of graphs, and the adjustment is valid in them all. If "
        "it was learned from these data, the interval leaves out the doubt about the graph.",
    )


def _from_member(question: Question, graph: Graph, by: tuple[str, ...]) -> Plan:
    treatment, outcome = question.treatment, question.outcome
    if question.adjust is None:
        unusable = {question.negative_control} & set(graph.nodes)
        best = graph.optimal_adjustment(treatment, outcome, exclude=map(str, unusable))
        covariates = tuple(sorted({*best.nodes, *by}))
        reason = "The graph leaves no back door open, and offers nothing worth adjusting for."
        if best.nodes:
            reason = (
                f"In the graph, adjusting for {names(sorted(best.nodes))} leaves no back door open"
            )
            reason += ", and no other valid set gives a lower variance." if best.optimal else "."
        if not by:
            return Plan(covariates, reason, best.population == "selected", best.note)
    else:
        covariates = tuple(sorted({*question.adjust, *by}))
        reason = f"The graph confirms that adjusting for {names(covariates)} is valid."
    if set(by) & graph.possible_descendants(treatment):
        raise NotIdentifiable(
            f"{by[0]!r} is itself affected by {treatment!r}, so its groups are not comparable "
            "between the arms. Form subgroups from something fixed before treatment."
        )
    verdict = graph.check_adjustment(treatment, outcome, covariates)
    if not verdict:
        raise NotIdentifiable(str(verdict))
    return Plan(covariates, reason, verdict.population == "selected", verdict.note)
