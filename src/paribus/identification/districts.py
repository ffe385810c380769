"""Identification district by district, which is complete (Tian and Pearl 2002).

A district is a set of nodes joined by hidden common causes, and its *factor* is its distribution
when every other node is set by intervention. An effect is a sum of products of factors, so it is
identified exactly if each of them is. This is the ID algorithm of Shpitser and Pearl (2006), and it
fails at one of their hedges. Under selection it is the procedure of Bareinboim and Tian (2015).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from paribus.graphs import Graph
from paribus.graphs.search import PARENTS, SIBLINGS, Index, NodeSet, single
from paribus.identification.expression import Probability, Product


def districts(index: Index, nodes: NodeSet) -> Iterator[NodeSet]:
    """The districts of the subgraph on some nodes."""
    while nodes:
        district = index.reach(nodes & -nodes, SIBLINGS, within=nodes)
        nodes ^= district
        yield district


@dataclass(frozen=True)
class Route:
    """The sets through which a factor is reached, from the whole graph down.

    Each step is (the ancestors kept, the district of them kept). If `blocked`, the last set is a
    hedge, or is tied to selection, and the factor is out of reach.
    """

    steps: tuple[tuple[NodeSet, NodeSet], ...]
    blocked: NodeSet


class Factors:
    """The factors that one source of data identifies, on a graph with no latent nodes."""

    def __init__(self, graph: Graph, outcomes: frozenset[str], *, external: bool = False) -> None:
        self.graph, self.index, self.external = graph, graph.index, external
        self.selected = graph.selected_set
        self.scope = self.index.ancestors(self.index.set_of(outcomes) | self.selected)
        self.selecting = self.index.ancestors(self.selected)
        # With the causes of selection first, every later conditional is free of its bias.
        numbers = [self.index.number[name] for name in graph.topological_order]
        self.order = sorted(
            (n for n in numbers if self.scope & single(n)),
            key=lambda n: not self.selecting & single(n),
        )
        self._factors: dict[tuple[tuple[NodeSet, NodeSet], ...], Product] = {}

    def route(self, district: NodeSet) -> Route:
        """How to reach a district's factor, from the graph alone."""
        index, kept, above = self.index, self.scope, self.scope
        steps: list[tuple[NodeSet, NodeSet]] = []
        while True:
            selecting = index.ancestors(self.selected & above, within=above)
            narrower = index.reach(district, SIBLINGS, within=above)
            if narrower & selecting:
                narrower = index.reach(selecting, SIBLINGS, within=above)
            if steps and narrower == kept:
                return Route(tuple(steps), kept)
            steps.append((above, narrower))
            kept = narrower
            if kept == district:
                return Route(tuple(steps), 0)
            above = index.ancestors(district | self.selected & kept, within=kept)

    def factor(self, steps: tuple[tuple[NodeSet, NodeSet], ...]) -> Product:
        """The formula at the end of a route. Routes that begin alike share their terms."""
        for length in range(1, len(steps) + 1):
            if steps[:length] not in self._factors:
                self._factors[steps[:length]] = self._step(steps[:length])
        return self._factors[steps]

    def _step(self, steps: tuple[tuple[NodeSet, NodeSet], ...]) -> Product:
        above, kept = steps[-1]
        if len(steps) == 1:
            return self._first_factor(kept)
        names = self.index.names
        joint = self._factors[steps[:-1]].summed(names(steps[-2][1] ^ above))
        # Peel nodes off from the last: each run in the district gives one conditional of the joint.
        found = Product({})
        runs = self._runs(above, kept)
        while runs and any(run & kept for run in runs):
            run = runs.pop()
            before = joint.summed(names(run)) if runs else Product({})
            if run & kept:
                found = joint / before * found
            joint = before
        return found

    def _runs(self, nodes: NodeSet, district: NodeSet) -> list[NodeSet]:
        """The nodes in causal order, in as few runs inside and outside the district as may be."""
        index = self.index
        selecting = index.ancestors(self.selected & nodes, within=nodes)
        runs = [selecting] if selecting else []
        left, inside = nodes ^ selecting, False
        while left:
            others = left & ~district if inside else left & district
            run = left & ~index.descendants(others, within=left)
            runs += [run] if run else []
            left, inside = left ^ run, not inside
        return [sum(group) for _, group in groupby(runs, key=lambda run: bool(run & district))]

    def _first_factor(self, kept: NodeSet) -> Product:
        index = self.index
        terms, before = [], 0
        for node in self.order:
            before |= single(node)
            if kept & single(node) and not self.selecting & single(node):
                district = index.reach(single(node), SIBLINGS, within=before)
                blanket = index.adjacent(district, PARENTS) & ~single(node) & ~self.selected
                name = frozenset([index.nodes[node]])
                terms.append(Probability(name, index.names(blanket), self.external))
        if kept & self.selecting:
            terms.insert(0, Probability(index.names(self.selecting & ~self.selected)))
        return Product.of(*reversed(terms))
