"""A table's rows as a run of datasets, encoded just as `Dataset.load` would encode them whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import notation
from paribus.data.cells import from_numbers, tidy_text
from paribus.data.column import Column, Floats, Mask
from paribus.data.dataset import Dataset, amounts, without_labels
from paribus.data.features import Features
from paribus.data.sampling import Keys, Sampling, cluster_keys, label_keys, scramble
from paribus.data.sources import Cells, Output, Raw, Source, Table, Wanted, column_of
from paribus.data.streams.codebook import Codebook, mixed_types, survey
from paribus.errors import DataError
from paribus.runtime.cluster import spread_each
from paribus.runtime.limits import CATEGORY_LEVELS


@dataclass(frozen=True, eq=False)
class Excerpt(Column):
    """Some rows of a column, with the labels and codes of the `whole` column's distinct values."""

    whole: Floats | None = None

    @classmethod
    def of(cls, column: Column, whole: Floats | None) -> Column:
        if whole is None:
            return column
        return cls(**{f.name: getattr(column, f.name) for f in fields(Column)}, whole=whole)

    @cached_property
    def _distinct(self) -> Floats:
        assert self.whole is not None
        return self.whole

    def alone(self) -> Column:
        return Column(**{f.name: getattr(self, f.name) for f in fields(Column)})


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Dataset):
    """`spellings` tells apart the cluster labels that share a key, as they differ only in case."""

    spellings: Keys | None = None

    def features(self, names: Iterable[str]) -> Features:
        # In a few rows, any column of labels would look like an identifier.
        return Features.of([self[name] for name in sorted(names)], len(self))


@dataclass(frozen=True, eq=False)
class Held:
    """A dataset that is in memory, though its analysis would not fit there."""

    dataset: Dataset

    def each(
        self, function: Callable[[Batch], Output], rows: int, n_jobs: int | None
    ) -> Iterator[Output]:
        def batch(start: int) -> Batch:
            part = self.dataset.take(np.arange(start, min(start + rows, len(self.dataset))))
            return Batch(part.columns, part.sampling, part.rows)

        return spread_each(function, map(batch, range(0, len(self.dataset), rows)), n_jobs)


@dataclass(frozen=True, eq=False)
class Decoder:
    """From stored columns to a batch. A column or role is in the table, or was given whole."""

    columns: Mapping[str, Wanted | Column]
    design: Mapping[str, Wanted | Column]
    books: Mapping[Wanted, Codebook]
    written: notation.Notation

    def __call__(self, first: int, raws: Mapping[Wanted, Raw]) -> Batch:
        rows = first + np.arange(len(next(iter(raws.values()))))

        def column(given: Wanted | Column) -> Column:
            if isinstance(given, Column):
                return given.take(rows)
            return self._decode(given, raws[given], first)

        with notation.using(self.written):
            columns = {name: column(given) for name, given in self.columns.items()}
            roles = {r: column(given) for r, given in self.design.items() if r != "cluster"}
            keys, spellings, cluster = rows, None, None
            if (given := self.design.get("cluster")) is not None:
                keys, spellings = self._keys(given, raws, rows)
                cluster = np.unique(keys, return_inverse=True)[1]
        for role, each in roles.items():
            _require_filled(role, each.name, each.missing, first)
        counts, weights = (amounts(roles.get(r), r, rows) for r in ("counts", "weights"))
        notes = tuple(note for each in (*columns.values(), *roles.values()) for note in each.notes)
        sampling = Sampling(len(rows), counts, weights, cluster, keys)
        return Batch(columns, sampling, rows, notes, spellings=spellings)

    def _decode(self, wanted: Wanted, raw: Raw, first: int) -> Column:
        name, book = wanted[0], self.books.get(wanted)
        if isinstance(raw, Cells) and book is not None:
            return book.encode(raw)
        if isinstance(raw, Cells) or book is not None:
            raise mixed_types(name)
        if (infinite := np.isinf(raw.values)).any():
            raise DataError(
                f"Column {name!r} is infinite in row {first + infinite.argmax() + 1:,}. Correct "
                "such cells, or leave them empty if the value is unknown."
            )
        return from_numbers(name, raw.values, raw.notes)

    def _keys(
        self, given: Wanted | Column, raws: Mapping[Wanted, Raw], rows: Any
    ) -> tuple[Any, Keys | None]:
        """Each row's cluster key, and a key for its exact spelling where no codebook settled it."""
        raw = given.take(rows) if isinstance(given, Column) else raws[given]
        if isinstance(raw, Cells):
            assert not isinstance(given, Column)
            if given not in self.books:
                return self._hashed(given[0], raw, int(rows[0]))
            raw = self.books[given].encode(raw)
        elif raw.levels is None:
            raw = from_numbers(raw.name, raw.values)
        _require_filled("cluster", raw.name, raw.missing, int(rows[0]))
        whole = raw.levels is None and np.array_equal(raw.values, np.round(raw.values))
        if whole and np.abs(raw.values).max() < 2**63:
            return scramble(raw.values.astype(np.int64)), None
        return cluster_keys(raw), None

    def _hashed(self, name: str, cells: Cells, first: int) -> tuple[Keys, Keys | None]:
        labels = [tidy_text(cell) if isinstance(cell, str) else cell for cell in cells.distinct]
        folded = [label.casefold() if isinstance(label, str) else label for label in labels]
        blanks = {None, *self.written.blanks(name), *self.written.sentinels(name)}
        empty = np.array([*(word in blanks or word != word for word in folded), True])
        _require_filled("cluster", name, empty[cells.codes], first)
        keys = label_keys(labels if self.written.letter_case == "keep" else folded)[cells.codes]
        if self.written.letter_case != "auto":
            return keys, None
        return keys, keys if labels == folded else label_keys(labels)[cells.codes]


def _require_filled(role: str, name: str, missing: Mask, first: int) -> None:
    if missing.any():
        raise DataError(
            f"The {role} column {name!r} is empty in row {first + missing.argmax() + 1:,}. Fill in "
            "such rows, or remove them."
        )


@dataclass(frozen=True, eq=False)
class Stored:
    """A table that is read again for each pass."""

    table: Table
    wanted: Sequence[Wanted]
    decoder: Decoder

    @classmethod
    def open(
        cls,
        source: Source,
        names: Sequence[str],
        coded: Sequence[str],
        extra: Mapping[str, Any],
        design: Mapping[str, Any],
        rows: int,
        n_jobs: int | None,
    ) -> Stored:
        assert source.table is not None
        columns: dict[str, Wanted | Column] = {name: (name, name in coded) for name in names}
        roles: dict[str, Wanted | Column] = {
            role: (given, False)
            if isinstance(given, str)
            else column_of(role, given, role == "cluster")
            for role, given in design.items()
        }
        columns |= {name: column_of(name, values) for name, values in extra.items()}
        every = [*columns.values(), *roles.values()]
        stored = list(dict.fromkeys(key[0] for key in every if not isinstance(key, Column)))
        for name in (*stored, *coded):
            source.check(name)
        table = source.table.only(stored)
        for column in every:
            if isinstance(column, Column) and len(column) != table.n_rows:
                raise DataError(
                    f"{column.name!r} has {len(column):,} values but the table has "
                    f"{table.n_rows:,} rows. Give one value for every row."
                )
        if isinstance(key := roles.get("cluster"), tuple) and not table.numeric(key[0]):
            roles["cluster"] = key[0], True
        others = [*columns.values(), *(key for r, key in roles.items() if r != "cluster")]
        wanted = list(dict.fromkeys(k for k in (*others, *roles.values()) if isinstance(k, tuple)))
        written = source.notation or notation.current()
        with notation.using(written):
            found = survey(
                table, [k for k in wanted if k[1] or not table.numeric(k[0])], rows, n_jobs
            )
        for key, book in found.items():
            if book is None and key in others:
                raise DataError(
                    f"Column {key[0]!r} has over {CATEGORY_LEVELS.most:,} different labels, so it "
                    "looks like an identifier, free text, or numbers stored as text. Leave it out, "
                    "store it as numbers, or pass it as cluster=."
                )
        books = {key: book for key, book in found.items() if book is not None}
        return cls(table, wanted, Decoder(columns, roles, books, written))

    @property
    def cluster_notes(self) -> list[str]:
        """The codebook's own notes quote labels, which here may identify people."""
        key = self.decoder.design.get("cluster")
        book = self.decoder.books.get(key) if isinstance(key, tuple) else None
        return [] if book is None else list(without_labels(book.meanings).notes)

    def each(
        self, function: Callable[[Batch], Output], rows: int, n_jobs: int | None
    ) -> Iterator[Output]:
        decode = self.decoder
        return self.table.each(lambda *raw: function(decode(*raw)), self.wanted, rows, n_jobs)
