"""Trees as flat arrays.

Compiled code walks them without checking bounds, so every index is checked here on loading.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from paribus.storage.kinds import Kind, require
from paribus.storage.withheld import ROWS

if TYPE_CHECKING:
    from paribus.heterogeneity.fitting import Forest

Array = NDArray[Any]
_MOST_BINS = 65_535


def _vectors(length: int, dtype: Any, *arrays: Array) -> None:
    for array in arrays:
        require(array.dtype == dtype and array.shape == (length,), "trees are of the wrong shape")


def _check_links(sizes: Array, left: Array, right: Array) -> None:
    """Each tree's splits must form a tree, with children after their parents.

    `sizes` counts each tree's splits. A child is a split's number in its tree, or -1 - a leaf's.
    """
    _vectors(len(sizes), np.int64, sizes)
    require(np.all((sizes >= 0) & (sizes <= len(left))), "a tree has an impossible size")
    _vectors(int(sizes.sum()), np.int32, left, right)
    start, size = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    number, reached = np.arange(len(left)) - start, np.zeros(len(left), dtype=np.int64)
    for child in (left, right):
        inner = child >= 0
        valid = np.where(inner, (child > number) & (child < size), child >= -1 - size)
        require(valid.all(), "a split leads out of its tree")
        reached += np.bincount((start + child)[inner], minlength=len(left))
    require(np.array_equal(reached, number > 0), "a tree's branches meet or break off")


def _pieces(array: Array, sizes: Array) -> list[Array]:
    return np.split(array, np.cumsum(sizes)[:-1])


def _split_forest(forest: Forest) -> dict[str, Any]:
    """Only the cut points that some tree uses are kept."""
    from paribus.heterogeneity.grower import CUT, FEATURE, LEFT, MISSING_LEFT, RIGHT

    ensemble, bins = forest.ensemble, forest.bins
    trees = [tree for pair in ensemble.pairs for tree in pair]
    splits = np.concatenate([tree.splits for tree in trees])
    missing_left, cut = np.divmod(splits[:, CUT], MISSING_LEFT)
    edges = []
    for feature, (points, levels) in enumerate(zip(bins.edges, bins.levels, strict=True)):
        # A cut beyond the last point parts the missing values from all others, and stays so.
        at = np.flatnonzero((splits[:, FEATURE] == feature) & (cut < len(points)) & (levels == 0))
        used, cut[at] = np.unique(cut[at], return_inverse=True)
        edges.append(points[used])
    calibration = ensemble.calibration
    return {
        "cut_points": edges,
        "levels": bins.levels,
        "sizes": np.array([len(tree.splits) for tree in trees], dtype=np.int64),
        "feature": splits[:, FEATURE],
        "cut": cut.astype(np.uint16),
        "missing_left": missing_left.astype(bool),
        "left": splits[:, LEFT],
        "right": splits[:, RIGHT],
        "ranks": np.array([tree.ranks for tree in trees]),
        "moments": np.concatenate([tree.moments for tree in trees]),
        "calibration": (calibration.shift, calibration.slope, calibration.pull),
        "mean_squared_move": forest.mean_squared_move,
        "credit": ensemble.credit,
        "unit": forest.unit,
        "treatment_scale": forest.treatment_scale,
    }


def _build_forest(
    *,
    cut_points: Sequence[Array],
    levels: Array,
    sizes: Array,
    feature: Array,
    cut: Array,
    missing_left: Array,
    left: Array,
    right: Array,
    ranks: Array,
    moments: Array,
    calibration: Sequence[float],
    mean_squared_move: float,
    credit: Array,
    unit: float,
    treatment_scale: float,
) -> Forest:
    from paribus.heterogeneity.bags import Tree
    from paribus.heterogeneity.binning import Bins
    from paribus.heterogeneity.ensemble import Calibration, Ensemble
    from paribus.heterogeneity.fitting import Forest
    from paribus.heterogeneity.grower import CUT, FEATURE, LEFT, MISSING_LEFT, RIGHT

    _check_links(sizes, left, right)
    _vectors(len(cut_points), np.int64, levels)
    _vectors(len(cut_points), np.float64, credit)
    for dtype, array in ((np.int32, feature), (np.uint16, cut), (bool, missing_left)):
        _vectors(len(left), dtype, array)
    for points in cut_points:
        _vectors(min(len(points), _MOST_BINS - 1), np.float64, points)
    require(len(sizes) > 0 and len(sizes) % 2 == 0, "the trees are not in pairs")
    require(np.all((levels >= 0) & (levels <= _MOST_BINS)), "a category has impossible levels")
    require(np.all((feature >= 0) & (feature < len(levels))), "a split names no feature")
    require(ranks.dtype == np.uint16 and ranks.shape == (len(sizes), levels.sum()), "bad ranks")
    n_leaves = len(left) + len(sizes)
    require(moments.dtype == np.float32 and moments.shape == (n_leaves, 3), "leaves are missing")
    splits = np.empty((len(left), 4), np.int32)
    splits[:, FEATURE], splits[:, LEFT], splits[:, RIGHT] = feature, left, right
    splits[:, CUT] = cut + MISSING_LEFT * (missing_left.view(np.uint8) > 0)
    ranks, moments = np.ascontiguousarray(ranks), np.ascontiguousarray(moments)
    trees = list(map(Tree, _pieces(splits, sizes), ranks, _pieces(moments, sizes + 1)))
    no_rows: Any = ROWS
    ensemble = Ensemble(
        list(zip(trees[::2], trees[1::2], strict=True)),
        np.where(levels > 0, np.cumsum(levels) - levels, -1),
        Calibration(*map(float, calibration)),
        no_rows,
        credit,
    )
    bins = Bins(tuple(cut_points), levels)
    return Forest(bins, ensemble, float(unit), float(treatment_scale), float(mean_squared_move))


# The stored arrays of boosted trees, by LightGBM's name for each.
_BOOSTED = {
    "split_feature": ("feature", np.int32),
    "threshold": ("threshold", np.float64),
    "decision_type": ("decision", np.uint8),
    "left_child": ("left", np.int32),
    "right_child": ("right", np.int32),
    "leaf_value": ("values", np.float64),
}


def _split_boosted(booster: Any) -> dict[str, Any]:
    """`labels` has, for each split on a category, the bits of the labels that go left."""
    text = booster.model_to_string().partition("end of trees")[0]
    trees = [
        {key: cells.split() for key, _, cells in (line.partition("=") for line in part.split("\n"))}
        for part in text.split("\nTree=")[1:]
    ]
    fields: dict[str, Any] = {
        name: np.array([float(x) for tree in trees for x in tree.get(key, ())]).astype(dtype)
        for key, (name, dtype) in _BOOSTED.items()
    }
    labels = []
    for tree in trees:
        ends, words = (list(map(int, tree.get(k, ()))) for k in ("cat_boundaries", "cat_threshold"))
        decisions = zip(tree.get("decision_type", ()), tree.get("threshold", ()), strict=True)
        sets = (int(float(threshold)) for decision, threshold in decisions if int(decision) & 1)
        labels += [words[ends[k] : ends[k + 1]] for k in sets]
    sizes = np.array([int(tree["num_leaves"][0]) - 1 for tree in trees], dtype=np.int64)
    return fields | {"sizes": sizes, "labels": labels, "n_features": booster.num_feature()}


def _build_boosted(
    *, sizes: Array, labels: Sequence[Sequence[int]], n_features: int, **arrays: Array
) -> Any:
    """LightGBM trusts the text that it parses, so it gets only text written here from numbers."""
    from paribus.runtime.imports import lightgbm

    _check_links(sizes, arrays["left"], arrays["right"])
    for name, dtype in _BOOSTED.values():
        _vectors(int(sizes.sum()) + len(sizes) * (name == "values"), dtype, arrays[name])
    feature, on_labels = arrays["feature"], arrays["decision"] & 1 == 1
    require(type(n_features) is int and 0 < n_features <= 10**6, "the trees have no features")
    require(np.all((feature >= 0) & (feature < n_features)), "a split names no feature")
    require(np.all(arrays["decision"] < 12), "a split is of an unknown type")
    require(len(labels) == on_labels.sum() and all(labels), "a split has no labels")
    require(all(type(w) is int and 0 <= w < 2**32 for each in labels for w in each), "bad labels")
    require(np.isfinite(arrays["values"]).all(), "a leaf has no value")
    require(not np.isnan(arrays["threshold"]).any(), "a split has no threshold")
    lines = [
        "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0",
        f"max_feature_idx={n_features - 1}",
        "feature_names=" + " ".join(f"x{j}" for j in range(n_features)),
        "feature_infos=" + " ".join(["none"] * n_features),
    ]
    columns = {
        key: _pieces(arrays[name], sizes + (name == "values"))
        for key, (name, _) in _BOOSTED.items()
    }
    waiting = iter(labels)
    for number, size in enumerate(sizes):
        cells = {key: pieces[number].tolist() for key, pieces in columns.items()}
        sets: list[Sequence[int]] = []
        for position, decision in enumerate(cells["decision_type"]):
            if decision & 1:
                cells["threshold"][position] = len(sets)
                sets.append(next(waiting))
        if sets:
            cells["cat_boundaries"] = np.cumsum([0, *map(len, sets)]).tolist()
            cells["cat_threshold"] = [word for each in sets for word in each]
        lines += [f"\nTree={number}", f"num_leaves={size + 1}", f"num_cat={len(sets)}"]
        lines += [f"{key}={' '.join(map(repr, values))}" for key, values in cells.items()]
    return lightgbm().Booster(model_str="\n".join([*lines, "\n\nend of trees\n"]))


KINDS = (
    Kind("honest_trees", "heterogeneity.fitting:Forest", split=_split_forest, build=_build_forest),
    Kind("boosted_trees", "lightgbm.basic:Booster", split=_split_boosted, build=_build_boosted),
)
