"""The best graph of all on a few variables, by dynamic programming (Silander and Myllymäki 2006).

The linear score of every family follows from the determinants of all subsets of the variables. A
subset is a number with a bit for each variable, so each step is one operation on whole arrays.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from paribus.data import Floats, Ints
from paribus.data.column import Mask
from paribus.discovery.knowledge import Constraints
from paribus.discovery.scores import LinearScore
from paribus.stats.independence_moments import Correlations

# The work doubles with each variable, and the memory grows with the square of the terms.
_MOST_VARIABLES, _MOST_TERMS = 14, 120
_FLOOR = 1e-12
# On this grid sums are exact, so equivalent graphs tie and rounding cannot choose among them.
_GRID = 2.0**-36


def affordable(correlations: Correlations) -> bool:
    return len(correlations.widths) <= _MOST_VARIABLES and len(correlations.matrix) <= _MOST_TERMS


def best_graph(score: LinearScore, constraints: Constraints) -> dict[int, set[int]]:
    """Each variable's parents in a graph that obeys the constraints and that no other beats."""
    size = len(constraints.allowed)
    nodes, (sets, holds, layers) = np.arange(size), _subsets(size)
    families = _families(score, constraints)
    # For each variable and set, the best score with parents from within that set.
    best = families.copy()
    for node in range(size):
        pairs = best.reshape(size, -1, 2, 1 << node)
        np.minimum(pairs[:, :, 1], pairs[:, :, 0], out=pairs[:, :, 1])
    best[~_includes(sets, constraints.before)] = np.inf
    # For each set, the best graph on it alone, and the variable that comes last in that graph.
    total, last = np.zeros(len(sets)), np.zeros(len(sets), dtype=np.intp)
    for layer, members, rest in layers:
        options = total[rest] + best[members, rest]
        total[layer] = options.min(1)
        last[layer] = members[np.arange(len(layer)), options.argmin(1)]
    parents, left = {}, len(sets) - 1
    while left:
        left ^= 1 << (node := int(last[left]))
        within = sets[sets & left == sets]
        parents[node] = set(nodes[holds[within[families[node, within].argmin()]]].tolist())
    return dict(sorted(parents.items()))


def _families(score: LinearScore, constraints: Constraints) -> Floats:
    """The score of each variable with each set as its parents; infinite where that is ruled out."""
    size = len(constraints.allowed)
    sets, holds, _ = _subsets(size)
    volumes, bits = _on_grid(_log_determinants(score.correlations)), 1 << np.arange(size)[:, None]
    counts = holds.sum(1)
    # Required parents are kept, however few the rows.
    beyond = (counts >= len(score.crowding)) & (counts > constraints.required.sum(0)[:, None])
    crowded = np.r_[0, score.crowding[:-1].cumsum()].take(counts, mode="clip")
    families = volumes[sets | bits] - volumes + _on_grid(score.costs) @ holds.T + _on_grid(crowded)
    usable = _includes(sets, constraints.required) & _includes(~sets, ~constraints.allowed)
    return np.where(usable & ~beyond, families, np.inf)


def _includes(sets: Ints, marked: Mask) -> Mask:
    """For each column of `marked` and each set, whether the set has all that the column marks."""
    needed = ((1 << np.arange(len(marked))) @ marked)[:, None]
    return np.asarray(sets & needed == needed)


def _log_determinants(correlations: Correlations) -> Floats:
    """Those of every subset: each variable in turn is left out, or regressed out of the rest."""
    order = np.argsort(-correlations.widths, kind="stable")  # The matrices shrink soonest.
    left = correlations.take(order).matrix[None]
    sets, volumes = np.zeros(1, dtype=np.intp), np.zeros(1)
    for node, width in zip(order.tolist(), correlations.widths[order].tolist(), strict=True):
        taken, more = left, volumes
        for _ in range(width):
            variance = np.maximum(taken[:, :1, :1], _FLOOR)
            taken = taken[:, 1:, 1:] - taken[:, 1:, :1] / variance * taken[:, :1, 1:]
            # Only rounding can leave this range, in sets with more terms than there are rows.
            taken, more = taken.clip(-1, 1), more + np.log(variance.ravel())
        left = np.concatenate([left[:, width:, width:], taken])
        sets, volumes = np.concatenate([sets, sets | 1 << node]), np.concatenate([volumes, more])
    found = np.empty(len(sets))
    found[sets] = volumes
    return found


def _on_grid(values: Floats) -> Floats:
    return np.asarray(np.rint(values / _GRID) * _GRID)


@cache
def _subsets(size: int) -> tuple[Ints, Mask, list[tuple[Ints, Ints, Ints]]]:
    """All sets and what each holds; and by size, the sets, their members and each less a member."""
    sets = np.arange(1 << size)
    holds = sets[:, None] >> np.arange(size) & 1 == 1
    layers = []
    for count in range(1, size + 1):
        layer = sets[holds.sum(1) == count]
        members = holds[layer].nonzero()[1].reshape(-1, count)
        layers.append((layer, members, layer[:, None] ^ 1 << members))
    return sets, holds, layers
