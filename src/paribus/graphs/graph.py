"""The causal graph, and the questions that it answers without data."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from paribus.errors import GraphError, NotIdentifiable, check_choice, listing
from paribus.graphs import (
    adjustment,
    ancestral,
    designs,
    equivalence,
    exchange,
    independencies,
    picture,
    transform,
)
from paribus.graphs.adjustment import Adjustment, Question, Verdict
from paribus.graphs.edges import Names, as_names
from paribus.graphs.parser import parse
from paribus.graphs.paths import Path, list_paths
from paribus.graphs.search import CHILDREN, NEIGHBOURS, Index, NodeSet
from paribus.graphs.separation import Separation
from paribus.graphs.structure import Structure
from paribus.runtime.encoding import encoding_of

if TYPE_CHECKING:
    from paribus.graphs.overview import Overview


class Graph(Structure):
    """An immutable causal graph, written in DAGitty's syntax.

    >>> graph = Graph("size -> treatment; size -> success; treatment -> success")
    >>> list(graph.adjustment_sets("treatment", "success"))
    [frozenset({'size'})]

    Wherever nodes are asked for, one name or several will do. Where treatment and outcome are left
    out, the nodes marked `[exposure]` and `[outcome]` stand in.
    """

    def __init__(self, text: str = "") -> None:
        if not isinstance(text, str):
            raise GraphError(
                f"Graph() takes text such as 'a -> b', not a {type(text).__name__}. See "
                "Graph.read, Graph.from_edges and Graph.from_networkx."
            )
        if text.endswith((".dag", ".dagitty", ".dot", ".txt")) and "->" not in text:
            raise GraphError(f"{text!r} looks like a file. Read it with Graph.read.")
        found = parse(text)
        self._build(found.nodes, found.edges, found.kind)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """The graph in a file of DAGitty or DOT text."""
        try:
            file = pathlib.Path(path)
            graph = cls(file.read_text(encoding=encoding_of(file)).removeprefix("\ufeff"))
        except OSError as error:
            raise GraphError(f"Cannot read the graph {str(path)!r}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise GraphError(f"The graph {str(path)!r} is not UTF-8 text. Save it so.") from None
        except GraphError as error:
            raise GraphError(f"{path}: {str(error).removeprefix('Graph text, ')}") from None
        if not graph.nodes:
            raise GraphError(f"The graph {str(path)!r} is empty. Write edges such as `a -> b`.")
        return graph

    @classmethod
    def from_networkx(cls, graph: Any) -> Self:
        """The graph of a networkx object. Attributes such as `latent=True` are kept."""
        nodes, edges = exchange.networkx_parts(graph)
        return cls.from_edges(edges, nodes=nodes, kind=graph.graph.get("kind"))

    to_dagitty = __str__ = exchange.to_dagitty
    to_dot = exchange.to_dot
    to_networkx = exchange.to_networkx
    without_arrows = transform.without_arrows
    latent_projection = transform.latent_projection
    causal = transform.causal_graph
    equivalence_class = equivalence.equivalence_class
    apply_meek_rules = equivalence.apply_meek_rules
    members = equivalence.all_members
    implied_independencies = independencies.implied_independencies
    diagram = picture.diagram

    def ancestors(self, names: Names) -> frozenset[str]:
        """The direct and indirect causes of some nodes, apart from those nodes."""
        index = self._directed_index
        nodes = index.set_of(names)
        return index.names(index.ancestors(nodes) & ~nodes)

    def descendants(self, names: Names) -> frozenset[str]:
        """The direct and indirect effects of some nodes, apart from those nodes."""
        index = self._directed_index
        nodes = index.set_of(names)
        return index.names(index.descendants(nodes) & ~nodes)

    def possible_descendants(self, names: Names) -> frozenset[str]:
        """The nodes that some nodes may affect, however the open marks are filled in."""
        if self.kind == "dag":
            return self.descendants(names)
        index = ancestral.possible_index(self)
        nodes = index.set_of(names)
        return index.names(index.reach(nodes, CHILDREN | NEIGHBOURS) & ~nodes)

    def d_separated(
        self, first: Names, second: Names, given: Names = (), *, selection: bool = True
    ) -> bool:
        """Whether the graph implies that `first` and `second` are independent given `given`.

        The data hold selected units only, so `[selected]` nodes count as given; `selection=False`
        asks about the whole population.
        """
        left, right, known = self._query(first, second, given, selection)
        if self.kind == "dag":
            return not self.index.connected(left, right, known)
        return Separation(self.index, left, right).holds(known)

    def paths(
        self, first: Names, second: Names, given: Names = (), *, only_open: bool = False
    ) -> Iterator[Path]:
        """The paths between nodes, lazily and shortest first. Each says why it is open or not."""
        if self.kind not in ("dag", "mag"):
            raise GraphError("Paths can be listed once every edge of the graph has a direction.")
        return list_paths(self, *self._query(first, second, given, True), only_open=only_open)

    def back_door_paths(
        self, treatment: Names | None = None, outcome: Names | None = None, given: Names = ()
    ) -> Iterator[Path]:
        """The open paths that carry bias, lazily and shortest first.

        These are the back doors, and paths through colliders that `given` or selection opens.
        """
        question = Question(self, treatment, outcome)
        _, _, known = question.graph._query(question.treatments, question.outcomes, given, True)
        return question.open_paths(known)

    def adjustment_sets(
        self,
        treatment: Names | None = None,
        outcome: Names | None = None,
        *,
        effect: str = "total",
        minimal: bool = True,
        include: Names | None = None,
        exclude: Names = (),
        population: str = "whole",
    ) -> Iterator[frozenset[str]]:
        """The minimal valid adjustment sets, lazily; with `minimal=False`, all the valid sets.

        An empty set means that no adjustment is needed, and an empty iterator that none works.
        Each set holds `include`, by default the nodes marked `[adjusted]`. `effect="direct"` gives
        the sets for the coefficient of the direct edge in a linear model (Pearl's single-door
        criterion). `population="selected"` asks for the effect among the selected units only.
        """
        check_choice("population", population, ("whole", "selected"))
        include = self.nodes_with("adjusted") if include is None else include
        plain = minimal and effect == "total" and self.kind == "dag" and not self.selected
        if plain and self.index.large and not (include := as_names(include)):
            treatment, outcome = self.roles(treatment, outcome)
            if len(treatment) == len(outcome) == 1:
                hidden = self.index.set_of(exclude) | self.latent_set
                return adjustment.minimal_sets(self, treatment[0], outcome[0], hidden)
        question = Question(self, treatment, outcome, effect, adjusting=True)
        found = question.sets(include, exclude, minimal=minimal)
        if population == "whole" and not question.selection_ignorable():
            return iter(())
        return map(question.index.names, found)

    def optimal_adjustment(
        self, treatment: Names | None = None, outcome: Names | None = None, *, exclude: Names = ()
    ) -> Adjustment:
        """The valid set with the lowest variance. Raises `NotIdentifiable` if no set is valid."""
        question = Question(self, treatment, outcome, adjusting=True)
        found = adjustment.optimal_adjustment(question, exclude)
        if found is None:
            raise NotIdentifiable(adjustment.why_no_adjustment(question, exclude))
        return found

    def check_adjustment(
        self,
        treatment: Names | None = None,
        outcome: Names | None = None,
        adjust: Names = (),
        *,
        effect: str = "total",
    ) -> Verdict:
        """Whether adjusting for a set is valid, and which node or path spoils it if not."""
        question = Question(self, treatment, outcome, effect, adjusting=True)
        return adjustment.check_adjustment(question, adjust)

    def instruments(
        self,
        treatment: Names | None = None,
        outcome: Names | None = None,
        *,
        among: Names | None = None,
    ) -> Iterator[designs.Instrument]:
        """The instruments, lazily, each with a set that must be adjusted for to make it one."""
        question = Question(self, treatment, outcome)
        index = question.index
        candidates = index.everything if among is None else index.set_of(among)
        return designs.instruments(question, candidates)

    def is_instrument(
        self, instrument: Names, treatment: str, outcome: str, given: Names = ()
    ) -> bool:
        """Whether these nodes are instruments once `given` is adjusted for."""
        question = Question(self, treatment, outcome)
        nodes, _, known = question.graph._query(instrument, [treatment, outcome], given, True)
        return designs.is_instrument(question, nodes, known)

    def front_door_sets(
        self, treatment: Names | None = None, outcome: Names | None = None
    ) -> Iterator[frozenset[str]]:
        """The sets that meet the front-door criterion, lazily. The first one is minimal."""
        question = Question(self, treatment, outcome)
        if question.selected:
            raise GraphError("The front-door criterion does not cover selection. Use identify().")
        index = question.index
        return map(index.names, designs.front_door_sets(question, index.set_of(self.observed)))

    def mediators(
        self, treatment: Names | None = None, outcome: Names | None = None
    ) -> frozenset[str]:
        """The nodes between treatment and outcome on a causal path."""
        question = Question(self, treatment, outcome)
        return question.index.names(question.on_causal_paths & ~question.outcome)

    def roles(
        self, treatment: Names | None, outcome: Names | None
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The treatments and outcomes of a question, checked, with the marked nodes as defaults."""
        found = []
        for what, mark, names in (
            ("treatment", "exposure", treatment),
            ("outcome", "outcome", outcome),
        ):
            nodes = self.nodes_with(mark) if names is None else self.known(names)
            if not nodes:
                raise GraphError(f"Name the {what}, or mark a node [{mark}] in the graph.")
            if not nodes <= self.observed:
                raise GraphError(
                    f"The {what} {min(nodes - self.observed)!r} is marked latent or selected, so "
                    "the data do not show it vary. If it affects who is in the data, draw an edge "
                    "from it to a [selected] node of its own."
                )
            found.append(tuple(sorted(nodes)))
        if both := set(found[0]) & set(found[1]):
            raise GraphError(f"{listing(sorted(both))} cannot be both treatment and outcome.")
        return found[0], found[1]

    @cached_property
    def index(self) -> Index:
        """The arrays that the search runs on. Open marks are closed in a way that fits them all."""
        return Index(self.nodes, equivalence.representative(self).edges)

    @cached_property
    def latent_set(self) -> NodeSet:
        """The latent nodes, as the search takes them."""
        return self.index.set_of(self.latent)

    @cached_property
    def selected_set(self) -> NodeSet:
        """The selected nodes, as the search takes them."""
        return self.index.set_of(self.selected)

    @cached_property
    def _directed_index(self) -> Index:
        if self.kind == "dag":
            return self.index
        return Index(self.nodes, [link for link in self.edges if link.arrow == "->"])

    def _query(
        self, first: Names, second: Names, given: Names, selection: bool
    ) -> tuple[NodeSet, NodeSet, NodeSet]:
        left, right, known = map(self.index.set_of, (first, second, given))
        if not left or not right:
            raise GraphError("Name at least one node on each side.")
        if twice := left & right | (left | right) & known:
            raise GraphError(
                f"{listing(sorted(self.index.names(twice)))} is named in two places. The two "
                "sides and the given nodes must differ."
            )
        if selection and self.selected_set:
            known |= self.selected_set & ~left & ~right
        return left, right, known

    def describe(
        self,
        treatment: Names | None = None,
        outcome: Names | None = None,
        *,
        adjust: Names | None = None,
        between: Names = (),
        given: Names = (),
    ) -> Overview:
        """What the graph implies; for a question, also its back doors, sets and instruments.

        `adjust` is a set to be judged. `between` names two nodes, and asks whether they are
        separated given `given`.
        """
        from paribus.graphs.overview import Overview

        ends, known = tuple(sorted(self.known(between))), tuple(sorted(self.known(given)))
        if len(ends) != 2 and (ends or known):
            raise GraphError("between= takes two different nodes, and given= goes with it.")
        marked = self.nodes_with("exposure") and self.nodes_with("outcome")
        if treatment is None and outcome is None and adjust is None and not marked:
            return Overview(self, between=ends, given=known)
        proposed = None if adjust is None else tuple(sorted(self.known(adjust)))
        return Overview(self, *self.roles(treatment, outcome), proposed, ends, known)

    def plot(self, treatment: Names | None = None, outcome: Names | None = None) -> Any:
        """The graph on a Matplotlib figure, with the causal and biasing paths of a question."""
        return self.describe(treatment, outcome).plot()

    def report(self, path: str | os.PathLike[str]) -> pathlib.Path:
        """Write `describe()` as one offline HTML file."""
        return self.describe().report(path)

    def to_dict(self) -> dict[str, Any]:
        """The nodes and edges with their attributes, as plain values."""
        return {
            "kind": self.kind,
            "nodes": {name: dict(self.attributes(name)) for name in self.nodes},
            "edges": [
                e._asdict() | {"attributes": dict(self.edge_attributes(*e))} for e in self.edges
            ],
        }

    def _repr_png_(self) -> Any:
        return self.plot()._repr_png_()

    def __repr__(self) -> str:
        if len(self.nodes) + len(self.edges) > 60:
            return f"<Graph of {len(self.nodes):,} nodes and {len(self.edges):,} edges>"
        return f"Graph({exchange.to_dagitty(self, separator=' ')!r})"


def as_graph(graph: Any) -> Graph:
    """A graph from a `graph=` argument: a `Graph`, its text, a path, or what `discover` gave."""
    if isinstance(held := getattr(graph, "graph", graph), Graph):
        return held
    if isinstance(graph, os.PathLike):
        return Graph.read(graph)
    if isinstance(graph, str) and not any(sign in graph for sign in ("->", "<-", "{", ";", "\n")):
        return Graph(graph) if "--" in graph and not os.path.exists(graph) else Graph.read(graph)
    return Graph.from_networkx(graph) if hasattr(graph, "is_directed") else Graph(graph)
