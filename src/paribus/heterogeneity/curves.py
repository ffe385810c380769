"""How well a ranking finds those who gain most (Yadlowsky et al. 2025; Radcliffe 2007).

Each quantity is a mean of doubly robust scores, weighted by a function of the rank. The ranking
must come from a model that never saw these rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from paribus.data import Floats, Sampling
from paribus.stats.estimate import Estimate

SHARES = np.arange(1, 21) / 20
N_GROUPS, MIN_GROUP_SIZE = 5, 10


@dataclass(frozen=True, eq=False)
class Curve:
    """A value with its pointwise interval, for each share of the population taken from the top."""

    share: Floats
    estimate: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Ranking:
    """`qini` is the gain for each head of the population from treating the top share.

    `toc`, the targeting operator characteristic, is the effect in the top share less the average
    effect. `autoc` is the area under it, and `qini_coefficient` the area between the Qini curve and
    that of treating at random. Both are zero for a ranking that is no better than chance.
    """

    qini: Curve
    toc: Curve
    autoc: Estimate
    qini_coefficient: Estimate


def judge_ranking(scores: Floats, priority: Floats, sampling: Sampling, level: float) -> Ranking:
    """The curves and their areas. Rows of equal priority are taken in random order, on average."""
    values, group = np.unique(-priority, return_inverse=True)
    mass = np.bincount(group, sampling.mass)
    edges = np.concatenate([[0.0], np.cumsum(mass)])
    # Ranks are estimated too. Their share of the error depends on the effect at each rank, for
    # which a straight line in the priority is enough.
    spread = values - np.sum(mass * values)
    variance = np.sum(mass * spread**2)
    effect = spread * (sampling.mean(scores * spread[group]) / variance if variance > 0 else 0.0)
    effect += sampling.mean(scores)

    def weighted(integral: Callable[[Floats], Floats]) -> Estimate:
        """The mean score under the rank weights that have this integral from zero."""
        width = np.diff(edges)
        weight = np.diff(integral(edges)) / np.where(width > 0, width, 1.0)
        weight[np.abs(weight) < 1e-12] = 0  # so that a flat ranking scores exactly zero
        steps = (weight[1:] + weight[:-1]) / 2 * np.diff(effect)
        shift = np.concatenate([[0.0], np.cumsum(steps)])
        influence = weight[group] * (scores - effect[group]) + shift[group]
        estimate = sampling.mean(weight[group] * scores)
        return Estimate(estimate, influence - sampling.mean(influence), sampling, level=level)

    def curve(integral: Callable[[Floats, float], Floats]) -> Curve:
        points = (weighted(lambda rank, q=q: integral(rank, q)) for q in SHARES)  # type: ignore[misc]
        return Curve(SHARES, *np.array([(p.estimate, *p.interval) for p in points]).T)

    return Ranking(
        qini=curve(np.minimum),
        toc=curve(lambda rank, share: np.minimum(rank, share) / share - rank),
        autoc=weighted(lambda rank: -xlogy(rank, rank)),
        qini_coefficient=weighted(lambda rank: rank * (1 - rank) / 2),
    )


def effects_by_rank(
    scores: Floats, priority: Floats, sampling: Sampling, level: float
) -> dict[str, Estimate]:
    """The effect in each fifth of the ranking, from the top. Ties merge fifths."""
    _, group = np.unique(-priority, return_inverse=True)
    mass = np.bincount(group, sampling.mass)
    fifth = np.minimum((N_GROUPS * (np.cumsum(mass) - mass / 2)).astype(int), N_GROUPS - 1)[group]
    effects, start = {}, 0.0
    for number in np.unique(fifth):
        rows = fifth == number
        end = start + sampling.mean(rows)
        if sampling.independent_among(rows) >= MIN_GROUP_SIZE:
            effects[f"{start:.0%} to {end:.0%}"] = Estimate.mean(scores, sampling, rows).at_level(
                level
            )
        start = end
    return effects
