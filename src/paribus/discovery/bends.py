"""Whether straight lines are enough: the linear graph, tried against a test that sees curves."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np

from paribus.data import Floats
from paribus.discovery.evidence import Evidence
from paribus.discovery.finding import Parents
from paribus.errors import listing
from paribus.stats.independence import independence_test
from paribus.stats.independence_basis import centred_ranks

_ROWS_FOR_MISSED, _ROWS_FOR_FALSE = 3000, 20_000
_MOST_SUSPECTED, _MOST_DOUBTED = 40, 10
# A suspicion times the sample's size is about chi-squared on four degrees if there is no curve.
_CURVED = 30
# The chance of a false alarm in the whole graph, and the least dependence that is worth one.
_ALARM, _NOTABLE = 0.001, 0.1


def find_bend(evidence: Evidence, parents: Parents, rng: np.random.Generator) -> str | None:
    """A sentence on a dependence that the graph misses or invents because it is not linear."""
    some = evidence.at_most(_ROWS_FOR_MISSED, rng)
    suspicion = _suspicion(some, parents)
    missed = next(_missed(some, parents, suspicion), None)
    return missed or next(_invented(evidence, parents, suspicion * some.size, rng), None)


def _given(names: list[str]) -> str:
    return f" given {listing(sorted(names))}" if names else ""


def _missed(evidence: Evidence, parents: Parents, suspicion: Floats) -> Iterator[str]:
    """All pairs without an edge are screened at once, and the most suspect of them are tested."""
    names, place = evidence.names, np.argsort(list(TopologicalSorter(parents).static_order()))
    unlinked = place[:, None] < place
    for node, above in parents.items():
        unlinked[list(above), node] = False
    apart = np.argwhere(unlinked)
    for a, b in apart[np.argsort(-suspicion[unlinked], kind="stable")[:_MOST_SUSPECTED]].tolist():
        given = [names[i] for i in parents[b]]
        found = independence_test(evidence.rows, names[a], names[b], given)
        if found.p_value < _ALARM / len(apart) and found.strength > _NOTABLE:
            yield (
                f"{listing(sorted([names[a], names[b]]))} are dependent{_given(given)}, in a way "
                "that no straight line shows."
            )


def _suspicion(evidence: Evidence, parents: Parents) -> Floats:
    """How far one variable's extremes go with another's residual, or with that one's extremes."""
    mass = evidence.rows.sampling.mass

    def curves(values: Floats) -> list[Floats]:
        ranks = centred_ranks(values.round(9), mass)
        return [_standardised(curve, mass) for curve in (ranks, ranks**2)]

    own, left = [], []
    columns = [_standardised(evidence.rows[name].values, mass) for name in evidence.names]
    for node, values in enumerate(columns):
        design = np.array([np.ones(len(mass)), *(columns[i] for i in sorted(parents[node]))]).T
        own.append(curves(values))
        left.append(curves(values - design @ np.linalg.lstsq(design, values)[0]))
    causes, effects = (np.array(own) * mass).swapaxes(0, 1), np.array(left).swapaxes(0, 1)
    squares = sum((one @ other.T) ** 2 for one in causes for other in effects)
    return np.asarray(np.round(squares, 7))


def _standardised(values: Floats, mass: Floats) -> Floats:
    """With zero in the gaps."""
    seen = ~np.isnan(values)
    scaled = np.where(seen, values, 0) / np.abs(values[seen]).max(initial=1e-300)
    centred = seen * (scaled - mass @ scaled / max(mass @ seen, 1e-300))
    return np.asarray(centred / np.sqrt(max(mass @ centred**2, 1e-300)))


def _invented(
    evidence: Evidence, parents: Parents, curvature: Floats, rng: np.random.Generator
) -> Iterator[str]:
    """Two effects of one cause look linked if a straight line leaves some of that cause in both."""
    evidence, names = evidence.at_most(_ROWS_FOR_FALSE, rng), evidence.names
    near = {node: set(above) for node, above in parents.items()}
    for node, above in parents.items():
        for parent in above:
            near[parent].add(node)
    doubted, curved = set(), set()
    for b, above in parents.items():
        for a in above:
            for third in near[a] & near[b]:
                ends = {a, b, third}
                bend = max(curvature[i, j] for j in ends for i in parents[j] & ends)
                for given in ({third}, (parents[a] | above | {third}) - {a}):
                    p_value = evidence.correlations.wilks_p_value(a, b, sorted(given))
                    if p_value is not None and p_value < _ALARM / 10:
                        doubted.add((-p_value, len(given), a, b, tuple(sorted(given))))
                        if bend > _CURVED:
                            curved.add((-bend, -p_value, a, b, tuple(sorted(given))))
    # The weakest links go first. In a wide table those are mostly true, so those at a curve follow.
    more = min(max(len(names) - 2 * _MOST_DOUBTED, 0), _MOST_SUSPECTED)
    at_curves = [each[2:] for each in sorted(curved)[:more]]
    weakest = [each[2:] for each in sorted(doubted)[:_MOST_DOUBTED]]
    for a, b, conditions in dict.fromkeys([*weakest, *at_curves]):
        named = [names[i] for i in conditions]
        found = independence_test(evidence.rows, names[a], names[b], named)
        linear = independence_test(evidence.rows, names[a], names[b], named, method="linear")
        # One invented link in ten keeps a p-value under 0.1. At a curve, a steep fall is enough.
        steep = (a, b, conditions) in at_curves and linear.p_value < _ALARM**5
        gone = found.testable and found.p_value > (_ALARM if steep else 0.1)
        if gone and linear.p_value < _ALARM / 10:
            yield (
                f"{listing(sorted([names[a], names[b]]))} seem dependent{_given(named)} only as "
                "long as effects are taken to be straight lines."
            )
