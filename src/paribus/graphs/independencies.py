"""The conditional independencies that a graph implies among its observed nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import TYPE_CHECKING

from paribus.graphs.separation import Separation

if TYPE_CHECKING:
    from paribus.graphs.graph import Graph

_SETS_COMPARED = 16


@dataclass(frozen=True)
class Independence:
    """`first` is independent of `second`, given `given`."""

    first: str
    second: str
    given: frozenset[str]

    def __str__(self) -> str:
        given = f" | {', '.join(sorted(self.given))}" if self.given else ""
        return f"{self.first} ⊥ {self.second}{given}"


def implied_independencies(
    graph: Graph, *, one_per_pair: bool = False, pairs: Iterable[tuple[str, str]] | None = None
) -> Iterator[Independence]:
    """For each pair of observed nodes, or of `pairs`, a statement for each minimal separator.

    With `one_per_pair`, only a small separator is kept. All hold among the selected units.
    """
    index, selected = graph.index, graph.selected_set
    observed = index.set_of(graph.observed)
    for first, second in combinations(sorted(graph.observed), 2) if pairs is None else pairs:
        problem = Separation(index, index.set_of([first]), index.set_of([second]))
        separators = problem.minimal(observed, selected)
        if one_per_pair:
            separators = iter(sorted(islice(separators, _SETS_COMPARED), key=int.bit_count)[:1])
        for given in separators:
            yield Independence(first, second, index.names(given & ~selected))
