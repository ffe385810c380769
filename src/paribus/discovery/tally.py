"""Cross-tabulating one set of cells against every variable at once."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from paribus.data import Floats, Ints

# Below this many codes NumPy is as quick as compiled code, and need not be loaded first.
_LARGE = 30_000


def tally(table: Floats, cells: Ints, columns: Any, units: Floats) -> None:
    """Add each row's units to the empty `table`, in its cell and in each of its `columns`."""
    if columns.size >= _LARGE:
        _compiled()(table, cells, np.ascontiguousarray(columns), units)
    else:
        places = (cells * table.shape[1])[:, None] + columns
        sums = np.bincount(places.ravel(), np.repeat(units, columns.shape[1]), table.size)
        table += sums.reshape(table.shape)


def _tally(table: Any, cells: Any, columns: Any, units: Any) -> None:
    for row in range(len(cells)):
        line, weight = table[cells[row]], units[row]
        for j in range(columns.shape[1]):
            line[columns[row, j]] += weight


@cache
def _compiled() -> Callable[..., None]:
    from paribus.runtime.compiled import self_contained

    return self_contained(_tally)
