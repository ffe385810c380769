"""Why an effect is not identified, and what would change that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from paribus.errors import NotIdentifiable, listing
from paribus.graphs import Graph, Instrument
from paribus.graphs.adjustment import Question
from paribus.graphs.search import PARENTS, SIBLINGS
from paribus.identification.query import Query
from paribus.identification.strategies import Obstacle, Plan, by_adjustment, plan
from paribus.results import Bullets, Result, Section, Text

# Each remedy is checked before it is offered, so only the few nearest candidates are tried.
_TRIES = 4
_INSTRUMENT_TRIES = 20


@dataclass(frozen=True, repr=False, eq=False)
class Refusal(Result):
    """A question with no estimand. `proven` tells "impossible" from "no strategy found"."""

    query: Query
    proven: bool
    reason: str
    obstruction: Graph
    measure: tuple[str, ...]
    """Latent nodes that, if all were measured, would identify the effect."""
    instruments: tuple[Instrument, ...]
    remedies: tuple[str, ...]

    @property
    def verdict(self) -> str:
        if self.proven:
            return f"T{self.query.words[1:]} is not identified. {self.reason}"
        return f"No strategy was found for {self.query.words}. {self.reason}"

    @property
    def title(self) -> str:
        return f"Identifying {self.query.words}"

    def sections(self) -> Sequence[Section]:
        query = self.query
        diagram = query.study.diagram(
            query.treatments,
            query.outcomes,
            adjusted=(),
            paths=(),
            obstruction=self.obstruction.edges,
        )
        return [
            Section("Answer", [Text(self.verdict, lead=True), diagram]),
            Section(
                "What would help", [Bullets([f"{r[0].upper()}{r[1:]}." for r in self.remedies])]
            ),
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "identified": False,
            "treatments": self.query.treatments,
            "outcomes": self.query.outcomes,
            "given": self.query.given,
            "proven": self.proven,
            "reason": self.verdict,
            "obstruction": [" ".join(link) for link in self.obstruction.edges],
            "measure": self.measure,
            "instruments": self.instruments,
            "remedies": self.remedies,
        }


class Obstructed(NotIdentifiable):
    """The `NotIdentifiable` that `identify` raises. `refusal` holds its parts, and plots them."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal)
        self.refusal = refusal

    def __str__(self) -> str:
        return f"{self.refusal.verdict} What would help: {'; or '.join(self.refusal.remedies)}."


def refuse(query: Query, question: Question, obstacle: Obstacle) -> Obstructed:
    """The error for a question that no strategy answered."""
    graph, nodes = query.study, obstacle.nodes
    index = graph.index
    hidden = index.ancestors(index.set_of(nodes), within=graph.latent_set) & graph.latent_set
    shared = [n for n in sorted(index.names(hidden)) if len(graph.children(n)) > 1]
    obstruction = graph.subgraph(nodes | index.names(hidden))
    # One source of data is all that the completeness of ID speaks of.
    proven = obstacle.reason == "hedge" and not query.external and query.population == "whole"
    instruments: tuple[Instrument, ...] = ()
    measure = _to_measure(query, shared or sorted(index.names(hidden)))
    remedies = [f"measure {listing(measure)}"] if measure else []
    if obstacle.reason == "hedge":
        proven &= not (query.given and (graph.selected or query.differs))
        reason = (
            f"Hidden common causes tie {listing(sorted(obstacle.district))} to "
            f"{listing(sorted(nodes - obstacle.district))} in the subgraph {_written(obstruction)}"
            + (", so models with different effects give the same data." if proven else ".")
        )
        instruments = _instruments(query, question)
        remedies += _against_confounding(query, obstruction, instruments, bool(measure))
    elif obstacle.reason == "selection":
        obstruction = graph.subgraph(nodes | index.names(hidden) | _ways_to_selection(query))
        proven = not (query.external or query.given or query.population == "selected") and any(
            graph.children(outcome) & graph.selected for outcome in query.outcomes
        )
        reason = (
            f"The data are selected on {listing(sorted(graph.selected))}, and selection depends on "
            f"{listing(sorted(obstacle.district))} or its hidden causes: {_written(obstruction)}."
        )
        remedies += _against_selection(query, question)
    elif obstacle.reason == "selected":
        reason = "Among the selected only adjustment is tried, and no set is valid."
        remedies.append('ask about the whole population, with population="whole"')
    else:
        reason = (
            f"The mechanism of {listing(sorted(nodes))} differs between the populations, and the "
            "external data do not identify it."
        )
        remedies += _with_external(query, "the target population")
        remedies.append("run the experiment in the target population")
    return Obstructed(
        Refusal(query, proven, reason, obstruction, measure, instruments, tuple(remedies))
    )


def _written(graph: Graph) -> str:
    edges = [" ".join(link) for link in graph.edges]
    more = f"; and {len(edges) - 10:,} more edges" if len(edges) > 10 else ""
    return f"{{{'; '.join(edges[:10])}{more}}}"


def _answerable(query: Query) -> bool:
    if by_adjustment(query, Question(query.study, query.treatments, query.outcomes)):
        return True
    return query.population == "whole" and isinstance(plan(query), Plan)


def _to_measure(query: Query, latent: list[str]) -> tuple[str, ...]:
    graph = query.graph

    def helps(names: Sequence[str]) -> bool:
        return _answerable(replace(query, graph=graph.without_role("latent", names)))

    if not latent or not helps(latent):
        return ()
    for name in latent[:_TRIES]:
        if len(latent) > 1 and helps(fewer := [other for other in latent if other != name]):
            latent = fewer
    return tuple(latent)


def _instruments(query: Query, question: Question) -> tuple[Instrument, ...]:
    if len(query.treatments) > 1 or len(query.outcomes) > 1:
        return ()
    index, x = question.index, question.treatment
    beside = sorted(index.names(index.adjacent(x, PARENTS | SIBLINGS)))
    near = index.adjacent(index.ancestors(x), PARENTS | SIBLINGS)
    candidates = list(dict.fromkeys([*beside, *sorted(index.names(near))]))[:_INSTRUMENT_TRIES]
    return tuple(
        islice(query.study.instruments(*query.treatments, *query.outcomes, among=candidates), 3)
    )


def _against_confounding(
    query: Query, obstruction: Graph, instruments: tuple[Instrument, ...], measurable: bool
) -> list[str]:
    remedies = []
    hidden = [link for link in obstruction.edges if link.arrow == "<->"]
    at_treatment = [link for link in hidden if not set(query.treatments).isdisjoint(link)]
    if not measurable:
        for links in filter(None, [at_treatment, hidden]):
            rest = query.graph.with_edges(set(query.graph.edges).difference(links))
            if _answerable(replace(query, graph=rest)):
                behind = listing(" ".join(link) for link in links)
                remedies.append(f"measure the common causes behind {behind}")
                break
    if instruments:
        remedies.append(
            f"use the instrument {' or '.join(map(str, instruments))}, which needs further "
            "assumptions and gives the effect among those whom it moves"
        )
    remedies.append("settle for bounds on the effect (effect_bounds)")
    if not query.experiment:
        remedies.append(f"randomise {listing(query.treatments)}")
    return remedies


def _ways_to_selection(query: Query) -> frozenset[str]:
    graph = query.study
    return graph.descendants(query.treatments) & graph.ancestors(graph.selected)


def _against_selection(query: Query, question: Question) -> list[str]:
    remedies = _with_external(query, "the whole population")
    among = replace(query, population="selected")
    if query.population == "whole" and not query.differs and by_adjustment(among, question):
        remedies.append('ask for the effect among the selected, with population="selected"')
    return [*remedies, "collect data on units that were not selected"]


def _with_external(query: Query, where: str) -> list[str]:
    """The external columns that would do, if any would."""
    wider = replace(query, external=query.graph.observed, population="whole")
    found = by_adjustment(wider, Question(query.study, query.treatments, query.outcomes))
    if found and found.standardise:
        names = listing(sorted(found.standardise.union(query.given)))
    elif query.differs and isinstance(plan(wider), Plan):
        names = "the graph's observed nodes"
    else:
        return []
    return [f"bring the distribution of {names} in {where}, named with external="]
