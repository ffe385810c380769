"""New rows through a saved model, a batch at a time, and out to a file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paribus.data import Column
from paribus.data.parquet import Parquet, Piece
from paribus.data.reading import read_verbatim, with_options
from paribus.data.sources import Source, interpret
from paribus.errors import DataError
from paribus.runtime.cluster import active_client, budget, spread_each
from paribus.runtime.output import atomic_file, csv_text, scratch_folder
from paribus.runtime.progress import progress

Columns = Mapping[str, NDArray[Any]]

# Batches are whole blocks of the default learner, whose sums then round as they do in one call.
_BLOCK = 2048
MOST_ROWS = 100 * _BLOCK
_CSV_ROWS = 20_000
# The other reading options are about one file, and the next may be written in another way.
_OF_THE_SCHEMA = ("missing", "not_missing", "letter_case")


@dataclass(frozen=True)
class Batch:
    """Some rows of a table, from the `first` on. Nothing is read until it is opened."""

    source: Source | None
    first: int = 0
    pieces: Sequence[Piece] = ()

    def open(self) -> Source | None:
        if self.source is None or not self.pieces:
            return self.source
        table: Any = self.source.table

        @cache
        def fetch(name: str, categorical: bool) -> Column:
            wanted = name, categorical
            return interpret(name, table.reader([wanted])(self.pieces)[wanted])

        return replace(self.source, fetch=fetch, table=None)


def batches_of(source: Source | None) -> list[Batch]:
    """Only Parquet is read in more than one batch.

    A batch needs no pass over the whole table, since the model knows its labels from the fit.
    """
    if source is None or not isinstance(source.table, Parquet):
        return [Batch(source)]
    rows = np.clip(budget() / 4 / (1000 + 32 * len(source.names)), _BLOCK, MOST_ROWS)
    if source.table.n_rows <= rows:
        return [Batch(source)]
    return [Batch(source, *batch) for batch in source.table.batches(int(rows) // _BLOCK * _BLOCK)]


def scorer(saved: Any) -> Any:
    """What scores rows in a saved object, if anything does. In an audit, its remedy's model."""
    remedy = getattr(saved, "remedy", saved)
    model = remedy.model if hasattr(remedy, "write_weights") else remedy
    return model if hasattr(model, "predictions") else None


def as_at_fit(source: Source, saved: Any) -> tuple[Source, dict[str, Any]]:
    """The source with those of the fit's reading options that it lacks, and those options.

    A code such as 999 belongs to the schema: read as a number, it would be scored silently.
    """
    fitted: Mapping[str, Any] = next((record.reading for record in saved.provenance.data), {})
    kept = {k: fitted[k] for k in _OF_THE_SCHEMA if k in fitted and k not in source.reading}
    return with_options(source, kept, strict=False), kept


def _keys(source: Any, key: str) -> NDArray[Any]:
    column = read_verbatim(source, key)
    keys: NDArray[Any] = np.array([*column.labels, None], dtype=object)[column.codes]
    return keys


def score(
    model: Any, source: Source | None, options: Mapping[str, Any], key: str | None = None
) -> Iterator[Columns]:
    """The model's columns for each batch, after each row's number and its `key`."""
    # A file of embeddings goes with the whole table.
    batches = [Batch(source)] if "embeddings" in options else batches_of(source)
    if hasattr(model, "predictions_in_batches") and len(batches) > 1:
        answers = _together(model, options, batches)
    else:
        each = partial(_one, model, options)
        # Here the model's own threads share a batch, which keeps only one in memory.
        answers = (
            spread_each(each, batches) if batches[1:] and active_client() else map(each, batches)
        )
    done = 0
    with progress("Scoring", len(batches)) if batches[1:] else nullcontext() as advance:
        for columns, batch in zip(answers, batches, strict=True):
            size = len(next(iter(columns.values())))
            named = {} if key is None else {"key": _keys(batch.open(), key)}
            yield {"row": np.arange(done + 1, done + size + 1), **named, **columns}
            done += size
            if advance is not None:
                advance()


def _renumbered(error: DataError, first: int) -> DataError:
    """The error with a batch's row numbers turned into the table's."""

    def later(row: re.Match[str]) -> str:
        return f"{int(row[0].replace(',', '')) + first:,}"

    return DataError(re.sub(r"(?<=in row )\d[\d,]*\b", later, str(error)))


def _one(model: Any, options: Mapping[str, Any], batch: Batch) -> Columns:
    try:
        columns: Columns = model.predictions(batch.open(), **options)
    except DataError as error:
        raise _renumbered(error, batch.first) from error
    return columns


def _together(model: Any, options: Mapping[str, Any], batches: list[Batch]) -> Iterator[Columns]:
    """For a model whose rows bear on each other, through a budget or a lottery."""
    first = 0

    def opened() -> Iterator[Source | None]:
        nonlocal first
        for batch in batches:
            first = batch.first
            yield batch.open()

    try:
        yield from model.predictions_in_batches(opened(), **options)
    except DataError as error:
        raise _renumbered(error, first) from error


def csv_pieces(batches: Iterable[Columns]) -> Iterator[str]:
    """The text of one CSV table, in pieces of bounded size."""
    header = None
    for columns in batches:
        if header is None:
            yield (header := csv_text(dict.fromkeys(columns, ())))
        for start in range(0, len(columns["row"]), _CSV_ROWS):
            cells = {
                name: each[start : start + _CSV_ROWS].tolist() for name, each in columns.items()
            }
            yield csv_text(cells)[len(header) :]


def _typed(values: NDArray[Any]) -> NDArray[Any]:
    """Labels as text, so that every batch gives their column the same type."""
    if values.dtype != object:
        return values
    return np.array([None if label is None else str(label) for label in values], dtype=object)


def _write_parquet(draft: Path, batches: Iterable[Columns]) -> None:
    import duckdb

    from paribus.data.database import connect, literal, quoted

    with scratch_folder() as folder, connect() as database:
        database.execute("SET threads = 1")
        try:
            for number, columns in enumerate(batches):
                database.register(
                    "batch", {f"c{j}": _typed(v) for j, v in enumerate(columns.values())}
                )
                select = ", ".join(
                    f"c{j}{'::VARCHAR' * (values.dtype == object)} AS {quoted(name)}"
                    for j, (name, values) in enumerate(columns.items())
                )
                database.sql(f"SELECT {select} FROM batch").write_parquet(
                    str(folder / f"{number:09}.parquet")
                )
            parts = literal(str(folder / "*.parquet"))
            joined = database.sql(f"FROM read_parquet({parts}, hive_partitioning = false)")
            joined.write_parquet(str(draft), use_tmp_file=False)
        except duckdb.IOException as error:
            raise DataError(f"Cannot write the predictions: {error}") from error


def write_predictions(path: Path, batches: Iterable[Columns]) -> None:
    """Write Parquet or, under any other ending, CSV: the whole file, or nothing."""
    with atomic_file(path) as draft:
        if path.suffix.lower() in (".parquet", ".pq"):
            _write_parquet(draft, batches)
            return
        with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines(csv_pieces(batches))
