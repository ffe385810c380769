"""The one reachability search that answers every question about paths.

The search walks over (node, mark it was entered by) and is told which edges it may use and which
nodes let it pass, as in Wienöbst, Weichwald and Henckel (2025), "Linear-time primitives for
algorithm development in graphical causal inference".

A set of nodes is a Python integer with one byte for each node, so that `|`, `&` and `& ~` are its
algebra and the search reads it as an array without a loop.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from paribus.errors import GraphError, suggestion
from paribus.graphs.edges import Edge

NodeSet = int

# A step along an edge. Bit 0 says that it arrives at a head, bit 1 that it leaves from one.
UNDIRECTED, FORWARD, BACKWARD, BIDIRECTED = range(4)
STEP_ARROWS = ("--", "->", "<-", "<->")
NEIGHBOURS, CHILDREN, PARENTS, SIBLINGS = (1 << step for step in range(4))
ANY_EDGE = NEIGHBOURS | CHILDREN | PARENTS | SIBLINGS

_WITHIN, _THROUGH, _COLLIDER, _CUT_FROM, _CUT_TO, _GOAL = (1 << bit for bit in range(6))

# Loading the compiled search costs more than most searches do, so it waits until large graphs have
# given the interpreter this many states to visit.
_LARGE_GRAPH = 1_000
_PATIENCE = 10_000
_interpreted_states = 0


def _walk(
    offsets: Any, arcs: Any, rules: Any, edges: int, queue: Any, size: int, via: Any, reached: Any
) -> tuple[int, bool]:
    """Breadth first from the states in `queue[:size]`. Returns the last place, and if it is a goal.

    A state is 2·node + (entered by a head), an arc is 4·node + step, and `via` records for each
    state 2·(the arc's position) + the mark of the state before, plus 2 to keep 0 for unseen.
    """
    place = 0
    while place < size:
        state = queue[place]
        node, by_head = state >> 1, state & 1
        reached[node] = 1
        rule = rules[node]
        if rule & _GOAL:
            return place, True
        place += 1
        allowed = edges if rule & _THROUGH else 0
        if by_head:
            allowed &= NEIGHBOURS | CHILDREN
            if rule & _COLLIDER:
                allowed |= edges & (PARENTS | SIBLINGS)
        if not allowed:
            continue
        for position in range(offsets[node], offsets[node + 1]):
            arc = arcs[position]
            step = arc & 3
            if not allowed >> step & 1:
                continue
            other = rules[arc >> 2]
            following = (arc >> 2) * 2 + (step & 1)
            if via[following] or not other & _WITHIN:
                continue
            if step == FORWARD and rule & _CUT_FROM and other & _CUT_TO:
                continue
            if step == BACKWARD and rule & _CUT_TO and other & _CUT_FROM:
                continue
            via[following] = 2 * position + by_head + 2
            queue[size] = following
            size += 1
    return place, False


@cache
def _compiled_walk() -> Callable[..., tuple[int, bool]]:
    import numpy as np

    from paribus.runtime.compiled import njit

    kernel = njit(_walk)

    def run(*arguments: Any) -> tuple[int, bool]:
        views = [a if isinstance(a, int) else np.asarray(memoryview(a)) for a in arguments]
        return kernel(*views)

    return run


class Index:
    """A graph's nodes as numbers and its edges as arrays, with the search over them."""

    def __init__(self, nodes: Sequence[str], edges: Iterable[Edge]) -> None:
        self.nodes = nodes
        self.number = number = {name: i for i, name in enumerate(nodes)}
        self.everything: NodeSet = int.from_bytes(b"\1" * len(nodes), "little")
        around: list[list[int]] = [[] for _ in nodes]
        for source, arrow, target in edges:
            step = STEP_ARROWS.index(arrow)
            around[number[source]].append(4 * number[target] + step)
            around[number[target]].append(4 * number[source] + (BACKWARD if step == 1 else step))
        self.offsets = array("i", accumulate(map(len, around), initial=0))
        self.arcs = array("i", [arc for arcs in around for arc in arcs])

    def set_of(self, names: Iterable[str]) -> NodeSet:
        """The set of the named nodes. An unknown name is an error with a spelling suggestion."""
        flags = bytearray(len(self.nodes))
        for name in names:
            if name not in self.number:
                raise GraphError(f"{name!r} is not in the graph. {suggestion(name, self.nodes)}")
            flags[self.number[name]] = 1
        return int.from_bytes(flags.rstrip(b"\0"), "little")

    def names(self, nodes: NodeSet) -> frozenset[str]:
        """The names in a set."""
        return frozenset([self.nodes[i] for i in members(nodes)])

    def arcs_of(self, node: int) -> list[tuple[int, int]]:
        """The (step, other node) of each edge at a node."""
        return [(a & 3, a >> 2) for a in self.arcs[self.offsets[node] : self.offsets[node + 1]]]

    def reach(
        self,
        sources: NodeSet,
        edges: int = ANY_EDGE,
        *,
        blocked: NodeSet = 0,
        colliders: NodeSet | None = None,
        within: NodeSet | None = None,
        cut: tuple[NodeSet, NodeSet] = (0, 0),
        until: NodeSet = 0,
    ) -> NodeSet:
        """The sources, and the nodes that a walk from them reaches.

        A walk uses the given kinds of `edges` and stays `within` a set. It passes a node as a
        collider if that is among `colliders` (by default, any), and otherwise unless it is
        `blocked`. Directed edges from `cut[0]` to `cut[1]` are absent. The search stops early at
        the first node of `until`.
        """
        rules = self.rules(blocked & ~sources, colliders, within, cut, until)
        reached, _, _ = self._search([2 * i for i in members(sources)], edges, rules)
        return int.from_bytes(reached, "little")

    def ancestors(
        self, nodes: NodeSet, *, within: NodeSet | None = None, blocked: NodeSet = 0
    ) -> NodeSet:
        """The nodes and their ancestors."""
        return self.reach(nodes, PARENTS, within=within, blocked=blocked)

    def descendants(
        self, nodes: NodeSet, *, within: NodeSet | None = None, blocked: NodeSet = 0
    ) -> NodeSet:
        """The nodes and their descendants."""
        return self.reach(nodes, CHILDREN, within=within, blocked=blocked)

    def adjacent(self, nodes: NodeSet, edges: int = ANY_EDGE) -> NodeSet:
        """The nodes, and those one edge of the given kinds away."""
        return self.reach(nodes, edges, blocked=self.everything, colliders=0)

    def rules(
        self,
        blocked: NodeSet = 0,
        colliders: NodeSet | None = None,
        within: NodeSet | None = None,
        cut: tuple[NodeSet, NodeSet] = (0, 0),
        until: NodeSet = 0,
    ) -> bytes:
        """The arguments of `reach` as one byte of flags for each node."""
        everything = self.everything
        flags = (everything if within is None else within) | (everything ^ blocked) << 1
        flags |= (everything if colliders is None else colliders) << 2
        flags |= cut[0] << 3 | cut[1] << 4 | until << 5
        return flags.to_bytes(len(self.nodes), "little")

    def shortest(self, first: list[tuple[int, int]], rules: bytes) -> list[tuple[int, int]] | None:
        """The steps of a shortest walk to a goal that starts with one of the `first` steps."""
        starts = {2 * node + (step & 1): (step, node) for step, node in reversed(first)}
        _, via, state = self._search(sorted(starts), ANY_EDGE, rules)
        if state is None:
            return None
        steps = []
        while state not in starts:
            position, by_head = divmod(via[state] - 2, 2)
            steps.append((self.arcs[position] & 3, state >> 1))
            state = 2 * (bisect_right(self.offsets, position) - 1) + by_head
        return [starts[state], *reversed(steps)]

    def _search(
        self, states: list[int], edges: int, rules: bytes
    ) -> tuple[bytearray, Sequence[int], int | None]:
        global _interpreted_states
        size = len(self.nodes)
        via, queue = array("i", [0]) * (2 * size), array("i", [0]) * (2 * size)
        for place, state in enumerate(states):
            queue[place], via[state] = state, 1
        reached = bytearray(size)
        large = size >= _LARGE_GRAPH
        walk = _compiled_walk() if large and _interpreted_states > _PATIENCE else _walk
        place, found = walk(self.offsets, self.arcs, rules, edges, queue, len(states), via, reached)
        if large and walk is _walk:
            _interpreted_states += place
        return reached, via, queue[place] if found else None


def single(node: int) -> NodeSet:
    """The set of one node."""
    return 1 << 8 * node


def members(nodes: NodeSet) -> Iterator[int]:
    """The numbers of the nodes in a set, in order."""
    flags = nodes.to_bytes((nodes.bit_length() + 7) // 8, "little")
    node = flags.find(1)
    while node >= 0:
        yield node
        node = flags.find(1, node + 1)
