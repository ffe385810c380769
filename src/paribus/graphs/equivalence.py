"""Markov equivalence: the class of a graph, Meek's rules, and the graphs in a class."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING

from paribus.errors import GraphError
from paribus.graphs.edges import Edge, edge

if TYPE_CHECKING:
    from paribus.graphs.graph import Graph


class _Pattern:
    """A partly directed graph that is being oriented."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.parents = {name: set(graph.parents(name)) for name in graph.nodes}
        self.children = {name: set(graph.children(name)) for name in graph.nodes}
        self.neighbours: dict[str, set[str]] = {name: set() for name in graph.nodes}
        self.adjacent: dict[str, set[str]] = {name: set() for name in graph.nodes}
        for a, arrow, b in graph.edges:
            self.adjacent[a].add(b)
            self.adjacent[b].add(a)
            if arrow == "--":
                self.neighbours[a].add(b)
                self.neighbours[b].add(a)

    def orient(self, a: str, b: str) -> None:
        self.neighbours[a].remove(b)
        self.neighbours[b].remove(a)
        self.children[a].add(b)
        self.parents[b].add(a)

    def forced(self, a: str, b: str) -> bool:
        """Whether one of Meek's four rules turns a -- b into a -> b."""
        if self.parents[a] - self.adjacent[b] or self.children[a] & self.parents[b]:
            return True
        beside = self.neighbours[a] & self.parents[b]
        if any(d not in self.adjacent[c] for c, d in combinations(beside, 2)):
            return True
        return any(
            self.parents[c] & self.neighbours[a] - self.adjacent[b]
            for c in self.parents[b] & self.adjacent[a]
        )

    def finished(self) -> Graph:
        edges = {}
        for link in self.graph.edges:
            a, arrow, b = link
            if arrow == "--" and b not in self.neighbours[a]:
                arrow = "->" if b in self.children[a] else "<-"
            edges[edge(a, arrow, b)] = self.graph.edge_attributes(*link)
        return self.graph.with_edges(edges)


def _require(graph: Graph, arrows: set[str], what: str) -> None:
    if graph.kind in ("mag", "pag") or any(link.arrow not in arrows for link in graph.edges):
        raise GraphError(
            f"{what} needs a graph whose edges are all {' or '.join(sorted(arrows))}. Write a "
            "hidden common cause as a [latent] node."
        )


def apply_meek_rules(graph: Graph) -> Graph:
    """Orient every edge whose other direction would make a cycle or a new collider (Meek 1995)."""
    _require(graph, {"->", "--"}, "Orienting edges")
    pattern = _Pattern(graph)
    waiting = dict.fromkeys(graph.nodes)
    while waiting:
        node, _ = waiting.popitem()
        for other in sorted(pattern.neighbours[node]):
            for a, b in ((node, other), (other, node)):
                if b in pattern.neighbours[a] and pattern.forced(a, b):
                    pattern.orient(a, b)
                    waiting.update(dict.fromkeys([a, b, *sorted(pattern.neighbours[b])]))
    return pattern.finished()


def equivalence_class(graph: Graph) -> Graph:
    """The graph with an edge left directed only if every equivalent graph agrees on it."""
    _require(graph, {"->", "--"}, "An equivalence class")
    graph = one_member(graph)
    adjacent = _Pattern(graph).adjacent
    return apply_meek_rules(
        graph.with_edges(
            edge(a, "->" if graph.parents(b) - adjacent[a] - {a} else "--", b)
            for a, _, b in graph.edges
        )
    )


def one_member(graph: Graph) -> Graph:
    """One way to direct every edge with no cycle and no new collider (Dor and Tarsi 1992)."""
    pattern = _Pattern(graph)
    left = set(graph.nodes)
    waiting = dict.fromkeys(graph.nodes)
    while waiting:
        node, _ = waiting.popitem()
        around = pattern.adjacent[node] & left
        neighbours = sorted(pattern.neighbours[node])
        if pattern.children[node] & left or any(
            around - pattern.adjacent[other] - {other} for other in neighbours
        ):
            continue
        for other in neighbours:
            pattern.orient(other, node)
        left.remove(node)
        waiting.update(dict.fromkeys(sorted(around)))
    if left:
        stuck = min(name for name in left if pattern.neighbours[name])
        raise GraphError(
            f"The undirected edges around {stuck!r} cannot all be directed without a cycle or a "
            "new collider. Direct them yourself."
        )
    return pattern.finished()


def all_members(graph: Graph) -> Iterator[Graph]:
    """Every such way, lazily. After Meek's rules, either direction of an edge leads to one."""
    _require(graph, {"->", "--"}, "Listing equivalent graphs")
    one_member(graph)
    waiting = [graph]
    while waiting:
        current = apply_meek_rules(waiting.pop())
        if not current.undirected_edges:
            yield current
            continue
        a, b = min(current.undirected_edges)
        rest = [link for link in current.edges if link != (a, "--", b)]
        waiting += [current.with_edges([*rest, Edge(*e)]) for e in ((b, "->", a), (a, "->", b))]


def representative(graph: Graph) -> Graph:
    """A graph without open marks that has the same separations.

    For circles this is Zhang's (2008) construction: those opposite a head become tails, those
    opposite a tail become heads, and the edges with two are directed with no new collider.
    """
    if graph.kind == "pdag":
        return one_member(graph)
    if graph.kind != "pag":
        return graph
    closed = {"@->": "->", "@--": "<-"}
    fixed = [edge(a, closed.get(arrow, arrow), b) for a, arrow, b in graph.edges if arrow != "@-@"]
    circles = graph.with_edges(Edge(a, "--", b) for a, arrow, b in graph.edges if arrow == "@-@")
    return graph.with_edges([*fixed, *one_member(circles).edges], kind="mag")
