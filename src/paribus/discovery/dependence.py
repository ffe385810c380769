"""The tests of independence, as PC and FCI ask for them: many at a time, on one scale."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import scipy

from paribus.data import Floats, Ints
from paribus.discovery.evidence import Counts, Evidence
from paribus.graphs import Graph
from paribus.stats.independence import independence_test
from paribus.stats.independence_tables import stratified_g_test

PValue = Callable[[int, int, tuple[int, ...]], float | None]
DESCRIPTIONS = {
    "fisher": "Fisher's z-test of partial correlations",
    "wilks": "Wilks's test of linear dependence, with labels as indicators",
    "g": "the G-test within strata",
    "flexible": "a test that allows for curves and interactions",
    "boosted": "a test that conditions by boosting",
}


@dataclass(frozen=True)
class Tests:
    """`dependence(first, second, given)` is at most 1 where independence is accepted.

    It falls as the p-value rises, and is infinite where the data cannot test. `strengths` ranks
    the pairs, `budget` is how many sets of one size an edge is tried against, and `batch` is how
    many tests are worth asking for at once.
    """

    dependence: Callable[[Ints, Ints, Ints], Floats]
    strengths: Floats
    budget: int
    batch: int = 1


def tests_of(evidence: Evidence, test: str, alpha: float, random_state: int) -> Tests:
    strengths, names = evidence.strengths, evidence.names
    if test == "fisher":
        return Tests(
            partial(evidence.correlations.fisher_ratios, alpha=alpha), strengths, 8192, 2**15
        )
    if test == "wilks":
        return Tests(_one_by_one(evidence.correlations.wilks_p_value, alpha), strengths, 256)
    if test == "g":
        return Tests(_one_by_one(partial(_g_p_value, evidence.counts), alpha), strengths, 256)

    def p_value(first: int, second: int, given: tuple[int, ...]) -> float | None:
        found = independence_test(
            evidence.rows,
            names[first],
            names[second],
            [names[i] for i in given],
            method=test,
            random_state=random_state,
        )
        return found.p_value if found.testable else None

    return Tests(_one_by_one(p_value, alpha), strengths, 32)


def oracle_of(graph: Graph, names: list[str]) -> Tests:
    """The answers that unlimited data from the graph would give."""

    def p_value(first: int, second: int, given: tuple[int, ...]) -> float:
        return graph.d_separated(names[first], names[second], [names[i] for i in given])

    return Tests(_one_by_one(p_value, 0.5), np.zeros((len(names), len(names))), 2**62)


def _one_by_one(p_value: PValue, alpha: float) -> Callable[[Ints, Ints, Ints], Floats]:
    accepted = -scipy.special.ndtri(alpha / 2)

    @cache
    def ratio(first: int, second: int, given: tuple[int, ...]) -> float:
        found = p_value(first, second, given)
        return np.inf if found is None else -scipy.special.ndtri(max(found, 1e-300) / 2) / accepted

    def dependence(first: Ints, second: Ints, given: Ints) -> Floats:
        asked = zip(first.tolist(), second.tolist(), given.tolist(), strict=True)
        return np.array([ratio(min(a, b), max(a, b), tuple(sorted(s))) for a, b, s in asked])

    return dependence


def _g_p_value(counts: Counts, first: int, second: int, given: tuple[int, ...]) -> float | None:
    """On the rows that have all these columns."""
    seen = counts.codes[[first, second, *given]].min(axis=0) >= 0
    if not seen.any():
        return None
    arrays = (
        counts.codes[first],
        counts.codes[second],
        counts.strata(given)[0],
        counts.units.round(),
    )
    one, other, strata, units = arrays if seen.all() else (array[seen] for array in arrays)
    found = stratified_g_test(one, other, strata, units)
    return None if found is None else found[0]
