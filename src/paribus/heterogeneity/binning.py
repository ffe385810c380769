"""Features as 16-bit bin codes, sorted once for all the trees of a forest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# The last code, so that missing values sort to the end of every feature.
MISSING = 65535


@dataclass(frozen=True)
class Bins:
    """The cut points of each numeric feature, and the number of levels of each category.

    A feature with fewer than 65,535 distinct values keeps them all apart, so its splits are exact.
    `levels` is 0 for a number; for a category it includes one level for missing values.
    """

    edges: tuple[NDArray[np.float64], ...]
    levels: NDArray[np.int64]

    def encode(self, features: NDArray[np.float64]) -> NDArray[np.uint16]:
        """Bin codes, one row for each feature."""
        codes = np.empty(features.shape[::-1], np.uint16)
        for column, edges, levels, out in zip(
            features.T, self.edges, self.levels, codes, strict=True
        ):
            if levels:
                out[:] = np.where(np.isnan(column), levels - 1, column)
            else:
                out[:] = np.where(np.isnan(column), MISSING, np.searchsorted(edges, column))
        return codes


def find_bins(features: NDArray[np.float64], categorical: NDArray[np.bool_]) -> Bins:
    """Cut numbers midway between neighbouring values. Categories come coded 0, 1, 2, ..."""
    edges, levels = [], []
    for column, is_category in zip(features.T, categorical, strict=True):
        seen = column[~np.isnan(column)]
        values = np.unique(seen)
        if len(values) >= MISSING:
            positions = np.linspace(0, len(seen) - 1, MISSING - 1).astype(int)
            values = np.unique(np.sort(seen)[positions])
        edges.append(values[:-1] / 2 + values[1:] / 2)
        levels.append(int(values.max(initial=0)) + 2 if is_category else 0)
    return Bins(tuple(edges), np.array(levels, np.int64))


def sort_rows(codes: NDArray[np.uint16]) -> NDArray[np.uint32]:
    """For each feature, the rows in the order of their codes."""
    order = np.empty(codes.shape, np.uint32)
    for column, out in zip(codes, order, strict=True):
        out[:] = np.argsort(column, kind="stable")
    return order
