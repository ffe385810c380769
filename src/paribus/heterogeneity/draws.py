"""Compiled draws of a little bag: half of the clusters, then half of those for each tree."""

import numpy as np
from numpy import uint64 as index
from numpy.typing import NDArray

from paribus.data import Ints, Mask
from paribus.heterogeneity.grower import Rows
from paribus.runtime.compiled import njit

# A set of rows, as `np.packbits(mask, bitorder="little")` gives it.
Bits = NDArray[np.uint8]


@njit
def halve(among: NDArray[np.uint8], size: int, seed: int, chosen: NDArray[np.uint8]) -> None:
    """Flag a uniformly random half of the `size` flagged items (Knuth's selection sampling)."""
    state, left, wanted = index(seed), index(size), index(size // 2)
    for item in range(len(among)):
        state = state * index(6364136223846793005) + index(1442695040888963407)
        flag = index(((state >> index(32)) * left) >> index(32) < wanted) & index(among[item])
        chosen[item] = flag
        wanted -= flag
        left -= index(among[item])


@njit
def draw_bag(
    cluster: Ints, n_clusters: int, usable: Mask, seeds: NDArray[np.int64], opposite: bool
) -> tuple[Rows, NDArray[np.int64], Bits]:
    """The rows that choose each tree's splits, with their number, and three sets of rows.

    The sets are the rows that fill each tree's leaves, and those that the bag leaves out. Bags with
    the same first seed draw the same half, or the `opposite` one.
    """
    drawn, choosing = np.ones(n_clusters, np.uint8), np.empty(n_clusters, np.uint8)
    halve(drawn, n_clusters, seeds[0], choosing)
    size = 0
    for item in range(n_clusters):
        drawn[item] = choosing[item] != opposite
        size += drawn[item]
    rows, counts = np.empty((2, len(cluster) + 1), np.uint32), np.zeros(2, np.int64)
    sets = np.zeros((3, (len(cluster) + 7) // 8), np.uint8)
    for tree in range(2):
        halve(drawn, size, seeds[1 + tree], choosing)
        count = index(0)
        for row in range(len(cluster)):
            own = index(cluster[row])
            rows[tree, count] = row
            count += index(choosing[own] & usable[row])
            sets[tree, row >> 3] |= ((drawn[own] ^ choosing[own]) & usable[row]) << (row & 7)
            sets[2, row >> 3] |= (drawn[own] ^ 1) << (row & 7)
        counts[tree] = count
    return rows, counts, sets
