"""Which route answers a question that plain adjustment cannot, and why."""

from __future__ import annotations

from paribus.data import open_table
from paribus.data.sources import Source
from paribus.effects.question import Question
from paribus.effects.result import Effect
from paribus.effects.routes.formula import estimate_formula
from paribus.effects.routes.front_door import estimate_front_door
from paribus.effects.routes.instruments import estimate_by_instrument
from paribus.effects.routes.population import POPULATION
from paribus.effects.routes.transport import estimate_transported
from paribus.errors import DataError, NotIdentifiable, listing
from paribus.graphs import Graph
from paribus.graphs.adjustment import Question as GraphQuestion
from paribus.identification import Estimand, Obstructed, identify
from paribus.identification.query import Query
from paribus.identification.strategies import by_front_door
from paribus.results.phrases import names


def estimate_by_route(question: Question, source: Source) -> Effect:
    """The effect by an instrument, in a target population, or by the graph's own formula.

    The population's effect comes first: an instrument is taken unasked only where the graph
    identifies nothing better.
    """
    method, graph = question.method, question.graph
    if question.instrument:
        return estimate_by_instrument(question, source, question.instrument)
    if question.population is not None:
        return _in_population(question, source)
    if stray := [name for name in POPULATION if name in question.given()]:
        raise DataError(
            f"{stray[0]}= describes a target population. Give its table as population=."
        )
    if graph is None:
        need = "instrument=, or a graph" if method in ("wald", "2sls") else "a graph"
        raise DataError(f"The method {method!r} needs {need}, given with graph=.")
    treatment, outcome = question.treatment, question.outcome
    if method in ("wald", "2sls"):
        instruments = _instruments(question, graph)
        if not instruments:
            raise NotIdentifiable(
                f"The graph has no instrument for the effect of {treatment!r} on {outcome!r}. "
                "Leave method= out, to use whatever it does allow."
            )
        return estimate_by_instrument(
            question, source, instruments[: 1 if method == "wald" else None]
        )
    if question.adjust is not None:
        raise DataError(
            f"With the method {method!r} the graph decides what is adjusted for. Leave adjust= out."
        )
    if method == "front_door":
        estimand = _front_door(graph, treatment, outcome)
        return estimate_front_door(question, source, estimand, _identified(estimand))
    try:
        estimand = identify(graph, treatment, outcome)
    except Obstructed as error:
        instruments = _instruments(question, graph) if error.refusal.instruments else ()
        if method == "id" or question.target != "ate" or not instruments:
            raise
        return estimate_by_instrument(question, source, instruments, fallback=True)
    reason = _identified(estimand)
    if method != "id" and estimand.strategy != "no effect":
        reason = f"No set of measured covariates closes every back door. {reason}"
    if method != "id" and estimand.strategy == "front door":
        return estimate_front_door(question, source, estimand, reason)
    if method == "dml":
        raise NotIdentifiable(f"{reason} That takes the method 'id', not 'dml': leave method= out.")
    return estimate_formula(question, source, estimand, reason)


def _identified(estimand: Estimand) -> str:
    return f"In the graph, the effect is identified {estimand.how}."


def _instruments(question: Question, graph: Graph) -> tuple[str, ...]:
    """The graph's instruments that are valid together, those next to the treatment if any are."""
    treatment, outcome = question.treatment, question.outcome
    among = graph.observed.difference(question.adjust or ())
    parents = graph.latent_projection().parents(treatment)
    found = list(graph.instruments(treatment, outcome, among=among & parents))
    found = found or list(graph.instruments(treatment, outcome, among=among))
    chosen: list[str] = []
    given: set[str] = set()
    for each in sorted(found, key=lambda each: (len(each.given), each.name)):
        wider = (given | each.given).difference([*chosen, each.name])
        if graph.is_instrument([*chosen, each.name], treatment, outcome, wider):
            chosen, given = [*chosen, each.name], wider
    return tuple(chosen)


def _front_door(graph: Graph, treatment: str, outcome: str) -> Estimand:
    graph = graph.causal(treatment, outcome)
    query = Query(graph, (treatment,), (outcome,))
    estimand = by_front_door(query, GraphQuestion(graph, treatment, outcome))
    if estimand is None:
        raise NotIdentifiable(
            f"The graph has no front door from {treatment!r} to {outcome!r}: no measured mediators "
            "carry the whole effect while sharing no hidden cause with either, in unselected data. "
            "Leave method= out, to use whatever the graph does allow."
        )
    return estimand


def _in_population(question: Question, source: Source) -> Effect:
    allowed = ("auto", "aipw", "id") if question.graph is not None else ("auto", "aipw")
    if question.method not in allowed:
        raise DataError(
            f"The method {question.method!r} cannot reweight to a population here. Choose from "
            f"{listing(allowed, last='or')}."
        )
    if question.covariates and not question.randomised:
        raise DataError("covariates= is for an experiment, declared by adjust=[]. Leave it out.")
    roles = {question.treatment, question.outcome}
    if roles & set(question.differs) and question.graph is None:
        raise DataError("differs= takes baseline columns, not the treatment or the outcome.")
    columns = open_table(question.population).names
    if question.graph is not None:
        return _by_graph(question, source, question.graph, set(columns))
    if question.adjust is None:
        raise DataError(
            "Say what to assume in the study: give graph=, or the confounders with adjust=. For a "
            "randomised experiment, use adjust=[]."
        )
    listed = {*question.adjust, *question.covariates}
    design = [
        v for k, v in question.given().items() if k.endswith(("counts", "weights", "cluster"))
    ]
    shared = set(columns) & set(source.names) - {name for name in design if isinstance(name, str)}
    # A table that holds the outcome may hold other things that follow from the treatment.
    differs = set(question.differs) or (shared & listed if shared & roles else shared)
    if not differs:
        raise DataError(
            "Name the baseline columns in which the populations differ with differs=. Both tables "
            f"must have them, and the population's has {listing(columns)}."
        )
    reason = f"The study was reweighted to the target population's {names(sorted(differs))}."
    covariates = tuple(sorted(listed | differs))
    return estimate_transported(question, source, covariates, tuple(sorted(differs)), reason)


def _by_graph(question: Question, source: Source, graph: Graph, columns: set[str]) -> Effect:
    treatment, outcome = question.treatment, question.outcome
    external = (graph.observed & columns) - {outcome}
    differs, unmarked = question.differs or graph.nodes_with("differs"), ""
    if not differs and not graph.selected:
        differs = external - graph.descendants(treatment) - {treatment}
        if not differs:
            raise DataError(
                "The population's table has none of the graph's baseline nodes; it has "
                f"{listing(sorted(columns))}. Give it those in which the populations differ."
            )
        unmarked = f"The populations were taken to differ in {names(sorted(differs))}. "
    estimand = identify(graph, treatment, outcome, external=external, differs=differs)
    reason = unmarked + _identified(estimand).replace("the external data", "the target population")
    if estimand.strategy != "adjustment" or question.method == "id":
        if question.adjust is not None or question.method == "aipw":
            raise NotIdentifiable(f"{reason} Leave adjust= and method= out.")
        return estimate_formula(question, source, estimand, reason)
    covariates, outside = estimand.adjustment, tuple(sorted(estimand.standardise))
    if question.adjust is None:
        return estimate_transported(
            question, source, tuple(sorted(covariates)), outside, reason, estimand
        )
    covariates = estimand.standardise.union(question.adjust)
    if not (verdict := graph.check_adjustment(treatment, outcome, covariates)):
        raise NotIdentifiable(str(verdict))
    reason = (
        f"{unmarked}The graph confirms that adjusting for {names(sorted(covariates))} is valid."
    )
    return estimate_transported(question, source, tuple(sorted(covariates)), outside, reason)
