"""Choosing the predictors to search among, when there are too many for every subset."""

import numpy as np

from paribus.data import Floats
from paribus.invariance.problem import Problem
from paribus.stats.independence_basis import centred_ranks


def screen(problem: Problem, keep: int, *, curved: bool) -> list[str]:
    """The `keep` predictors that bear most on the outcome. The environments are not looked at.

    Forward selection finds causes that matter only given the others. An effect of the outcome that
    is almost a copy of it hides every cause from forward selection, though, so it takes turns with
    the predictors' association on their own.
    """
    design, mass = problem.design, problem.sampling.mass
    matrix, owner = design.matrix[:, :-1], design.owner
    if curved:
        ranks = np.array([centred_ranks(column, mass) for column in matrix.T]).T
        matrix, owner = np.hstack([matrix, ranks**2, ranks**3]), np.tile(owner, 3)
    root = np.sqrt(mass)[:, None]
    left, outcome = (matrix - mass @ matrix) * root, design.matrix[:, -1] * root[:, 0]
    penalty = 1 / problem.sampling.effective_size()

    def gains() -> Floats:
        """What each predictor adds, less what chance would give as many terms."""
        squares = np.einsum("ij,ij->j", left, left)
        explained = (outcome @ left) ** 2 / np.maximum(squares, 1e-9)
        excess = np.bincount(owner, explained - penalty * (outcome @ outcome))
        return np.asarray(excess / np.sqrt(np.bincount(owner)))

    alone = np.argsort(-gains().round(12), kind="stable").tolist()
    forward: list[int] = []
    for _ in range(keep):
        candidates = gains().round(12)
        candidates[forward] = -np.inf
        forward.append(int(candidates.argmax()))
        for term in np.flatnonzero(owner == forward[-1]):
            if (length := np.linalg.norm(left[:, term])) > 1e-5:
                direction = left[:, term] / length
                outcome = outcome - direction * (direction @ outcome)
                left -= np.outer(direction, direction @ left)
    turns = dict.fromkeys(j for pair in zip(forward, alone, strict=False) for j in pair)
    return [problem.predictors[j] for j in list(turns)[:keep]]
