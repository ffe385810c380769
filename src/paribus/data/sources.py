"""Tables in memory, behind one interface that reads only the columns asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from paribus.data.cells import from_cells, from_numbers
from paribus.data.column import Column
from paribus.errors import DataError, suggestion


@dataclass(frozen=True)
class Source:
    """A table's column names, and `fetch(name, categorical)` to read one of them."""

    names: Sequence[str]
    fetch: Callable[[str, bool], Column]
    path: Path | None = None
    notes: tuple[str, ...] = ()
    unnamed: bool = False

    def renamed(self, names: Sequence[str]) -> Source:
        if len(names) != len(self.names):
            raise DataError(
                f"The matrix has {len(self.names)} columns, but {len(names)} features were fitted. "
                "Give the same features, in the same order."
            )
        own = dict(zip(names, self.names, strict=True))
        return Source(names, lambda name, coded: replace(self.fetch(own[name], coded), name=name))

    def check(self, name: str) -> None:
        """Refuse a name that is not exactly one of the columns."""
        if name not in self.names:
            raise DataError(f"The data have no column {name!r}. {suggestion(name, self.names)}")
        if self.names.count(name) > 1:
            raise DataError(f"The data have two columns named {name!r}. Rename one of them.")

    def read(self, name: str, *, categorical: bool = False) -> Column:
        self.check(name)
        return self.fetch(name, categorical)


def open_table(data: Any) -> Source:
    """Open a path, a pandas, Polars or Arrow table, a dict of arrays, or a matrix.

    The columns of a matrix are named x0, x1, ....
    """
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        from paribus.data.files import open_file

        return open_file(Path(data).expanduser())
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif isinstance(data, list) and data and isinstance(data[0], Mapping):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    elif isinstance(data, np.ndarray | list | tuple):
        matrix = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
        if matrix.ndim != 2:
            raise DataError(
                f"The data have {matrix.ndim} dimension(s). Give a table with a row for each unit."
            )
        columns = {f"x{j}": matrix[:, j] for j in range(matrix.shape[1])}
        return replace(open_table(columns), unnamed=True)
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
        # pandas allows repeated and non-text names, which Narwhals would turn away whole.
        if hasattr(data, "iloc") and data.ndim != 2:
            raise DataError("The data are a single column. Give a table with named columns.")
        keys = {str(key): key for key in data}
        return Source(
            [str(key) for key in data],
            lambda name, categorical: column_of(name, data[keys[name]], categorical),
        )
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise DataError(
            f"The data are a {type(data).__name__}. Give a pandas, Polars or Arrow table, "
            "a dict of arrays, or the path of a CSV or Parquet file."
        )
    table = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return Source(
        table.columns, lambda name, categorical: column_of(name, table[name], categorical)
    )


def column_of(name: str, values: Any, categorical: bool = False) -> Column:
    """A column from a series, an array or a list."""
    if isinstance(values, Column):
        return values
    if not isinstance(values, np.ndarray | list | tuple | range):
        import narwhals as nw

        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            categorical |= series.dtype in (nw.Categorical, nw.Enum)
            plain = series.dtype.is_float() or (
                series.dtype.is_integer() and not series.null_count()
            )
            values = series.to_numpy() if plain else series.to_list()
        elif str(getattr(values, "dtype", "")) == "category":
            categorical = True
        elif hasattr(values, "to_pylist"):
            values = values.to_pylist()
    array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"Column {name!r} must hold one value for each row, in one dimension.")
    hidden = np.ma.getmaskarray(array)
    array = np.asarray(array)
    kind = array.dtype.kind
    exact = kind == "f" or (kind in "iu" and np.abs(array).max(initial=0) < 2**53)
    if exact and not categorical:
        numbers = array.astype(np.float64)
        numbers[hidden] = np.nan
        return from_numbers(name, numbers)
    if kind in "Mm":
        array = array.astype(f"{kind}8[us]")
    if kind in "biuf":
        distinct, codes = np.unique(array, return_inverse=True)
        cells = distinct.tolist()
    else:
        seen: dict[Any, int] = {}
        try:
            found = [seen.setdefault(cell, len(seen)) for cell in array.tolist()]
        except TypeError:
            raise DataError(
                f"Column {name!r} holds nested values. Give each its own column."
            ) from None
        cells, codes = list(seen), np.array(found, dtype=np.intp)
    return from_cells(name, cells, np.where(hidden, -1, codes), categorical=categorical)
