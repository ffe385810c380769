"""The result of causal discovery."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from paribus.discovery.experiments import Experiment, best_experiments
from paribus.discovery.reference import Distance, distance
from paribus.discovery.stability import Stability
from paribus.graphs import Edge, Graph
from paribus.results import (
    Block,
    Bullets,
    Check,
    Code,
    Diagram,
    Result,
    Section,
    Table,
    Text,
    percent,
)
from paribus.results.phrases import counted

MEANINGS = {
    "->": "a is a direct cause of b",
    "--": "one is a direct cause of the other, and the data leave open which",
}
ANCESTRAL_MEANINGS = {
    "->": "a is a cause of b",
    "<->": "neither causes the other, and they share a hidden cause",
    "@->": "b is no cause of a; a causes b, or they share a hidden cause, or both",
    "@-@": "either may cause the other, or they may share a hidden cause",
}
_MOST_ROWS, _MOST_LABELLED, _MOST_EXPERIMENTS = 60, 8, 3
_STABLE, _SURE = 0.6, 0.95


def _listed(edges: Sequence[Edge]) -> str:
    shown = [" ".join(link) for link in edges[:8]]
    return "; ".join(shown + [f"{len(edges) - 8:,} more"] * (len(edges) > 8))


@dataclass(frozen=True, repr=False, eq=False)
class Discovery(Result):
    """The class of graphs that fits the data.

    `graph` directs an edge only where every graph of the class agrees, and `marks` says what each
    kind of edge means. `reason` says why the method was taken. `stability` has an entry for each
    edge, and for each near miss, if there were `resamples`. `reference` is the distance to the
    reference graph, if one was given. For NOTEARS, `coefficients` holds the one weighted graph
    that it fitted, and `survives_rescaling` whether other units give the same class.
    """

    graph: Graph
    method: str
    reason: str
    description: str
    discrete: tuple[str, ...]
    n_units: int
    n_clusters: int | None
    checks: tuple[Check, ...]
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]
    beyond_observation: bool
    """Whether knowledge, experiments or LiNGAM may have directed more than the class does."""
    resamples: int = 0
    stability: tuple[Stability, ...] = ()
    reference: Distance | None = None
    coefficients: dict[tuple[str, str], float] | None = None
    survives_rescaling: bool | None = None

    @property
    def marks(self) -> dict[str, str]:
        """What each kind of edge means, between nodes `a` and `b`."""
        return dict(ANCESTRAL_MEANINGS if self.graph.kind == "pag" else MEANINGS)

    @cached_property
    def experiments(self) -> tuple[Experiment, ...]:
        """Single interventions, that which is sure to direct the most edges first."""
        return best_experiments(self.graph)

    def distance(self, reference: Any) -> Distance:
        """How far the graph is from what could have been learned of a reference graph."""
        return distance(self.graph, reference, directed=self.beyond_observation)

    @property
    def title(self) -> str:
        return "Which graphs fit the data?"

    def sections(self) -> Sequence[Section]:
        size = f"{self.n_units:,} units"
        size += "" if self.n_clusters is None else f" in {self.n_clusters:,} clusters"
        data = [f"The data hold {size}.", *(self.notes or ["Nothing was dropped or recoded."])]
        sections = [
            Section("Answer", self._answer()),
            Section("The best next experiment", self._next_experiment()),
            Section("Distance to the reference", self._distances()),
            Section("Checks", self.checks),
            Section("What this rests on", [Bullets(self.assumptions)]),
            Section("What was done to the data", [Bullets(data)]),
            Section("Method", [Text(f"{self.reason} {self.description}")]),
            Section("The graph as text", [Code(str(self.graph))], detail=True),
        ]
        return [section for section in sections if section.blocks]

    def _summary(self) -> str:
        graph = self.graph
        n_open = sum(link.arrow not in ("->", "<->") for link in graph.edges)
        among = f"among {len(graph.nodes):,} variables"
        if not graph.edges:
            return f"No edge was found {among}."
        said = f"Found {counted(len(graph.edges), 'edge')} {among}"
        if self.survives_rescaling is False:
            said += ", but other units would give another graph"
        if not n_open:
            return f"{said}. Under the assumptions below, no direction is left open."
        return f"{said}. The data leave the direction of {n_open:,} of them open."

    def _answer(self) -> list[Block]:
        used = {link.arrow for link in self.graph.edges}
        key = [f"a {arrow} b: {meaning}." for arrow, meaning in self.marks.items() if arrow in used]
        blocks: list[Block] = [Text(self._summary(), lead=True), self._diagram()]
        if self.graph.edges or self.stability:
            blocks += [self._edges(), *[Bullets(key)] * bool(key)]
        if not self.resamples:
            blocks.append(Text("Ask for resamples to see which edges would survive other data."))
        return blocks

    def _edges(self) -> Table:
        columns, rows = ["Edge"], [[" ".join(link)] for link in self.graph.edges]
        caption = ""
        if self.resamples:
            columns += ["Found", "With these marks"]
            rows = [
                [
                    f"{s.source} {s.arrow} {s.target}{'' if s.in_graph else ' (not in the graph)'}",
                    percent(s.present, 0),
                    percent(s.as_drawn, 0),
                ]
                for s in sorted(self.stability, key=lambda s: (not s.in_graph, -s.present))
            ]
            caption = f"Shares of {self.resamples:,} searches, each on a random half of the data."
        if len(rows) > _MOST_ROWS:
            caption = f"{caption} {_MOST_ROWS} of {len(rows):,} edges are listed.".strip()
        return Table(columns, rows[:_MOST_ROWS], caption)

    def _diagram(self) -> Diagram:
        drawn = self.graph.diagram()
        shares = {(s.source, s.target): s.present for s in self.stability}
        edges, labelled = [], len(drawn.edges) <= _MOST_LABELLED
        for link in drawn.edges:
            marks = {link.source_mark, link.target_mark}
            styles = {"open"} if "circle" in marks or marks == {"tail"} else set()
            share = shares.get((link.source, link.target))
            styles |= {"unstable"} if share is not None and share < _STABLE else set()
            label = percent(share, 0) if share is not None and (labelled or share < _SURE) else ""
            edges.append(replace(link, styles=frozenset(styles), label=label))
        caption = "The class of graphs that fits the data."
        if self.resamples:
            caption += " Labels give the share of subsamples with the edge"
            caption += "." if labelled else f", where that is under {percent(_SURE, 0)}."
            caption += f" Unstable edges are in under {percent(_STABLE, 0)}."
        return Diagram(drawn.nodes, edges, f"{caption} {drawn.caption}".strip())

    def _next_experiment(self) -> list[Block]:
        if not self.experiments:
            return []
        best = self.experiments[0]
        if self.graph.kind == "pag":
            settled = counted(best.at_least, "circle")
            return [Text(f"Intervening on {best.target!r} would settle the {settled} at it.")]
        said = (
            f"Intervening on {best.target!r} would direct at least {best.at_least:,} of the "
            "open edges, whatever it shows."
        )
        rows = [
            [each.target, f"{each.at_least:,}", f"{each.at_most:,}"]
            for each in self.experiments[:_MOST_EXPERIMENTS]
        ]
        return [Text(said), Table(["Intervene on", "Directs at least", "At most"], rows)]

    def _distances(self) -> list[Block]:
        if (found := self.reference) is None:
            return []
        wrong = {"Missing": found.missing, "Extra": found.extra, "Other marks": found.misdirected}
        lines = [
            f"{kind} ({len(edges):,}): {_listed(edges)}." for kind, edges in wrong.items() if edges
        ]
        rows = [
            ["Edges", percent(found.precision, 0), percent(found.recall, 0)],
            [
                "Arrowheads",
                percent(found.arrowhead_precision, 0),
                percent(found.arrowhead_recall, 0),
            ],
        ]
        return [
            Text(f"The structural Hamming distance to the reference's class is {found.shd:,}."),
            *[Bullets(lines)] * bool(lines),
            Table(["Part", "Precision", "Recall"], rows),
        ]

    def facts(self) -> dict[str, Any]:
        names = (
            *("graph", "marks", "method", "reason", "description", "discrete", "n_units"),
            *("n_clusters", "resamples", "stability", "experiments", "reference"),
            *("survives_rescaling", "checks", "assumptions", "notes"),
        )
        fitted = self.coefficients and [
            {"source": a, "target": b, "coefficient": value}
            for (a, b), value in self.coefficients.items()
        ]
        return {name: getattr(self, name) for name in names} | {
            "answer": self._summary(),
            "text": str(self.graph),
            "coefficients": fitted or None,
        }
