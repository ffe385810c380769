"""What fair and unfair marks on edges say about the paths that run through them.

A path is unfair if any of its edges is, fair if some edge is fair and none unfair, and otherwise
undecided.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from paribus.errors import GraphError
from paribus.graphs import Graph

Link = tuple[str, str]


class Judgement(IntEnum):
    """In the order in which one edge's mark overrides another's."""

    UNDECIDED = 0
    FAIR = 1
    UNFAIR = 2


def judge_edges(graph: Graph, group: str, ends: Iterable[str]) -> dict[Link, set[Judgement]]:
    """For each edge on a directed path from `group` to one of `ends`, those paths' judgements."""
    fair, unfair = graph.edges_with("fair"), graph.edges_with("unfair")
    for a, b in sorted(fair & unfair):
        raise GraphError(f"{a} -> {b} is marked both fair and unfair. Keep one mark.")

    def mark(link: Link) -> Judgement:
        return Judgement(2 if link in unfair else link in fair)

    before: dict[str, set[Judgement]] = {name: set() for name in graph.nodes}
    after: dict[str, set[Judgement]] = {name: set() for name in graph.nodes}
    before[group].add(Judgement.UNDECIDED)
    for end in ends:
        after[end].add(Judgement.UNDECIDED)
    for name in graph.topological_order:
        for child in graph.children(name):
            before[child] |= {max(each, mark((name, child))) for each in before[name]}
    for name in reversed(graph.topological_order):
        for parent in graph.parents(name):
            after[parent] |= {max(each, mark((parent, name))) for each in after[name]}
    return {
        (a, b): {max(x, mark((a, b)), y) for x in before[a] for y in after[b]}
        for a, b in sorted(graph.directed_edges)
        if before[a] and after[b]
    }


def not_fair(graph: Graph, group: str, ends: Iterable[str]) -> set[Link]:
    """The edges of every path from `group` to one of `ends` that is not known to be fair."""
    judged = judge_edges(graph, group, ends)
    return {link for link, found in judged.items() if found != {Judgement.FAIR}}
