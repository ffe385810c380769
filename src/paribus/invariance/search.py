"""The order in which sets are tested, and the sets that need no test."""

from collections.abc import Callable

import numpy as np

from paribus.data import Ints
from paribus.invariance.verdicts import Verdicts
from paribus.runtime.progress import progress
from paribus.runtime.threads import parallel_map

Test = Callable[[Ints], Verdicts]


def _by_size(n_predictors: int) -> list[Ints]:
    masks = np.arange(2**n_predictors)
    return [masks[np.bitwise_count(masks) == size] for size in range(n_predictors + 1)]


def every_set(test: Test, n_predictors: int, block: int, n_jobs: int | None) -> Verdicts:
    masks = np.arange(2**n_predictors)
    with progress("Testing sets", len(masks)) as advance:

        def run(part: Ints) -> Verdicts:
            verdicts = test(part)
            advance(len(part))
            return verdicts

        blocks = np.split(masks, range(block, len(masks), block))
        return Verdicts.joined(parallel_map(run, blocks, n_jobs))


def pruned(test: Test, n_predictors: int, alpha: float) -> Verdicts:
    """Small sets first. One that holds all the causes so far cannot change them, and is skipped."""
    parts, causes = [], None
    with progress("Testing sets", 2**n_predictors) as advance:
        for mask in np.concatenate(_by_size(n_predictors)).tolist():
            if causes is None or mask & causes != causes:
                parts.append(test(np.array([mask])))
                if parts[-1].p_values[0] > alpha:
                    causes = mask if causes is None else causes & mask
            advance()
    return Verdicts.joined(parts)


def monotone(test: Test, n_predictors: int, alpha: float) -> Verdicts:
    """For a test under which a set is accepted whenever a part of it is.

    A predictor is then a cause if the set of all the others is rejected. Only sets that hold
    every cause and no accepted set need a test, and the rest inherit their parts' verdicts.
    """
    everything = 2**n_predictors - 1
    p_values, misfit = np.zeros(everything + 1), np.full(everything + 1, np.inf)
    known = np.zeros(everything + 1, dtype=bool)

    def run(masks: Ints) -> None:
        for verdict in map(test, masks[~known[masks], None]):
            holding = np.arange(everything + 1) & verdict.masks[0] == verdict.masks[0]
            p_values[holding] = np.maximum(p_values[holding], verdict.p_values[0])
            misfit[holding] = np.minimum(misfit[holding], verdict.misfit[0])
            known[verdict.masks] = True
            known[p_values > alpha] = True

    all_but_one = everything ^ 1 << np.arange(n_predictors)
    run(np.array([0, *all_but_one, everything] if n_predictors > 1 else [0, 1]))
    if p_values[everything] > alpha:
        causes = int(np.sum(everything ^ all_but_one[p_values[all_but_one] <= alpha]))
        for masks in _by_size(n_predictors):
            run(masks[masks & causes == causes])
    masks = np.flatnonzero(known)
    return Verdicts(masks, p_values[masks], np.bitwise_count(masks) * 1.0, misfit[masks])
