"""Paths between nodes, listed lazily from the shortest, and why each is open or blocked."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from paribus.errors import listing
from paribus.graphs.edges import Edge, edge
from paribus.graphs.search import FORWARD, STEP_ARROWS, Index, NodeSet, members, single

if TYPE_CHECKING:
    from paribus.graphs.graph import Graph

_Steps = list[tuple[int, int]]


@dataclass(frozen=True)
class Junction:
    """An inner node of a path: a `"chain"`, `"fork"` or `"collider"`, and what it does there."""

    node: str
    shape: str
    open: bool
    conditioned: str | None
    """The node itself, or for a collider a descendant, if that is adjusted for or selected on."""
    selected: bool

    def __str__(self) -> str:
        how = "selection on" if self.selected else "adjusting for"
        if self.shape != "collider":
            if self.open:
                return f"the {self.shape} at {self.node!r} lets association through"
            return f"{how} {self.node!r} closes the {self.shape} there"
        if not self.open:
            return f"the collider at {self.node!r} is closed"
        if self.conditioned == self.node:
            return f"{how} {self.node!r} opens the collider there"
        return f"{how} {self.conditioned!r} opens the collider at its ancestor {self.node!r}"


@dataclass(frozen=True)
class Path:
    """A path, with `arrows[i]` between `nodes[i]` and `nodes[i + 1]`."""

    nodes: tuple[str, ...]
    arrows: tuple[str, ...]
    junctions: tuple[Junction, ...]

    @property
    def open(self) -> bool:
        """Whether association can flow along it."""
        return all(junction.open for junction in self.junctions)

    @property
    def causal(self) -> bool:
        """Whether every edge points from the start towards the end."""
        return all(arrow == "->" for arrow in self.arrows)

    @property
    def back_door(self) -> bool:
        """Whether it starts with an arrow into its first node."""
        return self.arrows[0] in ("<-", "<->")

    @property
    def edges(self) -> tuple[Edge, ...]:
        """Its edges, spelt as the graph spells them."""
        return tuple(map(edge, self.nodes, self.arrows, self.nodes[1:]))

    @property
    def explanation(self) -> str:
        """Why it is open or blocked, in a sentence."""
        if not self.open:
            return f"Blocked: {'; '.join(str(j) for j in self.junctions if not j.open)}."
        reasons = [str(j) for j in self.junctions if j.shape == "collider"]
        if forks := [j.node for j in self.junctions if j.shape == "fork"]:
            reasons.append(f"nothing closes the fork at {listing(forks)}")
        if "<->" in self.arrows:
            reasons.append("<-> is a hidden common cause")
        if self.junctions and not reasons:
            reasons.append(f"nothing closes the chain through {listing(self.nodes[1:-1])}")
        return f"Open: {'; '.join(reasons) or 'a direct edge'}."

    def __str__(self) -> str:
        steps = (f" {a} {node}" for a, node in zip(self.arrows, self.nodes[1:], strict=True))
        return self.nodes[0] + "".join(steps)


def list_paths(
    graph: Graph,
    starts: NodeSet,
    ends: NodeSet,
    given: NodeSet,
    *,
    only_open: bool,
    cut: tuple[NodeSet, NodeSet] = (0, 0),
) -> Iterator[Path]:
    """Paths from `starts` to `ends` that meet neither on the way, the shortest first.

    Each path that is found splits the rest by where they first leave it (Yen 1971; Lawler 1972), so
    the wait for a path is polynomial however many there are.
    """
    index = graph.index
    blocked, colliders = (given, index.ancestors(given)) if only_open else (0, index.everything)
    waiting: list[tuple[int, _Steps, int, _Steps]] = []

    def extend(prefix: _Steps, banned: _Steps) -> None:
        arrived, node = prefix[-1]
        within = index.everything & ~starts & ~index.set_of(index.nodes[n] for _, n in prefix)
        first = [
            (step, other)
            for step, other in index.arcs_of(node)
            if (step, other) not in banned
            and within & single(other)
            and (colliders if arrived & 1 and step & 2 else ~blocked) & single(node)
            and not (step == FORWARD and cut[0] & single(node) and cut[1] & single(other))
        ]
        rest = index.shortest(
            first, ends, blocked=blocked, colliders=colliders, within=within, cut=cut
        )
        if rest is not None:
            heapq.heappush(waiting, (len(prefix + rest), prefix + rest, len(prefix), banned))

    for start in members(starts):
        extend([(0, start)], [])
    while waiting:
        _, steps, fixed, banned = heapq.heappop(waiting)
        yield _describe(graph, steps, given)
        for place in range(fixed, len(steps)):
            extend(steps[:place], [*(banned if place == fixed else []), steps[place]])


def _describe(graph: Graph, steps: _Steps, given: NodeSet) -> Path:
    index = graph.index
    conditioned = index.names(given)
    junctions = []
    for (arrived, node), (leaves, _) in pairwise(steps[1:]):
        name = index.nodes[node]
        by = name if name in conditioned else None
        if arrived & 1 and leaves & 2:
            by = by or _conditioned_descendant(index, node, given)
            shape, is_open = "collider", by is not None
        else:
            shape, is_open = "chain" if arrived & 1 or leaves & 2 else "fork", by is None
        junctions.append(Junction(name, shape, is_open, by, by in graph.selected))
    return Path(
        tuple(index.nodes[node] for _, node in steps),
        tuple(STEP_ARROWS[step] for step, _ in steps[1:]),
        tuple(junctions),
    )


def _conditioned_descendant(index: Index, node: int, given: NodeSet) -> str | None:
    return min(index.names(index.descendants(single(node), blocked=given) & given), default=None)
