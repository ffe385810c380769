"""The inner loops of the search over orderings: moving a variable, and choosing its parents.

Each variable takes its parents from those before it, by growing and shrinking its last set. A move
is scored one swap at a time, as in FLOP (Wienöbst, Henckel and Weichwald 2025). A swap can change
something only if it takes a parent away or offers a variable that is wanted, so each variable
keeps a list of what it wants, and all other swaps cost nothing.

The functions run as they are for any score, and are compiled for the linear Gaussian one.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

# Scores are minus twice a log-likelihood, over the number of units, plus a penalty.
TIE = 1e-9
_FLOOR = 1e-12


def refit(model: Any, node: int, parents: Any, wanted: Any, rank: Any) -> float:
    """Mend `parents` for the variables of lower `rank`, mark those `wanted`, and give the score."""
    return float(model.refit(node, parents, wanted, rank))


def _refit_linear(model: Any, node: int, parents: Any, wanted: Any, rank: Any) -> float:
    """`refit` from a correlation matrix, by a Cholesky factor that grows a row at a time.

    A parent is worth having if it leaves less than `keep[node, parent] * crowding[k]` of the
    residual variance, where `k` parents are there already.
    """
    matrix, keep, crowding, rows, inverse, left, shared, chosen = model
    size, most = len(matrix), len(crowding) - 1
    while True:
        count = held = 0
        for j in range(size):
            left[j], shared[j] = 1.0, matrix[node, j]
        for j in range(size):
            if parents[j] and rank[j] < rank[node]:
                chosen[count] = j
                count += 1
            else:
                parents[j] = False
        while True:
            while held < count:
                new, row = chosen[held], rows[held]
                for j in range(size):
                    row[j] = matrix[new, j]
                for i in range(held):
                    slope, earlier = rows[i, new], rows[i]
                    for j in range(size):
                        row[j] -= slope * earlier[j]
                scale = 1 / math.sqrt(max(left[new], _FLOOR))
                own = row[node] * scale
                for j in range(size):
                    row[j] *= scale
                    left[j] -= row[j] * row[j]
                    shared[j] -= own * row[j]
                for i in range(held):
                    total = 0.0
                    for m in range(i, held):
                        total += rows[m, new] * inverse[m, i]
                    inverse[held, i] = -total * scale
                inverse[held, held] = scale
                held += 1
            variance = max(left[node], _FLOOR)
            worst, drop = 1 - TIE, -1
            for i in range(count):
                slope = spread = 0.0
                for m in range(i, count):
                    slope += inverse[m, i] * rows[m, node]
                    spread += inverse[m, i] ** 2
                ratio = 1 + slope * slope / (spread * variance)
                ratio *= keep[node, chosen[i]] * crowding[count - 1]
                if ratio < worst:
                    worst, drop = ratio, chosen[i]
            if drop >= 0:
                parents[drop] = False
                break
            limit, needed = crowding[count] * (1 - TIE), keep[node]
            for j in range(size):
                gain = shared[j] * shared[j] - left[j] * variance * (1 - needed[j] * limit)
                wanted[j] = (gain > 0) & (left[j] > _FLOOR)
            best, add = np.inf, -1
            for j in range(size if count < most and variance > _FLOOR else 0):
                if wanted[j] and rank[j] < rank[node] and not parents[j]:
                    ratio = (1 - shared[j] * shared[j] / (left[j] * variance)) / needed[j]
                    if ratio < best:
                        best, add = ratio, j
            if add < 0:
                score = math.log(variance)
                for i in range(count):
                    score -= math.log(keep[node, chosen[i]] * crowding[i])
                return score
            parents[add], chosen[count] = True, add
            count += 1


def _slide(
    model: Any, state: Any, work: Any, node: int, step: int, stop: int, patience: int
) -> tuple[float, int]:
    """Slide a variable along the order, giving the best change of score and where it was met.

    With a `stop` of -1 nothing is changed, and the slide ends once `patience` swaps have changed
    some parents without doing better. Otherwise the variable is moved to `stop`.
    """
    order, rank, parents, wanted, scores, before = state
    moving, size, start = stop >= 0, len(order), int(rank[node])
    mine, my_wants, theirs, their_wants = work[0], work[1], work[2], work[3]
    if moving:
        mine, my_wants = parents[node], wanted[node]
    else:
        for j in range(size):
            mine[j], my_wants[j] = parents[node, j], wanted[node, j]
    score = first = scores[node]
    others = best = 0.0
    best_place, place, idle = start, start, 0
    while place != stop and 0 <= place + step < size and (moving or idle < patience):
        place += step
        other = order[place]
        if before[other, node] if step < 0 else before[node, other]:
            break
        rank[node] = place + step / 2
        i_change = mine[other] if step < 0 else my_wants[other]
        they_change = wanted[other, node] if step < 0 else parents[other, node]
        if i_change:
            score = refit(model, node, mine, my_wants, rank)
        if they_change:
            if moving:
                theirs, their_wants = parents[other], wanted[other]
            else:
                for j in range(size):
                    theirs[j] = parents[other, j]
            changed = refit(model, other, theirs, their_wants, rank)
            others += changed - scores[other]
            if moving:
                scores[other] = changed
        if i_change or they_change:
            idle += 1
            if score - first + others < best - TIE:
                best, best_place, idle = score - first + others, place, 0
    rank[node] = start
    if moving:
        scores[node] = score
        for place in range(start, stop, step):
            order[place] = order[place + step]
            rank[order[place]] = place
        order[stop], rank[node] = node, stop
    return best, best_place


def visit(model: Any, state: Any, work: Any, nodes: Any, patience: int, gains: Any) -> None:
    """Find each variable's best move and its gain, and make the move unless `gains` has room.

    With no patience, only refit each variable where it stands.
    """
    _, rank, parents, wanted, scores, _ = state
    for i in range(len(nodes)):
        node = nodes[i]
        if patience == 0:
            scores[node] = refit(model, node, parents[node], wanted[node], rank)
            continue
        best, target, direction = 0.0, -1, 0
        for turn in range(3):  # One call, so that the slide is compiled once.
            if turn == 2 and (target < 0 or len(gains)):
                break
            step, stop = (2 * turn - 1, -1) if turn < 2 else (direction, target)
            change, place = _slide(model, state, work, node, step, stop, patience)
            if turn < 2 and change < best - TIE:
                best, target, direction = change, place, step
        if len(gains):
            gains[i] = -best


@cache
def compiled_visit() -> Callable[..., None]:
    from numba.extending import overload, register_jitable

    from paribus.runtime.compiled import self_contained

    options = {"error_model": "numpy"}
    overload(refit, jit_options=options, strict=False)(lambda *_: _refit_linear)
    register_jitable(**options)(_slide)
    return self_contained(visit)
