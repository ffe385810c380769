"""Compiled kernels that send rows down a grown tree: pruning, leaf moments and their sums.

Rows travel together and are partitioned at each split, which needs no branch on the data.
"""

import numpy as np
from numpy import uint64 as index
from numpy.typing import NDArray

from paribus.heterogeneity.binning import MISSING
from paribus.heterogeneity.draws import Bits
from paribus.heterogeneity.grower import (
    CUT,
    FEATURE,
    INSTRUMENT,
    LEFT,
    MISSING_LEFT,
    OUTCOME,
    RIGHT,
    TREATMENT,
    WEIGHT,
    Codes,
    Floats,
    Rows,
)
from paribus.runtime.compiled import njit

Splits = NDArray[np.int32]
Moments = NDArray[np.float32]

# A leaf's moments are the instrument's covariances with the OUTCOME, with the TREATMENT, and with
# the treatment times the first pass's effects. A row's sums of them go on with the number of bags,
# then three products across a bag's two trees and three within each tree.
SMOOTHED, BAGS, ACROSS, WITHIN, N_SUMS = 2, 3, 4, 7, 10


@njit(inline="always")
def unpack(bits: Bits, start: int, end: int) -> Rows:
    """The rows of a set that lie from `start` up to `end`."""
    rows, count = np.empty(end - start + 1, np.uint32), index(0)
    for row in range(start, end):
        rows[count] = row
        count += index((bits[index(row >> 3)] >> (row & 7)) & 1)
    return rows[:count]


@njit
def route(
    splits: Splits, ranks: Codes, offsets: NDArray[np.int64], codes: Codes, rows: Rows
) -> Rows:
    """The leaf of each of `rows`.

    A category's codes pass through `ranks`, the tree's own order of its levels, which starts at the
    feature's entry in `offsets`.
    """
    size = len(rows)
    leaves = np.empty(size, np.uint32)
    places, spare = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for position in range(size):
        places[position] = position
    pending = np.empty((len(splits) + 1, 3), np.int64)
    pending[0, 0], pending[0, 1], pending[0, 2] = 0 if len(splits) else -1, 0, size
    waiting = 1
    while waiting:
        waiting -= 1
        node, start, end = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        if node < 0:
            for position in range(start, end):
                leaves[places[index(position)]] = -1 - node
            continue
        feature, cut = index(splits[node, FEATURE]), splits[node, CUT]
        offset = offsets[feature]
        # Adding one wraps the missing code round to zero, on the left of every cut.
        shift = np.int64(cut >= MISSING_LEFT)
        limit = (cut & MISSING) + shift
        left, right = index(start), index(0)
        for position in range(start, end):
            place = places[index(position)]
            code = codes[feature, rows[place]]
            if offset >= 0:
                code = ranks[index(offset + code)]
            flag = index((code + shift) & MISSING <= limit)
            places[left], spare[right] = place, place
            left += flag
            right += index(1) - flag
        for moved in range(right):
            places[left + index(moved)] = spare[index(moved)]
        middle = np.int64(left)
        if middle < end:
            pending[waiting, 0], pending[waiting, 1] = splits[node, RIGHT], middle
            pending[waiting, 2] = end
            waiting += 1
        if start < middle:
            pending[waiting, 0], pending[waiting, 1] = splits[node, LEFT], start
            pending[waiting, 2] = middle
            waiting += 1
    return leaves


@njit
def prune(splits: Splits, leaves: Rows) -> Splits:
    """Remove each leaf that holds under two of the rows; its sibling takes the parent's place."""
    size = len(splits)
    counts = np.zeros(2 * size + 1, np.int64)
    for leaf in leaves:
        counts[leaf] += 1
    # What stands in each split's place: itself, a descendant, or nothing.
    nothing, kept = size, 0
    standing, children = np.empty(size, np.int64), np.empty((size, 2), np.int64)
    for node in range(size - 1, -1, -1):
        for side in range(2):
            child = splits[node, LEFT + side]
            if child >= 0:
                children[node, side] = standing[child]
            else:
                children[node, side] = child if counts[-1 - child] >= 2 else nothing
        left, right = children[node, 0], children[node, 1]
        standing[node] = right if left == nothing else left if right == nothing else node
        kept += standing[node] == node
    pruned, number = np.empty((kept, 4), np.int32), np.empty(size, np.int64)
    leaf_count = 0
    for node in range(size - 1, -1, -1):
        if standing[node] == node:
            kept -= 1
            number[node] = kept
            pruned[kept, FEATURE], pruned[kept, CUT] = splits[node, FEATURE], splits[node, CUT]
            for side in range(2):
                child = children[node, side]
                leaf_count += child < 0
                pruned[kept, LEFT + side] = -leaf_count if child < 0 else number[child]
    return pruned


@njit
def fill(
    splits: Splits,
    ranks: Codes,
    offsets: NDArray[np.int64],
    moments: Moments,
    codes: Codes,
    filling: Bits,
    values: Floats,
    effects: Floats,
) -> None:
    """Give each leaf its `moments`, as weighted covariances among the rows in `filling`.

    Until there are first-pass `effects`, the smoothed moment is the outcome's: no correction.
    """
    rows = unpack(filling, 0, len(values))
    leaves = route(splits, ranks, offsets, codes, rows)
    sums = np.zeros((len(moments), 3, 3))
    for position in range(len(rows)):
        row, leaf = rows[position], leaves[position]
        y, w = values[row, OUTCOME], values[row, TREATMENT]
        weight, z = values[row, WEIGHT], values[row, INSTRUMENT]
        sums[leaf, 2, 0] += 1
        sums[leaf, 2, 1] += weight
        sums[leaf, 2, 2] += weight * z
        for column, value in enumerate((y, w, w * effects[row] if len(effects) else y)):
            sums[leaf, 0, column] += weight * value
            sums[leaf, 1, column] += weight * value * z
    for leaf in range(len(moments)):
        count, mean_z = sums[leaf, 2, 0], sums[leaf, 2, 2] / sums[leaf, 2, 1]
        for column in range(3):
            product = sums[leaf, 1, column] - mean_z * sums[leaf, 0, column]
            moments[leaf, column] = product / (count - 1) if count >= 2 else 0.0


@njit
def credit(
    splits: Splits, contrasts: Floats, leaves: Rows, rows: Rows, values: Floats, earned: Floats
) -> None:
    """Credit each feature with its large splits' contrasts times those that `rows` show there.

    The rows did not choose the splits, so a split on noise earns nothing on average, however many
    cut points or categories its feature offered.
    """
    size = len(splits)
    sums = np.zeros((3 * size + 1, 3))  # the splits, then the leaves
    for position in range(len(rows)):
        row, leaf = rows[position], size + leaves[position]
        weighted = values[row, WEIGHT] * values[row, INSTRUMENT]
        sums[leaf, 0] += weighted * values[row, OUTCOME]
        sums[leaf, 1] += weighted * values[row, TREATMENT]
        sums[leaf, 2] += 1
    for node in range(size - 1, -1, -1):
        left, right = splits[node, LEFT], splits[node, RIGHT]
        left = left if left >= 0 else size - 1 - left
        right = right if right >= 0 else size - 1 - right
        for column in range(3):
            sums[node, column] = sums[left, column] + sums[right, column]
        if 16 * sums[node, 2] >= len(rows) and sums[node, 1] != 0:
            excess = sums[left, 0] - sums[left, 1] * sums[node, 0] / sums[node, 1]
            earned[splits[node, FEATURE]] += contrasts[node] * excess


@njit
def try_out(
    splits: Splits,
    contrasts: Floats,
    ranks: Codes,
    offsets: NDArray[np.int64],
    codes: Codes,
    filling: Bits,
    values: Floats,
    earned: Floats,
) -> Splits:
    """Send fresh rows down a new tree, to credit its features and to prune it."""
    rows = unpack(filling, 0, len(values))
    leaves = route(splits, ranks, offsets, codes, rows)
    credit(splits, contrasts, leaves, rows, values, earned)
    return prune(splits, leaves)


@njit
def add_bag(
    sums: Floats,
    codes: Codes,
    among: Bits,
    start: int,
    end: int,
    offsets: NDArray[np.int64],
    first_splits: Splits,
    first_ranks: Codes,
    first: Moments,
    second_splits: Splits,
    second_ranks: Codes,
    second: Moments,
) -> None:
    """Add the leaves that some rows reach in a bag's two trees to those rows' sums."""
    rows = unpack(among, start, end)
    at_first = route(first_splits, first_ranks, offsets, codes, rows)
    at_second = route(second_splits, second_ranks, offsets, codes, rows)
    for position in range(len(rows)):
        row, one, two = rows[position], at_first[position], at_second[position]
        for column in range(BAGS):
            sums[row, column] += np.float64(first[one, column]) + second[two, column]
        sums[row, BAGS] += 1
        # The variance is that of the bias-corrected effect: this moment over the treatment's.
        y1 = 2.0 * first[one, OUTCOME] - first[one, SMOOTHED]
        y2 = 2.0 * second[two, OUTCOME] - second[two, SMOOTHED]
        w1, w2 = np.float64(first[one, TREATMENT]), np.float64(second[two, TREATMENT])
        sums[row, ACROSS] += y1 * y2
        sums[row, ACROSS + 1] += (y1 * w2 + y2 * w1) / 2
        sums[row, ACROSS + 2] += w1 * w2
        sums[row, WITHIN] += (y1 * y1 + y2 * y2) / 2
        sums[row, WITHIN + 1] += (y1 * w1 + y2 * w2) / 2
        sums[row, WITHIN + 2] += (w1 * w1 + w2 * w2) / 2
