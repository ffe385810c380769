"""What to adjust for: valid, minimal and optimal sets, and a verdict on a proposed one.

Validity is the complete adjustment criterion of Shpitser, VanderWeele and Robins (2010): no
descendant of a node on a causal path, and every other path blocked. Selected nodes are always
conditioned on, so a valid set gives the effect among the selected; that is the whole population's
effect if selection is separated from the outcome once the causal paths are cut (Correa, Tian and
Bareinboim 2018).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from paribus.errors import GraphError, check_choice, listing
from paribus.graphs.edges import Names, as_names
from paribus.graphs.paths import Path, list_paths
from paribus.graphs.search import NodeSet
from paribus.graphs.separation import Separation

if TYPE_CHECKING:
    from paribus.graphs.graph import Graph

_PATHS_READ = 30


@dataclass(frozen=True)
class Adjustment:
    """A valid adjustment set, with what can be said for it."""

    nodes: frozenset[str]
    optimal: bool
    """Whether the graph proves that no valid set gives a lower asymptotic variance."""
    population: str
    """`"whole"`, or `"selected"` where the effect is that among the selected units only."""
    note: str
    """What a reader must be told about selection; empty if the graph has none."""


@dataclass(frozen=True)
class Verdict:
    """Whether a proposed set is valid, and if not, why."""

    nodes: frozenset[str]
    problems: tuple[str, ...]
    open_paths: tuple[Path, ...]
    population: str
    note: str

    @property
    def valid(self) -> bool:
        """Whether adjusting for the set gives the effect in `population`."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.valid

    def __str__(self) -> str:
        what = f"Adjusting for {listing(sorted(self.nodes)) if self.nodes else 'nothing'}"
        if self.valid:
            return f"{what} is valid. {self.note}".strip()
        return f"{what} is not valid. {' '.join(self.problems)}"


class Question:
    """The effect of some nodes on others, as the sets that the criterion speaks of."""

    def __init__(
        self,
        graph: Graph,
        treatment: Names | None,
        outcome: Names | None,
        effect: str = "total",
        *,
        adjusting: bool = False,
    ) -> None:
        """`adjusting` says that only adjustment will be asked about, as ancestral graphs need."""
        check_choice("effect", effect, ("total", "direct"))
        self.treatments, self.outcomes = graph.roles(treatment, outcome)
        self.ancestral = graph.kind in ("mag", "pag")
        adjusting &= effect == "total"
        self.graph = graph = graph.causal(self.treatments, self.outcomes, adjusting=adjusting)
        self.index = index = graph.index
        self.treatment = x = index.set_of(self.treatments)
        self.outcome = y = index.set_of(self.outcomes)
        self.selected = graph.selected_set
        self.ancestors = index.ancestors(x | y)
        # No path leads from one treatment back to itself, but it may lead to another.
        self._plain = len(self.treatments) == 1 and effect == "total"
        above = self.ancestors if len(self.treatments) == 1 else index.ancestors(y, blocked=x)
        self.on_causal_paths = index.descendants(x, within=above) ^ x
        self.cut = (x, self.on_causal_paths if effect == "total" else y)
        self.back_doors = Separation(index, y, x, self.cut, self.ancestors)

    @cached_property
    def forbidden(self) -> NodeSet:
        """The nodes that no valid set holds."""
        index, x = self.index, self.treatment
        return index.descendants(self.cut[1], within=index.everything ^ x) | x | self.outcome

    @cached_property
    def allowed(self) -> NodeSet:
        """The nodes that a valid set may hold."""
        return self.index.everything & ~(self.forbidden | self.graph.latent_set | self.selected)

    def selection_ignorable(self, given: NodeSet = 0) -> bool:
        """Whether, within levels of `given`, the selected respond to treatment as everyone does."""
        return not self.selected or Separation(
            self.index, self.outcome, self.selected, self.cut
        ).holds(given)

    def population(self) -> tuple[str, str]:
        """Whose effect a valid set gives, and the sentence that says so."""
        if not self.selected:
            return "whole", ""
        selected = listing(sorted(self.graph.selected))
        if self.selection_ignorable():
            return "whole", f"Under the graph, selection on {selected} does not change the effect."
        return "selected", (
            f"This is the effect among the units selected on {selected}. Selection is related to "
            "the outcome, so the effect in the whole population may differ."
        )

    def open_paths(self, given: NodeSet) -> Iterator[Path]:
        """The open paths from treatment to outcome that do not start along the effect."""
        x, y = self.treatment, self.outcome
        return list_paths(self.graph, x, y, given | self.selected, only_open=True, cut=self.cut)

    def sets(self, include: Names | None, exclude: Names, *, minimal: bool) -> Iterator[NodeSet]:
        """The valid sets, without the selected nodes."""
        required = self.index.set_of(include) | self.selected
        unusable = self.index.set_of(exclude) | self.graph.latent_set
        if minimal and self._plain and not required:
            # Only ancestors can be in a minimal set, and of those only mediators are forbidden.
            return self.back_doors.minimal(self.ancestors & ~(self.on_causal_paths | unusable))
        allowed = self.allowed & ~unusable
        if required & self.forbidden or required & ~self.selected & ~allowed:
            return iter(())
        search = self.back_doors.minimal if minimal else self.back_doors.every
        return (found & ~self.selected for found in search(allowed, required))


def minimal_sets(graph: Graph, x: str, y: str, hidden: NodeSet) -> Iterator[frozenset[str]]:
    """`Question.sets` for a total effect in a large graph, where one set is often all it takes."""
    index = graph.index
    if (first := index.first_minimal_set(x, y, hidden)) is not None:
        yield first
        every = Question(graph, x, y).sets(None, index.names(hidden), minimal=True)
        yield from map(index.names, islice(every, 1, None))


def optimal_adjustment(
    question: Question, exclude: Names = (), include: NodeSet = 0
) -> Adjustment | None:
    """The valid set with the lowest variance, or where the graph ranks none first, a good one.

    The separator nearest to the outcome is the parents of the causal paths (Henckel, Perković and
    Maathuis 2022), or with hidden nodes the best set of ancestors (Smucler, Sapienza and Rotnitzky
    2022). Other nodes are added if they tell of the outcome and not of the treatment, which can
    only lower the variance (Rotnitzky and Smucler 2020).
    """
    index, x, y, cut = question.index, question.treatment, question.outcome, question.cut
    allowed = question.allowed & ~index.set_of(exclude)
    selected = question.selected
    required = selected | include
    near = None if required & question.forbidden else question.back_doors.nearest(allowed, required)
    if near is None:
        return None

    def connected(start: NodeSet, given: NodeSet) -> NodeSet:
        return index.reach(start, blocked=given, colliders=given, cut=cut)

    widest = near | allowed & ~connected(x, near)
    chosen = near | widest & connected(y, widest | x)
    optimal = not question.ancestral and not connected(y, chosen | x) & allowed & ~chosen
    return Adjustment(index.names(chosen & ~selected), optimal, *question.population())


def why_no_adjustment(question: Question, exclude: Names = ()) -> str:
    """A paragraph that shows the path that no set can close."""
    index, selected = question.index, question.selected
    allowed = question.allowed & ~index.set_of(exclude)
    start = (
        f"No adjustment set gives the effect of {listing(question.treatments)} on "
        f"{listing(question.outcomes)}"
    )
    if spoiled := selected & question.forbidden:
        return (
            f"{start}: the data are selected on {listing(sorted(index.names(spoiled)))}, which "
            "the outcome or a mediator affects, and no adjustment undoes that."
        )
    best = allowed & index.ancestors(question.treatment | question.outcome | selected)
    path = next(question.open_paths(best))
    hidden = [n for n in path.nodes[1:-1] if not index.set_of([n]) & (allowed | question.forbidden)]
    hidden = [name for name in hidden if name not in question.graph.selected]
    reason = f", and {listing(hidden)} cannot be adjusted for" if hidden else ""
    return f"{start}: the path {path} stays open{reason}."


def check_adjustment(question: Question, adjust: Names) -> Verdict:
    """Judge a set, naming each mediator, collider or hidden node in it and the paths left open."""
    index, names = question.index, as_names(adjust)
    given = index.set_of(names)
    if ends := index.names(given & (question.treatment | question.outcome)):
        raise GraphError(
            f"{listing(sorted(ends))} cannot be adjusted for, being the treatment or the outcome."
        )
    problems = [
        f"{name!r} is latent, so it cannot be adjusted for."
        for name in names
        if name in question.graph.latent and name not in question.graph.selected
    ]
    conditioned = given | question.selected
    problems += [
        _why_forbidden(question, name)
        for name in sorted(index.names(conditioned & question.forbidden))
    ]
    paths = _telling(question.open_paths(given))
    problems += [f"The path {path} carries bias. {path.explanation}" for path in paths]
    return Verdict(frozenset(names), tuple(problems), paths, *question.population())


def _telling(paths: Iterator[Path]) -> tuple[Path, ...]:
    """The shortest path, and the shortest through each collider that has been opened."""
    chosen: dict[str | None, Path] = {}
    for path in islice(paths, _PATHS_READ):
        openers = [j.conditioned for j in path.junctions if j.shape == "collider"]
        chosen.setdefault(openers[0] if openers else None, path)
    return tuple(chosen.values())


def _why_forbidden(question: Question, name: str) -> str:
    index = question.index
    node = index.set_of([name])
    doing = "selecting on it" if node & question.selected else "adjusting for it"
    if node & question.on_causal_paths:
        return f"{name!r} is a mediator: {doing} removes part of the effect."
    above = index.ancestors(node)
    if above & question.outcome:
        if index.descendants(question.treatment, blocked=question.outcome) & node:
            return (
                f"{name!r} is a collider, affected by both treatment and outcome: {doing} makes "
                "an association that is not the effect."
            )
        return f"{name!r} is affected by the outcome: {doing} distorts the effect."
    mediator = min(index.names(above & question.on_causal_paths))
    return f"{name!r} is affected by the mediator {mediator!r}: {doing} distorts the effect."
