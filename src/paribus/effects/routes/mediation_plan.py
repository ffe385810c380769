"""What to adjust for, to split an effect at its mediators, and whether a graph allows the split."""

from __future__ import annotations

from dataclasses import dataclass

from paribus.effects.question import Question
from paribus.errors import DataError, GraphError, NotIdentifiable, listing
from paribus.graphs import Graph
from paribus.results.phrases import names


@dataclass(frozen=True)
class MediationPlan:
    """`intermediate` holds causes of both mediator and outcome that the treatment itself affects.

    With any, a controlled effect is identified and the natural ones are not (Avin, Shpitser and
    Pearl 2005); `obstacle` then says so.
    """

    mediators: tuple[str, ...]
    confounders: tuple[str, ...]
    reason: str
    intermediate: tuple[str, ...] = ()
    obstacle: str = ""


def plan_mediation(question: Question, mediators: tuple[str, ...]) -> MediationPlan:
    for name in mediators:
        if name in (question.treatment, question.outcome, *(question.adjust or ())):
            raise DataError(
                f"The mediator {name!r} is also the treatment, the outcome or a confounder. Give "
                "each column one role."
            )
    if question.graph is not None:
        return _from_graph(question, question.graph, mediators)
    if question.adjust is None:
        raise DataError(
            "Say what to assume: give a causal graph with graph=, or list with adjust= the "
            "confounders of treatment, mediators and outcome. Use adjust=[] if there are none."
        )
    if not mediators:
        raise DataError("Name the mediators with mediators=, or give a graph that shows them.")
    confounders = tuple(sorted(question.adjust))
    adjusted = (
        f"It was adjusted for {names(confounders)}" if confounders else "Nothing was adjusted for"
    )
    return MediationPlan(tuple(sorted(mediators)), confounders, f"{adjusted}, as asked.")


def _from_graph(question: Question, graph: Graph, named: tuple[str, ...]) -> MediationPlan:
    """The two adjustment criteria of Shpitser and VanderWeele (2011)."""
    treatment, outcome = question.treatment, question.outcome
    mediators = _mediators(graph, treatment, outcome, named)
    affected = graph.descendants(treatment)
    if late := graph.selected & affected:
        raise NotIdentifiable(
            f"The data are selected on {listing(sorted(late))}, which {treatment!r} affects, so "
            "its effect cannot be split. Collect data on units that were not selected."
        )
    if late := affected.intersection(question.adjust or ()):
        raise NotIdentifiable(
            f"{listing(sorted(late))} is itself affected by {treatment!r}, so adjusting for it "
            "would block part of the effect. Leave adjust= out, or name it as a mediator."
        )
    relevant = graph.ancestors([treatment, outcome, *graph.selected]) & graph.observed
    confounders = relevant - affected - {treatment}
    if question.adjust is not None:
        confounders = graph.known(question.adjust)
    into, onto = graph.without_arrows(out_of=treatment), graph.without_arrows(out_of=mediators)
    intermediate: frozenset[str] = frozenset()
    obstacle = ""
    if path := _open_path(onto, mediators, {outcome}, confounders | {treatment}):
        intermediate = (relevant & affected) - mediators - graph.descendants(mediators)
        if still := _open_path(
            onto, mediators, {outcome}, confounders | intermediate | {treatment}
        ):
            raise NotIdentifiable(
                f"The effect cannot be split at {listing(sorted(mediators))}: the path {still} "
                "confounds mediator and outcome. Measure and adjust for a node on it or, if "
                f"{treatment!r} affects that node, name it as a mediator too. estimate_effect may "
                "still give the total effect."
            )
        obstacle = (
            f"Natural direct and indirect effects are not identified: the path {path} confounds "
            f"mediator and outcome through something that {treatment} itself affects."
        )
    later = mediators | intermediate | {outcome}
    if path := _open_path(into, {treatment}, later, confounders):
        raise NotIdentifiable(
            f"The effect cannot be split at {listing(sorted(mediators))}: the path {path} "
            f"confounds the effect of {treatment!r}. Measure and adjust for a node on it."
        )
    for name in sorted(confounders if question.adjust is None else ()):
        # What predicts only the treatment adds noise to the weights, and removes no bias.
        if graph.d_separated(name, later, confounders - {name} | {treatment}):
            confounders -= {name}
    adjusted = f"adjusting for {names(sorted(confounders))} leaves" if confounders else "there is"
    reason = f"In the graph, {adjusted} no open back door among treatment, mediators and outcome."
    if obstacle:
        reason = f"In the graph, the g-formula over {names(sorted(confounders | intermediate))} "
        reason += "identifies the controlled effect."
    return MediationPlan(
        tuple(sorted(mediators)),
        tuple(sorted(confounders)),
        reason,
        tuple(sorted(intermediate)),
        obstacle,
    )


def _mediators(
    graph: Graph, treatment: str, outcome: str, named: tuple[str, ...]
) -> frozenset[str]:
    if graph.kind != "dag":
        raise GraphError("Splitting an effect needs a graph in which every edge has a direction.")
    between = graph.mediators(treatment, outcome) & graph.observed
    if not between or not between >= graph.known(named):
        stray = sorted(set(named) - between)
        what = f"{listing(stray)} is not a measured node" if stray else "there is no measured node"
        others = f" Choose from {listing(sorted(between), last='or')}." * bool(between)
        raise GraphError(
            f"In the graph, {what} on a path from {treatment!r} to {outcome!r}."
            f"{others or ' Draw the mediator in, or use estimate_effect.'}"
        )
    return frozenset(named) or between


def _open_path(
    graph: Graph,
    first: set[str] | frozenset[str],
    second: set[str] | frozenset[str],
    given: frozenset[str],
) -> str:
    if graph.d_separated(first, second, given):
        return ""
    return str(next(graph.paths(first, second, given, only_open=True)))
