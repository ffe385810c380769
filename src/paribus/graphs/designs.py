"""Ways round hidden confounding that the graph can show: instruments and front doors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from paribus.errors import GraphError, listing
from paribus.graphs.adjustment import Question
from paribus.graphs.search import NodeSet, members, single
from paribus.graphs.separation import Separation


@dataclass(frozen=True)
class Instrument:
    """A node that is an instrument once `given` is adjusted for."""

    name: str
    given: frozenset[str]

    def __str__(self) -> str:
        return repr(self.name) + (f" given {listing(sorted(self.given))}" if self.given else "")


def instruments(question: Question, among: NodeSet) -> Iterator[Instrument]:
    """Nodes related to the treatment, and to the outcome only through it.

    Each is conditioned on the separator nearest to the outcome, which finds a valid set of
    ancestors whenever there is one (van der Zander, Textor and Liśkiewicz 2015).
    """
    index, x, y, cut = question.index, question.treatment, question.outcome, question.cut
    if len(question.treatments) > 1 or len(question.outcomes) > 1:
        raise GraphError(
            "Instruments are found for one treatment and one outcome. Name one of each."
        )
    selected = question.selected
    if selected & question.forbidden:
        return
    # What treatment or outcome affects is neither an instrument nor safe to condition on.
    usable = question.allowed & ~index.descendants(x | y)
    for number in members(among & usable):
        node = single(number)
        exclusion = Separation(index, y, node, cut)
        near = exclusion.nearest(usable, selected)
        if near is None:
            continue
        given = next(exclusion.minimal(near, selected))
        if not Separation(index, node, x, cut).holds(given):
            yield Instrument(index.nodes[number], index.names(given & ~selected))


def is_instrument(question: Question, nodes: NodeSet, given: NodeSet) -> bool:
    """Whether the nodes are tied to the treatment, and not otherwise to the outcome."""
    index, x, cut = question.index, question.treatment, question.cut
    chosen = (nodes | given) & ~question.selected
    return (
        not chosen & (index.descendants(x | question.outcome) | ~question.allowed)
        and not given & question.forbidden
        and Separation(index, nodes, question.outcome, cut).holds(given)
        and not Separation(index, nodes, x, cut).holds(given)
    )


def front_door_sets(question: Question, allowed: NodeSet, given: NodeSet = 0) -> Iterator[NodeSet]:
    """The sets that meet Pearl's front-door criterion, the first of them minimal.

    A union of sets with no open back doors has none, so there is a largest one, and some set works
    exactly if that one cuts every causal path (Jeong, Tian and Bareinboim 2022).
    """
    index, x, y = question.index, question.treatment, question.outcome
    everything = index.everything
    confounded = index.reach(x, blocked=given, colliders=given, cut=(x, everything))

    def largest(nodes: NodeSet) -> NodeSet:
        known = x | given
        while spoiled := nodes & index.reach(
            y, blocked=known, colliders=known, cut=(nodes, everything)
        ):
            nodes ^= spoiled
        return nodes

    waiting = [(allowed & ~(confounded | y | given), 0)]
    while waiting:
        possible, taken = waiting.pop()
        possible = largest(possible)
        if taken & ~possible or index.descendants(x, blocked=possible) & y:
            continue
        if undecided := possible ^ taken:
            node = undecided & -undecided
            waiting += [(possible, taken | node), (possible ^ node, taken)]
        else:
            yield taken
