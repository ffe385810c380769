"""The mixtures of thresholds that gain most while the groups' rates stay within a tolerance.

Both solvers take, for each group, its corners' rates and gains, and return the corners' chances.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paribus.data import Floats
from paribus.errors import NotEstimable


class Corners(NamedTuple):
    """One group's choices: a row of `rates` for each rate that is held equal, and their `gain`."""

    rates: Floats
    gain: Floats


def along_fronts(groups: Sequence[Corners], tolerance: float) -> list[Floats]:
    """For one rate, in which each group's gain is concave.

    Given a floor, a group takes the rate nearest to its peak within `tolerance` above the floor.
    The total is concave in the floor, so the best is the lowest at which it stops rising.
    """
    rate = np.concatenate([group.rates[0] for group in groups])
    gain = np.concatenate([group.gain for group in groups])
    edges = np.flatnonzero(rate[1:] > rate[:-1] + 1e-12)
    slope = (gain[edges + 1] - gain[edges]) / (rate[edges + 1] - rate[edges])
    start, stop = rate[[edges, edges + 1]] - tolerance * (slope > 0)
    floors = np.sort(np.maximum(np.concatenate([[0], start, stop]), 0))
    flat = 1e-12 * np.abs(gain).max()
    floor = floors[
        bisect_left(floors, True, key=lambda f: slope[(start <= f) & (f < stop)].sum() <= flat)
    ]
    found = []
    for (rates,), gains in groups:
        peak = rates[(gains >= gains.max() - flat).argmax()]
        target = min(max(peak, floor), floor + tolerance, rates[-1])
        chances, above = np.zeros(len(rates)), int(rates.searchsorted(target - 1e-12))
        chances[above] = 1
        if rates[above] > target:
            chances[above - 1] = (rates[above] - target) / (rates[above] - rates[above - 1])
            chances[above] -= chances[above - 1]
        found.append(chances)
    return found


def within_hulls(groups: Sequence[Corners], tolerance: float) -> list[Floats]:
    """For several rates: a linear programme in each corner's chance and each rate's floor."""
    from scipy.optimize import milp
    from scipy.sparse import csc_array

    sizes, k, m = [len(group.gain) for group in groups], len(groups), len(groups[0].rates)
    # For each group, a row holds each rate less its floor, and a last one the sum of chances.
    corners = np.ones((sum(sizes), m + 1))
    corners[:, :m] = np.concatenate([group.rates for group in groups], axis=1).T
    rows = np.repeat(np.arange(k), sizes)[:, None] + k * np.arange(m + 1)
    starts = np.cumsum([0, *[m + 1] * len(corners), *[k] * m], dtype=np.int32)
    # The solver's tolerances are absolute, so the rows are scaled to make them negligible.
    entries = 1e3 * np.append(corners, -np.ones(k * m))
    matrix = csc_array((entries, np.append(rows, np.arange(k * m)).astype(np.int32), starts))
    low, high = 1e3 * np.repeat([[0, 1], [tolerance, 1]], [k * m, k], axis=1)
    gain = np.concatenate([*(group.gain for group in groups), np.zeros(m)])
    solution = milp(
        -1e3 * gain / (np.abs(gain).max() or 1),
        constraints=(matrix, low, high),
        options={"presolve": False},
    )
    if not solution.success:
        raise NotEstimable(f"No policy was found: {solution.message} Try a tolerance.")
    return np.split(solution.x, np.cumsum(sizes))[:-1]
