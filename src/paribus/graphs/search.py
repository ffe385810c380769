"""The one reachability search that answers every question about paths.

The search walks over (node, mark it was entered by) and is told which edges it may use and which
nodes let it pass, as in Wienöbst, Weichwald and Henckel (2025), "Linear-time primitives for
algorithm development in graphical causal inference".

A set of nodes is a Python integer with a bit for each node, so `|`, `&` and `& ~` are its algebra.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any

from paribus.errors import GraphError, suggestion
from paribus.graphs.edges import Edge, Names, as_names

NodeSet = int

# A step along an edge. Bit 0 says that it arrives at a head, bit 1 that it leaves from one.
UNDIRECTED, FORWARD, BACKWARD, BIDIRECTED = range(4)
STEP_ARROWS = ("--", "->", "<-", "<->")
NEIGHBOURS, CHILDREN, PARENTS, SIBLINGS = (1 << step for step in range(4))
ANY_EDGE = NEIGHBOURS | CHILDREN | PARENTS | SIBLINGS

# Below this many nodes the interpreter finishes long before the compiled search would have loaded.
_LARGE_GRAPH = 1_000


def _walk(offsets: Any, arcs: Any, edges: int, sets: Any, work: Any, marks: Any) -> int:
    """Breadth first. Returns the state at which a goal was met, or -1.

    `sets` holds eight bit sets, named below. `marks` gets three: the nodes reached, and those
    entered by a tail and by a head. A state is 2·node + (entered by a head), an arc 4·node + step.
    `work` holds the queue and then, for each state, 2·(its arc's position) + the mark before.
    """
    width, via = len(sets) // 8, len(work) // 2
    blocked, colliders, within = 2 * width, 3 * width, 4 * width
    cut_from, cut_to, goals = 5 * width, 6 * width, 7 * width
    size = place = 0
    for start in range(2 * width):  # The sources that are entered by a tail, then by a head.
        if sets[start]:
            marks[width + start] = sets[start]
            for shift in range(8):
                if sets[start] >> shift & 1:
                    work[size] = 2 * (start % width * 8 + shift) + start // width
                    size += 1
    while place < size:
        state = work[place]
        place += 1
        node, by_head = state >> 1, state & 1
        byte, bit = node >> 3, 1 << (node & 7)
        marks[byte] |= bit
        if sets[goals + byte] & bit:
            return state  # type: ignore[no-any-return]
        allowed = 0 if sets[blocked + byte] & bit else edges
        if by_head:
            allowed &= NEIGHBOURS | CHILDREN
            if sets[colliders + byte] & bit:
                allowed |= edges & (PARENTS | SIBLINGS)
        if not allowed:
            continue
        cut_down, cut_up = sets[cut_from + byte] & bit, sets[cut_to + byte] & bit
        for position in range(offsets[node], offsets[node + 1]):
            arc = arcs[position]
            step = arc & 3
            if not allowed >> step & 1:
                continue
            byte, bit = arc >> 5, 1 << (arc >> 2 & 7)
            seen = width * (1 + (step & 1)) + byte
            if marks[seen] & bit or not sets[within + byte] & bit:
                continue
            if cut_down and step == FORWARD and sets[cut_to + byte] & bit:
                continue
            if cut_up and step == BACKWARD and sets[cut_from + byte] & bit:
                continue
            marks[seen] |= bit
            following = (arc >> 2) * 2 + (step & 1)
            work[size], work[via + following] = following, 2 * position + by_head
            size += 1
    return -1


def _first_minimal(
    offsets: Any, arcs: Any, x: int, y: int, hidden: Any, work: Any, space: Any
) -> int:
    """The four searches of `Index.first_minimal_set`. Returns its size, or -1; `work` lists it."""
    width = len(hidden)
    sets, marks = space[: 8 * width], space[8 * width :]
    sources, blocked, colliders = sets[:width], sets[2 * width :], sets[3 * width :]
    within, cut_from = sets[4 * width :], sets[5 * width :]
    cut_to, goals = sets[6 * width :], sets[7 * width :]
    sets[:] = 0
    colliders[: 2 * width] = 255  # And `within`, which follows.
    x_byte, x_bit, y_byte, y_bit = x >> 3, 1 << (x & 7), y >> 3, 1 << (y & 7)
    for turn in range(4):  # One call, so that the search is compiled once.
        marks[:] = 0
        sources[x_byte] = sources[y_byte] = 0
        sources[x_byte] |= x_bit * (turn != 2)
        sources[y_byte] |= y_bit * (turn % 2 == 0)
        edges = PARENTS if turn == 0 else CHILDREN if turn == 1 else ANY_EDGE
        if _walk(offsets, arcs, edges, sets, work, marks) >= 0:
            return -1
        if turn == 0:  # The ancestors of both.
            for i in range(width):
                within[i] = marks[i]
        elif turn == 1:  # The causal paths. Any other ancestor may be adjusted for.
            for i in range(width):
                cut_to[i], blocked[i] = marks[i], within[i] & ~(marks[i] | hidden[i])
            cut_to[x_byte] ^= x_bit
            blocked[y_byte] &= ~y_bit
            cut_from[x_byte] = goals[x_byte] = x_bit
        else:  # Those that are met from the outcome, and then of these, from the treatment.
            for i in range(width):
                blocked[i] &= marks[i]
            goals[x_byte] = 0
    size = 0
    for i in range(width):
        for shift in range(8 if blocked[i] else 0):
            work[size] = 8 * i + shift
            size += blocked[i] >> shift & 1
    return size


@cache
def _compiled_minimal() -> Callable[..., int]:
    from numba.extending import register_jitable

    from paribus.runtime.compiled import self_contained

    register_jitable(_nrt=False)(_walk)
    return self_contained(_first_minimal)


@cache
def _compiled() -> tuple[Callable[..., int], Callable[..., Any]]:
    """The search as machine code, and a maker of work space that need not be cleared."""
    import numpy as np

    from paribus.runtime.compiled import self_contained

    return self_contained(_walk), partial(np.empty, dtype=np.int32)


class Index:
    """A graph's nodes as numbers and its edges as arrays, with the search over them."""

    def __init__(self, nodes: Sequence[str], edges: Iterable[Edge]) -> None:
        self.nodes = nodes
        self.number = number = {name: i for i, name in enumerate(nodes)}
        self.everything: NodeSet = (1 << len(nodes)) - 1
        self.large = len(nodes) >= _LARGE_GRAPH
        self._width = (len(nodes) + 7) // 8
        self._constants = b"\xff" * self._width, bytes(self._width)
        around: list[list[int]] = [[] for _ in nodes]
        for source, arrow, target in edges:
            step = STEP_ARROWS.index(arrow)
            around[number[source]].append(4 * number[target] + step)
            around[number[target]].append(4 * number[source] + (BACKWARD if step == 1 else step))
        self.offsets = array("i", accumulate(map(len, around), initial=0))
        self.arcs = array("i", [arc for arcs in around for arc in arcs])

    def set_of(self, names: Names | None) -> NodeSet:
        """The set of the named nodes. An unknown name is an error with a spelling suggestion."""
        number = self.number
        if isinstance(names, str) and names in number:
            return 1 << number[names]
        flags = bytearray(self._width)
        for name in names if isinstance(names, list | tuple) else as_names(names):
            if (node := number.get(name := str(name))) is None:
                raise GraphError(f"{name!r} is not in the graph. {suggestion(name, self.nodes)}")
            flags[node >> 3] |= 1 << (node & 7)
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
        if not sources:
            return 0
        passed = blocked ^ blocked & sources
        _, marks, _ = self._search(edges, (sources, 0, passed, colliders, within, *cut, until))
        return int.from_bytes(marks[: self._width], "little")

    def connected(self, left: NodeSet, right: NodeSet, given: NodeSet) -> bool:
        """Whether a walk joins the sides with all its colliders, and no other node, in `given`.

        Where every edge has a head, that is d-connection, found in one search.
        """
        return self._search(ANY_EDGE, (left, 0, given, given, None, 0, 0, right))[0] >= 0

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

    def shortest(
        self,
        first: list[tuple[int, int]],
        goals: NodeSet,
        *,
        blocked: NodeSet,
        colliders: NodeSet,
        within: NodeSet,
        cut: tuple[NodeSet, NodeSet],
    ) -> list[tuple[int, int]] | None:
        """The steps of a shortest walk to a goal that starts with one of the `first` steps."""
        starts = {2 * node + (step & 1): (step, node) for step, node in reversed(first)}
        entered = [sum(single(s >> 1) for s in starts if s & 1 == mark) for mark in (0, 1)]
        state, _, work = self._search(ANY_EDGE, (*entered, blocked, colliders, within, *cut, goals))
        if state < 0:
            return None
        steps = []
        while state not in starts:
            position, by_head = divmod(int(work[len(work) // 2 + state]), 2)
            steps.append((self.arcs[position] & 3, state >> 1))
            state = 2 * (bisect_right(self.offsets, position) - 1) + by_head
        return [starts[state], *reversed(steps)]

    def first_minimal_set(self, x: str, y: str, hidden: NodeSet) -> frozenset[str] | None:
        """The minimal adjustment set nearest to `y`, in a `large` graph of `->` and `<->`.

        It is the first that `Separation.minimal` gives for the back doors of a total effect, found
        in one compiled call: on a sparse graph, calls from Python cost more than the searches.
        """
        width, number = self._width, self.number
        flags = hidden.to_bytes(width, "little") if hidden else self._constants[1]
        work, space = _compiled()[1](4 * len(self.nodes)), _compiled()[1](11 * width, dtype="uint8")
        size = _compiled_minimal()(*self._arrays, number[x], number[y], flags, work, space)
        return None if size < 0 else frozenset(map(self.nodes.__getitem__, work[:size].tolist()))

    def _search(self, edges: int, sets: Sequence[NodeSet | None]) -> tuple[int, bytearray, Any]:
        """Run the search on its eight sets, of which None is every node."""
        width, size = self._width, len(self.nodes)
        every, none = self._constants
        packed = b"".join(
            [s.to_bytes(width, "little") if s else none if s == 0 else every for s in sets]
        )
        marks = bytearray(3 * width)
        if self.large:
            walk, empty = _compiled()
            work = empty(4 * size)
            return walk(*self._arrays, edges, packed, work, marks), marks, work
        work = array("i", [0]) * (4 * size)
        return _walk(self.offsets, self.arcs, edges, packed, work, marks), marks, work

    @cached_property
    def _arrays(self) -> tuple[Any, Any]:
        import numpy as np

        return np.asarray(self.offsets), np.asarray(self.arcs)


def single(node: int) -> NodeSet:
    """The set of one node."""
    return 1 << node


def members(nodes: NodeSet) -> list[int]:
    """The numbers of the nodes in a set, in order."""
    found = []
    while nodes:
        found.append(node := nodes.bit_length() - 1)
        nodes ^= 1 << node
    return found[::-1]
