"""Compiled kernels that choose the splits of one tree (Athey, Tibshirani and Wager 2019).

Each feature keeps its rows in sorted order, and a split passes that order on to the children. So no
node sorts, every cut point is tried, and a tree costs rows × features × depth.

Indices are unsigned throughout, because Numba tests a signed one for being negative at each use.
"""

import numpy as np
from numpy import uint64 as index
from numpy.typing import NDArray

from paribus.heterogeneity.binning import MISSING
from paribus.runtime.compiled import njit

# Columns of the table of centred values. Without an instrument, the treatment is its own.
OUTCOME, TREATMENT, INSTRUMENT, WEIGHT = range(4)
# Columns of a tree's table of splits. A child of -1 - k is leaf k.
FEATURE, CUT, LEFT, RIGHT = range(4)
# Added to a cut that sends missing values to the left.
MISSING_LEFT = 1 << 16
# The share of the node's variation in treatment that each child must keep.
MIN_SHARE = 0.05
# Gains closer than this are tied, so that rounding, and with it the units, never picks a split.
TIE = 1 + 1e-9

Floats = NDArray[np.float64]
Rows = NDArray[np.uint32]
Codes = NDArray[np.uint16]


@njit
def relabel(values: Floats, rows: Rows, work: Floats) -> tuple[float, float, int]:
    """Put each row's weighted pseudo-outcome, weight and centred instrument in `work`.

    Returns the node's weight, the variation of its instrument (0 where the node has no effect to
    estimate) and the number of rows below the instrument's mean.
    """
    total = mean_y = mean_w = mean_z = 0.0
    for row in rows:
        weight = values[row, WEIGHT]
        total += weight
        mean_y += weight * values[row, OUTCOME]
        mean_w += weight * values[row, TREATMENT]
        mean_z += weight * values[row, INSTRUMENT]
    mean_y, mean_w, mean_z = mean_y / total, mean_w / total, mean_z / total
    zy = zw = zz = 0.0
    below = 0
    for row in rows:
        weight, z = values[row, WEIGHT], values[row, INSTRUMENT] - mean_z
        zy += weight * z * (values[row, OUTCOME] - mean_y)
        zw += weight * z * (values[row, TREATMENT] - mean_w)
        zz += weight * z * z
        below += z < 0
        work[row, 1], work[row, 2] = weight, z
    # The values come scaled to unit variance, so this tolerance holds in any units.
    if abs(zw) <= 1e-12 * total:
        return total, 0.0, below
    effect = zy / zw
    for row in rows:
        residual = values[row, OUTCOME] - mean_y - effect * (values[row, TREATMENT] - mean_w)
        work[row, 0] = work[row, 1] * work[row, 2] * residual
    return total, zz, below


@njit(inline="always")
def smallest_child(
    rows: Rows, first: int, step: int, size: int, work: Floats, min_rows: int, variation: float
) -> int:
    """How many rows, counted from one end, a child needs in order to be allowed."""
    below, total, sum_z, sum_zz = 0, 0.0, 0.0, 0.0
    for count in range(1, size + 1):
        row = rows[index(first + step * (count - 1))]
        weight, z = work[row, 1], work[row, 2]
        below += z < 0
        total += weight
        sum_z += weight * z
        sum_zz += weight * z * z
        kept = sum_zz * total - sum_z * sum_z >= MIN_SHARE * variation * total
        if (min(below, count - below) >= min_rows) & kept:
            return count
    return size


@njit
def scan(
    rows: Rows,
    codes: Codes,
    work: Floats,
    total: float,
    variation: float,
    min_rows: int,
    best: float,
) -> tuple[float, int]:
    """The best gain above `best` among the cuts of `rows`, and the size of its left child, or 0."""
    size = len(rows)
    lowest, highest, bounded = 2 * min_rows, size - 2 * min_rows, False
    found, left_sum, left_weight = 0, 0.0, 0.0
    for count in range(1, size - 2 * min_rows + 1):
        row = rows[index(count - 1)]
        left_sum += work[row, 0]
        left_weight += work[row, 1]
        # Pseudo-outcomes sum to zero, so the left sum gives the right one too.
        spread = left_weight * (total - left_weight)
        if (count >= lowest) & (left_sum * left_sum > best * spread):
            if spread <= 0 or codes[row] == codes[rows[index(count)]]:
                continue
            # The allowed cuts form one range, worth finding only for a feature that could win.
            if not bounded:
                lowest = smallest_child(rows, 0, 1, size, work, min_rows, variation)
                highest = size - smallest_child(rows, size - 1, -1, size, work, min_rows, variation)
                bounded = True
            if count > highest:
                break
            if count >= lowest:
                best, found = TIE * left_sum * left_sum / spread, count
    return best, found


@njit
def select(order: Rows, place: Rows, size: int, out: Rows) -> None:
    """Copy one feature's order for the rows of this tree, renumbered by their `place` in it."""
    filled = index(0)
    for row in order:
        out[filled] = place[row]
        filled += index(place[row] < size)


@njit
def partition(
    source: Rows, target: Rows, start: int, middle: int, end: int, goes_left: NDArray[np.uint8]
) -> None:
    """Pass each feature's order on to the two children, without a branch on the data."""
    for feature in range(len(source)):
        left, right = index(start), index(middle)
        for position in range(start, end):
            row = source[index(feature), index(position)]
            flag = index(goes_left[row])
            target[index(feature), left if flag else right] = row
            left += flag
            right += index(1) - flag


@njit
def grow(
    order: Rows, codes: Codes, values: Floats, min_rows: int, candidates: int, seed: int
) -> tuple[NDArray[np.int32], Floats]:
    """The table of splits of one tree, parents first, and the contrast of each split.

    A contrast is the left child's mean pseudo-outcome less the right child's.
    `order[0]` holds the sorted rows of each feature and `order[1]` is working space.
    """
    width, size = codes.shape
    capacity = size // (2 * min_rows) + 1
    splits, contrasts = np.empty((capacity, 4), np.int32), np.empty(capacity)
    pending = np.empty((capacity + 1, 5), np.int64)
    work, rotated = np.empty((size, 3)), np.empty(size, np.uint32)
    goes_left, features = np.empty(size, np.uint8), np.empty(width, np.int64)
    for feature in range(width):
        features[feature] = feature
    state = index(seed)
    used, waiting = 0, 1
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = 0, size, 0, -1
    while waiting and size >= 4 * min_rows:
        waiting -= 1
        start, end, side = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        total, variation, below = relabel(values, order[side, 0, start:end], work)
        if variation == 0 or min(below, end - start - below) < 2 * min_rows:
            continue
        best, chosen, cut, left_size = 1e-20, -1, 0, 0
        for draw in range(candidates):
            # A shuffle, even of all features, so that ties favour none of them.
            state = state * index(6364136223846793005) + index(1442695040888963407)
            pick = draw + np.int64(((state >> index(32)) * index(width - draw)) >> index(32))
            feature = features[pick]
            features[pick], features[draw] = features[draw], feature
            rows, column = order[side, feature, start:end], codes[feature]
            if column[rows[0]] == column[rows[-1]]:
                continue
            for missing_left in range(1 + (column[rows[-1]] == MISSING)):
                if missing_left:
                    missing = 1
                    while column[rows[-1 - missing]] == MISSING:
                        missing += 1
                    for position in range(len(rows)):
                        rotated[position] = rows[position - missing]
                    rows = rotated[: len(rows)]
                best, count = scan(rows, column, work, total, variation, min_rows, best)
                if count and column[rows[count - 1]] != MISSING:
                    low, high = np.int64(column[rows[count - 1]]), np.int64(column[rows[count]])
                    cut = MISSING - 1 if high == MISSING else int(low + high - 1) // 2
                    # With no missing value here to learn from, they follow the majority.
                    unseen = not missing_left and column[rows[-1]] != MISSING
                    if missing_left or (unseen and 2 * count > len(rows)):
                        cut += MISSING_LEFT
                    chosen, left_size = feature, count
        if chosen < 0:
            continue
        if pending[waiting, 3] >= 0:
            splits[pending[waiting, 3], pending[waiting, 4]] = used
        splits[used, FEATURE], splits[used, CUT] = chosen, cut
        splits[used, LEFT], splits[used, RIGHT] = -1 - 2 * used, -2 - 2 * used
        left_sum = left_weight = 0.0
        for row in order[side, 0, start:end]:
            code = codes[chosen, row]
            goes_left[row] = cut >= MISSING_LEFT if code == MISSING else code <= cut & MISSING
            left_sum += goes_left[row] * work[row, 0]
            left_weight += goes_left[row] * work[row, 1]
        contrasts[used] = left_sum * total / (left_weight * (total - left_weight))
        middle = start + left_size
        if max(left_size, end - middle) >= 4 * min_rows:
            partition(order[side], order[1 - side], start, middle, end, goes_left)
        for child in range(LEFT, RIGHT + 1):
            first, last = (start, middle) if child == LEFT else (middle, end)
            if last - first >= 4 * min_rows:
                pending[waiting, 0], pending[waiting, 1] = first, last
                pending[waiting, 2], pending[waiting, 3], pending[waiting, 4] = (
                    1 - side,
                    used,
                    child,
                )
                waiting += 1
        used += 1
    return splits[:used], contrasts[:used]


@njit
def gather(codes: Codes, order: Rows, rows: Rows) -> tuple[Codes, Rows]:
    """The codes and the sorted orders of `rows` alone, laid out for `grow`."""
    width, size = len(codes), len(rows)
    place = np.empty(codes.shape[1], np.uint32)
    place[:] = size
    for position in range(size):
        place[rows[position]] = position
    own_codes = np.empty((width, size), np.uint16)
    # One spare cell takes the writes that follow the last selected row.
    own_order = np.empty((2, width, size + 1), np.uint32)
    for feature in range(width):
        select(order[feature], place, size, own_order[0, feature])
        for position in range(size):
            own_codes[feature, index(position)] = codes[feature, rows[index(position)]]
    return own_codes, own_order
