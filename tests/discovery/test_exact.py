from itertools import combinations, permutations

import numpy as np
import pytest

from paribus.discovery.exact import best_graph
from paribus.discovery.knowledge import Knowledge
from paribus.discovery.scores import LinearScore, Strictness
from paribus.stats.independence_moments import Correlations


@pytest.mark.parametrize("seed", range(12))
def test_no_order_and_choice_of_parents_scores_better(seed):
    rng = np.random.default_rng(seed)
    widths, rows = rng.integers(1, 2 + seed % 3, 5), (11, 60, 5000)[seed // 4]
    mixing = rng.normal(size=(widths.sum(),) * 2) * (rng.random((widths.sum(),) * 2) < 0.4)
    mixing += 0.5 * np.eye(len(mixing))
    score = LinearScore(Correlations.of(mixing @ mixing.T, widths, rows), Strictness())
    knowledge = Knowledge.read("a -> b", "c -> e", [["d"], ["a"]]) if seed % 2 else Knowledge()
    rules = knowledge.on(list("abcde"))

    def best_among(node, earlier):
        if not set(np.flatnonzero(rules.before[:, node])) <= set(earlier):
            return np.inf
        offered = [other for other in earlier if rules.allowed[other, node]]
        families = [f for size in range(5) for f in combinations(offered, size)]
        needed = set(np.flatnonzero(rules.required[:, node]))
        return min(score.alone(node, family) for family in families if needed <= set(family))

    best = min(
        sum(best_among(node, order[:place]) for place, node in enumerate(order))
        for order in permutations(range(5))
    )
    found = best_graph(score, rules)
    assert sum(score.alone(n, tuple(above)) for n, above in found.items()) == pytest.approx(best)
