"""Validated, read-only columns with their sampling design, and a record of every change."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from paribus.data.codes import doubt
from paribus.data.column import Column, Floats, Ints, Mask
from paribus.data.features import Features
from paribus.data.identifiers import counts_rows, identifier
from paribus.data.sampling import Sampling, cluster_keys
from paribus.data.sources import Source, column_of, open_table
from paribus.errors import DataError
from paribus.results import note_data
from paribus.runtime import limits

# Up to this many units, a table of counts is unfolded to a row for each.
MAX_UNFOLDED_ROWS = 500_000
# However large its count, a row is cut finely enough to reach every fold.
MIN_PIECES = 10


def as_names(names: str | Iterable[object] | None) -> list[str]:
    """One name or several as a list without repeats. Sets are sorted, to be repeatable."""
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [str(names)]
    texts = [str(name) for name in names]
    return sorted(texts) if isinstance(names, set | frozenset) else list(dict.fromkeys(texts))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The columns that an analysis uses.

    `rows` holds each row's position in the user's table, and `notes` says in sentences what was
    recoded or dropped. `fingerprint` is a hash of the values as they were read, and `reading`
    holds the options of `read_table` that were given. `n_table_rows` counts the rows that
    were read, before any were dropped.
    """

    columns: Mapping[str, Column]
    sampling: Sampling
    rows: Ints
    notes: tuple[str, ...] = ()
    fingerprint: str = ""
    path: Path | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    n_table_rows: int = 0

    @classmethod
    def load(
        cls,
        data: Any,
        columns: Iterable[str] | None = None,
        *,
        counts: Any = None,
        weights: Any = None,
        cluster: Any = None,
        categorical: str | Iterable[str] | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Read `columns` (by default all) from anything that `open_table` takes.

        `counts`, `weights` and `cluster` are column names or arrays. `categorical` names columns
        whose numbers are codes. `extra` adds columns that were given as separate arrays.
        """
        source = open_table(data)
        design = {"counts": counts, "weights": weights, "cluster": cluster}
        named = [value for value in design.values() if isinstance(value, str)]
        names = as_names(
            [n for n in source.names if n not in named] if columns is None else columns
        )
        coded = as_names(categorical)
        for name in coded:
            source.check(name)
        source = source.only([*names, *named])
        read = {name: source.read(name, categorical=name in coded) for name in names}
        read |= {name: column_of(name, values) for name, values in (extra or {}).items()}
        roles = {r: _role(source, r, given) for r, given in design.items() if given is not None}
        every = [*read.values(), *roles.values()]
        n_rows = _common_length(every)
        digest = hashlib.sha256()
        for column in [*(read[name] for name in sorted(read)), *roles.values()]:
            digest.update(repr((column.name, column.levels)).encode())
            values = column.values
            if column.missing.any():  # NaN has several bit patterns
                values = np.where(column.missing, np.nan, values)
            digest.update(np.ascontiguousarray(values).data)
        counters = [
            f"{name!r} holds a run of whole numbers, each once, as an identifier does. Leave it "
            "out unless it is a quantity."
            for name in names
            if counts_rows(read[name])
        ]
        notes = [*source.notes, *(note for column in every for note in column.notes), *counters]
        weight = amounts(roles.get("weights"), "weights")
        sampling = Sampling(
            n_rows,
            amounts(roles.get("counts"), "counts"),
            None if weight is None else weight / (weight.max() or 1.0),
            roles["cluster"].codes if "cluster" in roles else None,
            keys=cluster_keys(roles["cluster"]) if "cluster" in roles else None,
        )
        doubts = (doubt(read[name], sampling.counts, source.reading) for name in names)
        notes += [f"{said} It was read as a number." for said in doubts if said]
        fingerprint = digest.hexdigest()[:16]
        note_data(fingerprint, source.path, source.reading)
        dataset = cls(
            read,
            sampling,
            np.arange(n_rows),
            tuple(dict.fromkeys(notes)),
            fingerprint,
            source.path,
            source.reading,
            n_rows,
        )
        for role, sizes in (("count", sampling.counts), ("weight", sampling.weights)):
            if sizes is not None:
                dataset = dataset.drop(sizes[dataset.rows] == 0, f"with a {role} of zero")
        return dataset

    def __len__(self) -> int:
        return self.sampling.n_rows

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows; columns {list(self.columns)})"

    def take(self, rows: Ints | Mask) -> Dataset:
        return replace(
            self,
            columns={name: column.take(rows) for name, column in self.columns.items()},
            sampling=self.sampling.take(rows),
            rows=self.rows[rows],
        )

    def noting(self, *notes: str) -> Dataset:
        return replace(self, notes=(*self.notes, *notes))

    def drop(self, rows: Mask, reason: str) -> Dataset:
        """Leave rows out and count them. `reason` completes "Dropped 3 rows ..."."""
        n = int(rows.sum())
        if n == 0:
            return self
        units = int(self.sampling.units[rows].sum())
        note = dropped(n, units, len(self), reason)
        return self.take(~rows).noting(note)

    def complete(self, *names: str) -> Dataset:
        """Drop, and count, the rows that lack any of these columns."""
        dataset = self
        for name in names:
            dataset = dataset.drop(dataset[name].missing, f"with no value for {name!r}")
        return dataset

    def refuse_codes(self, *names: str) -> None:
        """Refuse a likely code for "unknown" in columns that would be averaged as they stand."""
        for name in names:
            if said := doubt(self[name], self.sampling.counts, self.reading):
                raise DataError(
                    f"{said} If it is one, list it for this column in read_table(..., missing=). "
                    "If it is real, list it in read_table(..., not_missing=)."
                )

    def unfolded(self) -> Dataset:
        """The same units with counts spread over several rows, as cross-fitting needs.

        The units of one row are independent, so they must be free to fall in different folds.
        """
        counts = self.sampling.counts
        if counts is None:
            return self
        pieces = counts
        if counts.sum() > MAX_UNFOLDED_ROWS:
            share = np.floor(counts * (MAX_UNFOLDED_ROWS / counts.sum()))
            pieces = np.minimum(counts, np.maximum(share, MIN_PIECES))
        return self.cut(pieces)

    def cut(self, pieces: Floats) -> Dataset:
        """Each row's units shared out evenly over so many rows."""
        counts = self.sampling.units
        rows = np.repeat(np.arange(len(self)), pieces.astype(np.intp))
        rank = np.arange(len(rows)) - (np.cumsum(pieces) - pieces)[rows]
        each = (counts // pieces)[rows] + (rank < (counts % pieces)[rows])
        spread = self.take(rows)
        return replace(
            spread, sampling=replace(spread.sampling, counts=each if each.max() > 1 else None)
        )

    def features(self, names: Iterable[str]) -> Features:
        """These columns as a matrix, sorted by name so that their order never matters."""
        columns = [self[name] for name in sorted(names)]
        for column in columns:
            self._check_covariate(column)
        features = Features.of(columns, len(self))
        for column, values in zip(columns, features.matrix.T, strict=True):
            if column.levels is None:
                column.share(values)
        return features

    def n_filled(self, column: Column) -> float | None:
        """The units that have a value in the column, unless they are simply its rows."""
        counts = self.sampling.counts
        return None if counts is None else float(counts[~column.missing].sum())

    def _check_covariate(self, column: Column) -> None:
        name = column.name
        if reason := identifier(column, self.n_filled(column)):
            other = (
                " If it holds codes, list it in categorical=, and if a quantity, rename it."
                if column.levels is None
                else ""
            )
            raise DataError(
                f"Column {name!r} {reason}, so it looks like an identifier"
                f"{'' if other else ' or free text'}. Leave it out; if it identifies a patient or "
                f"site with several rows, pass it as cluster=.{other}"
            )
        if column.levels is not None:
            limits.CATEGORY_LEVELS.check(
                column.n_distinct, f"Column {name!r} has", "Group them, or leave the column out."
            )


def dropped(n: int, units: int, among: int, reason: str) -> str:
    """The note for `n` of `among` rows that are left out, or an error if that is all of them."""
    if n == among:
        raise DataError(f"No data are left after dropping the {n:,} rows {reason}. Check it.")
    standing = f" ({units:,} units)" if units not in (0, n) else ""
    return f"Dropped {n:,} row{'s' * (n > 1)}{standing} {reason}."


def _role(source: Source, role: str, given: Any) -> Column:
    labels = role == "cluster"
    column = (
        source.read(given, categorical=labels)
        if isinstance(given, str)
        else column_of(role, given, labels)
    )
    if column.missing.any():
        raise DataError(
            f"The {role} column {column.name!r} is empty in row {column.missing.argmax() + 1:,} "
            f"({column.missing.sum():,} in all). Fill in those rows, or remove them."
        )
    return without_labels(column) if labels else column


def without_labels(column: Column) -> Column:
    """Clusters, with a note in place of those that quote labels, which may identify people."""
    merged = any("was read as '" in note for note in column.notes)
    fate = "read as one cluster" if merged else "kept apart"
    note = f"Some labels in {column.name!r} differ only in case, and were {fate}."
    return replace(column, notes=(note,) * bool(column.notes))


def amounts(column: Column | None, role: str, rows: Ints | None = None) -> Floats | None:
    """Checked counts or weights. `rows` holds each one's position in the table, if not its own."""
    if column is None:
        return None
    values = column.numbers(f"{role} column")
    wrong = (values < 0) | ((values != np.round(values)) & (role == "counts"))
    if wrong.any():
        rule = (
            "Counts are whole numbers of units, 0 or more; for survey weights use weights=."
            if role == "counts"
            else "Weights must be 0 or more."
        )
        place = int(wrong.argmax())
        row = 1 + (place if rows is None else int(rows[place]))
        raise DataError(
            f"The {role} column {column.name!r} holds {values[place]:g} in row {row:,}. {rule}"
        )
    return values


def _common_length(columns: list[Column]) -> int:
    if not columns:
        raise DataError("No columns were named. Name at least one.")
    first = columns[0]
    for column in columns:
        if len(column) != len(first):
            raise DataError(
                f"{column.name!r} has {len(column):,} values but {first.name!r} has "
                f"{len(first):,}. Give one value for every row."
            )
    if len(first) == 0:
        raise DataError("The data have column names but no rows. Check the file or the filter.")
    return len(first)
