"""An honest tree in plain NumPy, on raw values, by brute force: the compiled grower's oracle."""

import numpy as np


def goes_left(column, cut, missing_left):
    return np.where(np.isnan(column), missing_left, column <= cut)


def covariance(a, b, weight):
    return np.sum(weight * (a - np.average(a, weights=weight)) * b)


def best_split(features, values, min_rows, grids):
    y, w, z, weight = values.T
    y, w, z = (v - np.average(v, weights=weight) for v in (y, w, z))
    if abs(covariance(z, w, weight)) < 1e-10:
        return None
    pseudo = z * (y - w * covariance(z, y, weight) / covariance(z, w, weight))

    def allowed(side):
        enough = min(np.sum(z[side] < 0), np.sum(z[side] >= 0)) >= min_rows
        share = 0.05 * covariance(z, z, weight)
        return enough and covariance(z[side], z[side], weight[side]) >= share

    best, found = 1e-12, None
    for feature, (column, grid) in enumerate(zip(features.T, grids, strict=True)):
        missing = np.isnan(column)
        distinct = np.unique(column[~missing])
        # A cut lies midway in rank, among all the training values, between its two neighbours.
        ranks = np.searchsorted(grid, distinct)
        for cut in [*grid[(ranks[:-1] + ranks[1:] - 1) // 2], np.inf]:
            for missing_left in (False, True):
                left = goes_left(column, cut, missing_left)
                if not (allowed(left) and allowed(~left)):
                    continue
                gain = sum(
                    np.sum((weight * pseudo)[s]) ** 2 / weight[s].sum() for s in (left, ~left)
                )
                if gain > best * (1 + 1e-9):
                    side = missing_left if missing.any() else left.mean() > 0.5
                    best, found = gain, (feature, cut, side)
    return found


def grow(features, values, rows, min_rows, grids):
    """None for a leaf, or else (feature, cut, missing_left, left tree, right tree)."""
    split = best_split(features[rows], values[rows], min_rows, grids)
    if split is None:
        return None
    left = goes_left(features[rows, split[0]], *split[1:])
    return *split, *(grow(features, values, rows[s], min_rows, grids) for s in (left, ~left))


def prune(tree, features):
    """The tree without the leaves that hold under two of these rows; "gone" if that is all."""
    if tree is None:
        return None if len(features) >= 2 else "gone"
    left = goes_left(features[:, tree[0]], *tree[1:3])
    children = [prune(tree[3], features[left]), prune(tree[4], features[~left])]
    kept = [child for child in children if child != "gone"]
    return (*tree[:3], *kept) if len(kept) == 2 else kept[0] if kept else "gone"


def leaves(tree, features, rows):
    if tree is None or tree == "gone":
        return [rows]
    left = goes_left(features[rows, tree[0]], *tree[1:3])
    return leaves(tree[3], features, rows[left]) + leaves(tree[4], features, rows[~left])


def neighbour_weights(features, values, choosing, filling, min_rows):
    """The matrix that turns any column into each row's leaf covariance with the instrument."""
    grids = [np.unique(column[~np.isnan(column)]) for column in features.T]
    tree = prune(grow(features, values, choosing, min_rows, grids), features[filling])
    matrix = np.zeros((len(features), len(features)))
    for leaf in leaves(tree, features, np.arange(len(features))):
        inside = np.intersect1d(leaf, filling)
        z, weight = values[inside, 2], values[inside, 3]
        matrix[np.ix_(leaf, inside)] = (
            weight * (z - np.average(z, weights=weight)) / (len(inside) - 1)
        )
    return matrix
