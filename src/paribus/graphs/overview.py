"""What a graph says on its own, as a result that prints, plots and reports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any, TypeVar

from paribus.errors import GraphError, NotIdentifiable, listing
from paribus.graphs.adjustment import Question
from paribus.results import Block, Bullets, Diagram, Figure, Result, Section, Text

if TYPE_CHECKING:
    from paribus.graphs.graph import Graph

Item = TypeVar("Item")
# Lists can be astronomically long, so a summary shows their beginnings.
MOST_ITEMS = 10
_MOST_PAIRS = 2_000


def _first(items: Iterable[Item]) -> list[Item]:
    return list(islice(items, MOST_ITEMS + 1))


def _bullets(intro: str, lines: Sequence[str]) -> list[Block]:
    more = ["There are more."] * (len(lines) > MOST_ITEMS)
    return [Text(intro), Bullets([*lines[:MOST_ITEMS], *more])] if lines else []


def _set(names: Iterable[str]) -> str:
    return listing(sorted(names), limit=30) if names else "nothing"


@dataclass(frozen=True, repr=False, eq=False)
class Overview(Result):
    """A graph's implications, and its paths and adjustment sets for a question if there is one.

    `adjust` is a set to be judged. `between` asks whether two nodes are separated given `given`.
    `parts` are other results about the same graph, which come first.
    """

    graph: Graph
    treatments: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    adjust: tuple[str, ...] | None = None
    between: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    population: str = "whole"
    parts: Mapping[str, Result] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"A graph of {len(self.graph.nodes):,} nodes and {len(self.graph.edges):,} edges"

    @cached_property
    def _lists(self) -> dict[str, list[Any]]:
        graph, question = self.graph, (self.treatments, self.outcomes)
        pairs = islice(combinations(sorted(graph.observed), 2), _MOST_PAIRS)
        found: dict[str, list[Any]] = {
            "independencies": _first(graph.implied_independencies(one_per_pair=True, pairs=pairs))
        }
        if self.between and graph.kind in ("dag", "mag"):
            first, second = self.between
            paths = _first(graph.paths(first, second, self.given, only_open=True))
            found["paths"] = paths + [
                path for path in _first(graph.paths(first, second, self.given)) if not path.open
            ]
        if not self.treatments:
            return found
        try:
            found["back_doors"] = _first(graph.back_door_paths(*question))
        except (GraphError, NotIdentifiable):  # Open marks: the refusal among the parts says so.
            return found
        for effect in ("total", "direct"):
            sets = graph.adjustment_sets(*question, effect=effect, population=self.population)
            found[f"{effect}_adjustment_sets"] = _first(sets)
        if len(self.treatments) == len(self.outcomes) == 1:
            found["instruments"] = _first(graph.instruments(*question))
        if not graph.selected and Question(graph, *question).on_causal_paths:
            found["front_door_sets"] = list(islice(graph.front_door_sets(*question), 1))
        return found

    def sections(self) -> Sequence[Section]:
        graph, found = self.graph, self._lists
        sections = [
            replace(section, title=part.title) if section.title == "Answer" else section
            for part in self.parts.values()
            for section in part.sections()
        ]
        if self.adjust is not None:
            verdict = graph.check_adjustment(self.treatments, self.outcomes, self.adjust)
            sections.insert(0, Section("Your adjustment set", [Text(str(verdict), lead=True)]))
        if self.between:
            state = "independent" if self._separated() else "not separated, so may be dependent"
            given = f"Given {_set(self.given)}, " if self.given else ""
            lines = [f"{path}. {path.explanation}" for path in found.get("paths", [])]
            answer = Text(f"{given}{listing(self.between)} are {state}.", lead=True)
            sections.insert(0, Section("Separation", [answer, *_bullets("Paths:", lines)]))
        if "back_doors" in found:
            sections.append(Section("Paths and sets", self._reasoning()))
        lines = list(map(str, found["independencies"]))
        none = Text(
            "The graph implies no independence among observed nodes, so there is none to test."
        )
        complete = len(graph.observed) * (len(graph.observed) - 1) // 2 <= _MOST_PAIRS
        implied = _bullets("If the graph is right, then in the data:", lines)
        if implied or complete:
            sections.append(Section("Implied independencies", implied or [none]))
        if not any(isinstance(block, Diagram) for section in sections for block in section.blocks):
            picture = graph.diagram(self.treatments or None, self.outcomes or None)
            sections.insert(0, Section("The graph", [Text(self._contents()), picture]))
        return sections

    def figures(self) -> Sequence[Figure]:
        if self.parts:
            return super().figures()
        return [self.graph.diagram(self.treatments or None, self.outcomes or None)]

    def _contents(self) -> str:
        graph = self.graph
        roles = {"Nodes": graph.nodes, "Latent": graph.latent, "Selected": graph.selected}
        return " ".join(f"{role}: {_set(names)}." for role, names in roles.items() if names)

    def _separated(self) -> bool:
        return self.graph.d_separated(self.between[0], self.between[1], self.given)

    def _reasoning(self) -> list[Block]:
        found = self._lists
        lines = [f"{path}. {path.explanation}" for path in found["back_doors"]]
        blocks = _bullets("Paths that carry bias unless they are blocked:", lines)
        marked = self.graph.nodes_with("adjusted")
        forced = f", with {_set(marked)} marked as adjusted" if marked else ""
        total, direct = found["total_adjustment_sets"], found["direct_adjustment_sets"]
        blocks += _bullets(
            f"Minimal sets to adjust for, for the total effect{forced}:", list(map(_set, total))
        ) or [Text(f"No adjustment set gives the total effect{forced}.")]
        if direct != total:
            blocks += _bullets("For the direct effect, in a linear model:", list(map(_set, direct)))
        blocks += _bullets("Instruments:", list(map(str, found.get("instruments", []))))
        return blocks + _bullets("A front door:", list(map(_set, found.get("front_door_sets", []))))

    def facts(self) -> dict[str, Any]:
        graph = self.graph
        facts: dict[str, Any] = {
            "nodes": graph.nodes,
            "edges": graph.edges,
            "latent": graph.latent,
            "selected": graph.selected,
            **self.parts,
        }
        for name, items in self._lists.items():
            paths = name in ("paths", "back_doors")
            shown = items[:MOST_ITEMS]
            facts[name] = [{"path": str(p), "open": p.open} for p in shown] if paths else shown
        facts["cut_short"] = [
            name for name, items in self._lists.items() if len(items) > MOST_ITEMS
        ]
        if self.between:
            facts["separated"] = self._separated()
        if self.adjust is not None:
            verdict = graph.check_adjustment(self.treatments, self.outcomes, self.adjust)
            facts["adjustment"] = {
                "nodes": verdict.nodes,
                "valid": verdict.valid,
                "population": verdict.population,
                "problems": verdict.problems,
            }
        return facts
