"""Why an effect is not identified."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from paribus.errors import NotIdentifiable, listing
from paribus.graphs import Graph, Instrument
from paribus.identification import remedies
from paribus.identification.query import Query
from paribus.identification.strategies import Obstacle
from paribus.results import Bullets, Result, Section, Text
from paribus.results.phrases import capital

_MOST_EDGES = 10


@dataclass(frozen=True, repr=False, eq=False)
class Refusal(Result):
    """A question with no estimand: the obstacle, and what would remove it."""

    query: Query
    obstacle: Obstacle

    @property
    def proven(self) -> bool:
        """Whether no formula can exist, as against none having been found."""
        query, graph = self.query, self.query.graph
        # The completeness of ID speaks of one source of data.
        if query.external or query.population == "selected":
            return False
        if self.obstacle.reason == "hedge":
            return not (query.given and (graph.selected or query.differs))
        direct = any(graph.children(outcome) & graph.selected for outcome in query.outcomes)
        return self.obstacle.reason == "selection" and direct and not query.given

    @cached_property
    def obstruction(self) -> Graph:
        """The subgraph that stands in the way."""
        graph, nodes = self.query.study, self.obstacle.nodes
        index = graph.index
        nodes |= index.names(index.ancestors(index.set_of(nodes), within=graph.latent_set))
        if self.obstacle.reason == "selection":
            nodes |= graph.descendants(self.query.treatments) & graph.ancestors(graph.selected)
        return graph.subgraph(nodes)

    @cached_property
    def measure(self) -> tuple[str, ...]:
        """Latent nodes that, if all were measured, would identify the effect."""
        hidden = sorted(self.obstruction.latent - self.obstruction.selected)
        shared = [name for name in hidden if len(self.query.graph.children(name)) > 1]
        return remedies.to_measure(self.query, shared or hidden)

    @cached_property
    def instruments(self) -> tuple[Instrument, ...]:
        """Up to three instruments, where confounding is the obstacle."""
        return remedies.nearby_instruments(self.query) if self.obstacle.reason == "hedge" else ()

    @cached_property
    def remedies(self) -> tuple[str, ...]:
        """What would help, each as a phrase."""
        query, reason = self.query, self.obstacle.reason
        found = [f"measure {listing(self.measure)}"] if self.measure else []
        if reason == "hedge":
            found += remedies.against_confounding(
                query, self.obstruction, self.instruments, bool(found)
            )
        elif reason == "selection":
            found += remedies.against_selection(query)
        elif reason == "selected":
            found.append('ask about the whole population, with population="whole"')
        else:
            found += remedies.with_external(query, "the target population")
            found.append("run the experiment in the target population")
        return tuple(found)

    @property
    def reason(self) -> str:
        """The obstacle, in a sentence."""
        obstacle, edges = self.obstacle, [" ".join(link) for link in self.obstruction.edges]
        if len(edges) > _MOST_EDGES:
            edges[_MOST_EDGES:] = [f"and {len(edges) - _MOST_EDGES:,} more edges"]
        district, written = listing(sorted(obstacle.district)), f"{{{'; '.join(edges)}}}"
        if obstacle.reason == "hedge":
            others = listing(sorted(obstacle.nodes - obstacle.district))
            so = ", so models with different effects give the same data" * self.proven
            return f"Hidden common causes tie {district} to {others} in the subgraph {written}{so}."
        if obstacle.reason == "selection":
            return (
                f"The data are selected on {listing(sorted(self.query.graph.selected))}, which "
                f"distorts the distribution of {district} through {written}."
            )
        if obstacle.reason == "selected":
            return "Among the selected only adjustment is tried, and no set is valid."
        return (
            f"The mechanism of {listing(sorted(obstacle.nodes))} differs between the populations, "
            "and no external data identify it."
        )

    @property
    def headline(self) -> str:
        if self.proven:
            return f"T{self.query.words[1:]} is not identified."
        return f"No strategy was found for {self.query.words}."

    @property
    def verdict(self) -> str:
        return f"{self.headline} {self.reason}"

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
            Section("What would help", [Bullets([f"{capital(r)}." for r in self.remedies])]),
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
