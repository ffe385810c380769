"""Columns as a matrix for learners, under a schema that is frozen at fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paribus.data.column import Column, Floats, Ints, Label, Mask, as_label
from paribus.data.reading import with_options
from paribus.data.sources import open_table
from paribus.errors import DataError, listing
from paribus.runtime import limits


@dataclass(frozen=True)
class Schema:
    """Feature names, with the labels of each categorical one and None for each numeric one."""

    names: tuple[str, ...]
    levels: tuple[tuple[Label, ...] | None, ...]

    @property
    def categorical(self) -> Mask:
        return np.array([levels is not None for levels in self.levels], dtype=bool)

    def encode(self, data: Any, order: Sequence[str] | None = None) -> Features:
        """New rows, coded as at fit. A label that was not seen at fit is an error.

        A table is read by name. The columns of a bare matrix are named by `order`.
        """
        source = open_table(data)
        if order is not None and source.unnamed:
            source = source.renamed(order)
        if not self.names:
            return Features(np.empty((len(source.read(source.names[0])), 0)), self)
        columns = []
        for name, levels in zip(self.names, self.levels, strict=True):
            if levels is None:
                column = source.read(name)
                if column.levels is not None:  # numbers that a data frame holds as categories
                    column = _recast(column)
                columns.append(column.numbers("feature"))
                continue
            # Labels that the fit told apart by their case alone must not be merged now.
            twins = len({str(level).casefold() for level in levels}) < len(levels)
            told = with_options(source, {"letter_case": "keep"} if twins else {}, strict=False)
            column = told.read(name, categorical=True)
            known = Column(name, np.arange(len(levels), dtype=np.float64), levels)
            index = {level: i for i, level in enumerate(levels)}
            found = [index[x] if x in index else known.position(x) for x in column.labels]
            unseen = [x for x, code in zip(column.labels, found, strict=True) if code is None]
            if unseen:
                raise DataError(
                    f"Column {name!r} holds {listing(unseen)}, not seen at fit, where it held "
                    f"{listing(levels)}. Recode those rows, or fit again with some like them."
                )
            columns.append(np.array([*found, np.nan], dtype=np.float64)[column.codes])
        return Features(_stack(columns), self)


def _recast(column: Column) -> Column:
    if any(isinstance(label, str) for label in column.labels):
        return column
    return Column(column.name, np.array([*column.labels, np.nan], dtype=np.float64)[column.codes])


def _stack(columns: Sequence[Floats], n_rows: int = 0) -> Floats:
    if len({len(column) for column in columns}) > 1:
        raise DataError("The columns differ in length. Give each one value for every row.")
    return np.array(columns, dtype=np.float64).T if columns else np.empty((n_rows, 0))


@dataclass(frozen=True, eq=False)
class Features:
    """A column-major matrix of numbers and category codes, with NaN for missing values."""

    matrix: Floats
    schema: Schema

    @classmethod
    def of(cls, columns: Sequence[Column], n_rows: int) -> Features:
        values = [
            column.values
            if column.levels is None
            else np.where(column.missing, np.nan, column.codes)
            for column in columns
        ]
        levels = tuple(None if column.levels is None else column.labels for column in columns)
        matrix = _stack(values, n_rows)
        matrix.flags.writeable = False
        return cls(matrix, Schema(tuple(c.name for c in columns), levels))

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: Ints | Mask) -> Features:
        return replace(self, matrix=self.matrix[rows])

    def pooled(self, most: int) -> Features:
        """These features with all but the `most` commonest labels of each made one label."""
        crowded = [j for j, labels in enumerate(self.schema.levels) if len(labels or ()) > most]
        if not crowded:
            return self
        matrix, levels = self.matrix.copy(order="F"), list(self.schema.levels)
        for j in crowded:
            seen = ~np.isnan(matrix[:, j])
            codes, first, inverse, counts = np.unique(
                matrix[seen, j], return_index=True, return_inverse=True, return_counts=True
            )
            # Ties go by first appearance, so that what the labels are called never matters.
            order = np.lexsort((first, -counts))
            matrix[seen, j] = np.minimum(np.argsort(order), most)[inverse]
            labels = levels[j] or ()
            levels[j] = (*(labels[int(code)] for code in codes[order[:most]]), "(any rarer)")
        return Features(matrix, Schema(self.schema.names, tuple(levels)))

    def one_hot(
        self, *, drop_first: bool = False, like: Features | None = None
    ) -> tuple[Floats, list[str]]:
        """A complete numeric matrix and its column names, for linear models and distances.

        A missing number is replaced by the column's mean, beside an indicator that it was.
        For new rows, `like` gives the rows at fit, whose means and indicators are used.
        """
        widths = [1 if levels is None else len(levels) for levels in self.schema.levels]
        if widths:
            limits.MATRIX_CELLS.check(
                len(self) * sum(widths),
                "With a column for each label, the table would have",
                f"Group the labels of {self.schema.names[int(np.argmax(widths))]!r}, or use fewer "
                "rows or columns.",
            )
        columns: list[NDArray[Any]] = []
        names = []
        reference = (self if like is None else like).matrix.T
        for name, levels, values, known in zip(
            self.schema.names, self.schema.levels, self.matrix.T, reference, strict=True
        ):
            missing, gaps = np.isnan(values), np.isnan(known)
            if levels is None:
                if missing.any():
                    values = np.where(missing, 0.0 if gaps.all() else known[~gaps].mean(), values)
                columns.append(values)
                names.append(name)
            else:
                for code in range(drop_first, len(levels)):
                    columns.append(values == code)
                    names.append(f"{name} = {levels[code]}")
            if gaps.any():
                columns.append(missing)
                names.append(f"{name} is missing")
        return _stack(columns, len(self)), names

    def strata(self, limit: int) -> Ints | None:
        """A code for each distinct row, missing values included; None if there are over `limit`."""
        codes = np.zeros(len(self), dtype=np.intp)
        for values in self.matrix.T:
            if len(np.unique(values[: 20 * limit])) > limit:
                return None
            distinct, inner = np.unique(values, return_inverse=True)
            seen, codes = np.unique(codes * len(distinct) + inner, return_inverse=True)
            if len(seen) > limit:
                return None
        return codes

    def describe(self, row: int) -> str:
        """One row's values in words, for naming a stratum."""
        parts = []
        for name, levels, value in zip(
            self.schema.names, self.schema.levels, self.matrix[row], strict=True
        ):
            if np.isnan(value):
                parts.append(f"{name} is missing")
            else:
                parts.append(f"{name} = {levels[int(value)] if levels else as_label(value)}")
        return ", ".join(parts) or "everyone"
