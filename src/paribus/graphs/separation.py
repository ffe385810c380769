"""Sets that separate two groups of nodes: testing, finding and listing them.

The algorithms are those of van der Zander, Liśkiewicz and Textor (2019), "Separators and
adjustment sets in causal graphs", each as one or two calls of the search.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from paribus.graphs.search import NEIGHBOURS, PARENTS, Index, NodeSet, members, single


@dataclass(frozen=True)
class Separation:
    """The problem of separating `left` from `right`, in a graph without the `cut` edges."""

    index: Index
    left: NodeSet
    right: NodeSet
    cut: tuple[NodeSet, NodeSet] = (0, 0)
    ancestors: NodeSet = 0
    """The two sides with their ancestors, if the caller has found them already."""

    def holds(self, given: NodeSet) -> bool:
        """Whether `given` blocks every path."""
        return not self._side(self.left, given, self._relevant(given), self.right) & self.right

    def nearest(self, allowed: NodeSet, required: NodeSet = 0) -> NodeSet | None:
        """The separator among the ancestors that lies nearest to `left`, if there is any."""
        return self._nearest(allowed, required, self._relevant(required))

    def minimal(self, allowed: NodeSet, required: NodeSet = 0) -> Iterator[NodeSet]:
        """Every separator that holds `required` and no other node that it could do without.

        Each is pushed past each of its nodes to give the next ones (Kloks and Kratsch 1998), so the
        wait for a set is polynomial.
        """
        relevant = self._relevant(required)
        waiting: deque[NodeSet] = deque([allowed])
        seen: set[NodeSet] = set()
        while waiting:
            near = self._nearest(waiting.popleft(), required, relevant)
            if near is None:
                continue
            found = near & self._side(self.right, near, relevant) | required
            if found not in seen:
                seen.add(found)
                yield found
                behind = self._side(self.left, found, relevant) & ~found
                waiting.extend(allowed & ~behind & ~single(i) for i in members(found & ~required))

    def every(self, allowed: NodeSet, required: NodeSet = 0) -> Iterator[NodeSet]:
        """Every separator that holds `required`. No branch is entered that has none."""
        waiting = [(allowed & ~required & ~self.left & ~self.right, required)]
        while waiting:
            undecided, taken = waiting.pop()
            if self.nearest(undecided, taken) is None:
                continue
            if undecided:
                node = undecided & -undecided
                waiting += [(undecided ^ node, taken | node), (undecided ^ node, taken)]
            else:
                yield taken

    def _relevant(self, given: NodeSet) -> NodeSet:
        if self.ancestors and given & self.ancestors == given:
            return self.ancestors
        return self.index.reach(self.left | self.right | given, PARENTS | NEIGHBOURS, cut=self.cut)

    def _side(self, start: NodeSet, given: NodeSet, within: NodeSet, until: NodeSet = 0) -> NodeSet:
        # Among the ancestors every collider may be passed: this is a walk in the moral graph.
        return self.index.reach(start, blocked=given, within=within, cut=self.cut, until=until)

    def _nearest(self, allowed: NodeSet, required: NodeSet, relevant: NodeSet) -> NodeSet | None:
        given = allowed ^ allowed & (self.left | self.right) | required
        side = self._side(self.left, given, relevant, self.right)
        return None if side & self.right else side & given | required
