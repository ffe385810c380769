"""Parquet files and folders, read by DuckDB: whole columns, or a batch of rows at a time."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from paribus.data.column import Column
from paribus.data.database import Database, connect, literal, quoted, reading
from paribus.data.sources import (
    Cells,
    Output,
    Raw,
    Source,
    Wanted,
    interpret,
    moments_as_days,
    raw_of,
)
from paribus.data.streams.footer import categories, durations
from paribus.errors import DataError
from paribus.runtime.cluster import spread_each
from paribus.runtime.output import PARQUET_ENDINGS

_NUMERIC = re.compile(
    r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)|TIMESTAMP[A-Z _]*"
)
_TEXT = ("VARCHAR", "ENUM", "DATE", "TIME", "UUID", "BLOB")
_NO_PARTITION = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_WAY_OUT = "Write that file again, or move it out of the data."


@dataclass(frozen=True)
class File:
    """One file, with its columns' types, and the values that its folders' names give its rows.

    `aliases` holds what DuckDB calls the columns that it renames, and `per_day` the units in a day
    of those that are durations.
    """

    path: Path
    n_rows: int
    types: Mapping[str, str]
    aliases: Mapping[str, str]
    per_day: Mapping[str, int]
    partition: Mapping[str, Any]

    @property
    def pattern(self) -> str:
        return literal(glob.escape(str(self.path)))

    def value(self, name: str, kind: str) -> str:
        """The SQL for a column, as this type. Durations are in days, as those of a frame are."""
        column = quoted(self.aliases.get(name, name))
        if name in self.per_day:
            return f"({column} / {self.per_day[name]})"
        return column + f"::{kind}" * (kind != self.types[name])


@dataclass(frozen=True)
class Piece:
    """The rows `start` to `stop` of a file."""

    file: File
    start: int
    stop: int

    def read(self, database: Database, kinds: Mapping[Wanted, str]) -> list[Raw]:
        """These columns, each as the type that suits it in every file."""
        file, n = self.file, self.stop - self.start
        stored = {wanted: kind for wanted, kind in kinds.items() if wanted[0] not in file.partition}
        for name, _ in stored:
            if name not in file.types:
                raise DataError(
                    f"{str(file.path)!r} has no column {name!r}, which the other files have. "
                    f"{_WAY_OUT}"
                )
        with reading(file.path, _WAY_OUT):
            raws = self._fetch(database, stored) if stored else {}
        if any(len(raw) != n for raw in raws.values()):
            raise DataError(f"{str(file.path)!r} is damaged, or is being changed. {_WAY_OUT}")
        return [raws[w] if w in raws else self._constant(w, kind) for w, kind in kinds.items()]

    def _constant(self, wanted: Wanted, kind: str) -> Raw:
        (name, coded), n = wanted, self.stop - self.start
        value = self.file.partition[name]
        if kind == "BIGINT":
            return raw_of(name, np.ma.masked_array(np.full(n, value or 0), value is None), coded)
        return Cells([value], np.full(n, -(value is None)), coded)

    def _fetch(self, database: Database, kinds: Mapping[Wanted, str]) -> dict[Wanted, Raw]:
        values, texts, moments = {}, {}, set()
        for wanted, kind in kinds.items():
            value = self.file.value(wanted[0], kind)
            if kind.startswith("TIMESTAMP") and _NUMERIC.fullmatch(kind) and not wanted[1]:
                value = f"epoch_us({value})::DOUBLE"
                moments.add(wanted)
            elif kind.startswith(_TEXT) and not kind.endswith("]"):
                # Hashes spare making a Python string for every row.
                seen = f"SELECT DISTINCT v FROM ({self._select(f'{value} AS v')})"
                text = "coalesce(try(decode(v)), v::VARCHAR)" if kind == "BLOB" else "v::VARCHAR"
                found = database.execute(f"SELECT hash(v), {text} FROM ({seen}) ORDER BY 1")
                pairs = found.fetchall()
                hashes = np.fromiter((pair[0] for pair in pairs), np.uint64, len(pairs))
                if np.diff(hashes).all():
                    texts[wanted] = hashes, [pair[1] for pair in pairs]
                value = f"hash({value})" if wanted in texts else f"{value}::VARCHAR"
            values[wanted] = value
        listed = ", ".join(f'{value} AS " {k}"' for k, value in enumerate(values.values()))
        arrays = database.execute(self._select(listed)).fetchnumpy()
        raws: dict[Wanted, Raw] = {}
        for k, wanted in enumerate(values):
            array: Any = arrays.pop(f" {k}")
            if wanted in texts:
                hashes, cells = texts[wanted]
                raws[wanted] = Cells(cells, np.searchsorted(hashes, array), wanted[1])
            elif wanted in moments:
                raws[wanted] = moments_as_days(wanted[0], np.ma.filled(array, np.nan))
            else:
                raws[wanted] = raw_of(wanted[0], array, wanted[1])
        return raws

    def _select(self, values: str) -> str:
        file = self.file
        scan = f"SELECT {values} FROM read_parquet({file.pattern}, hive_partitioning = false"
        if self.stop - self.start == file.n_rows:
            return f"{scan})"
        if "file_row_number" in map(str.casefold, file.types):
            return f"{scan}) LIMIT {self.stop - self.start} OFFSET {self.start}"
        rows = f"file_row_number >= {self.start} AND file_row_number < {self.stop}"
        return f"{scan}, file_row_number = true) WHERE {rows}"


@cache
def _batch_database() -> Database:
    """Each caller's thread runs its own query, and nothing but footers stays in memory."""
    database = connect()
    database.execute("SET GLOBAL threads = 1; SET GLOBAL enable_external_file_cache = false")
    database.execute("SET GLOBAL parquet_metadata_cache = true")
    return database


def _read_batch(
    types: Mapping[str, str], asked: Mapping[Wanted, Wanted], pieces: Sequence[Piece]
) -> dict[Wanted, Raw]:
    with _batch_database().cursor() as database:
        database.execute("SET enable_progress_bar = false")
        kinds = {wanted: types[wanted[0]] for wanted in asked.values()}
        parts = zip(*(piece.read(database, kinds) for piece in pieces), strict=True)
        raws = {wanted: _joined(wanted[0], each) for wanted, each in zip(kinds, parts, strict=True)}
    return {key: raws[wanted] for key, wanted in asked.items()}


def _joined(name: str, parts: Sequence[Raw]) -> Raw:
    if len(parts) == 1:
        return parts[0]
    columns = [part for part in parts if isinstance(part, Column)]
    if len(columns) == len(parts):
        return replace(columns[0], values=np.concatenate([column.values for column in columns]))
    seen, codes, coded = dict[Any, int](), [], False
    for part in parts:
        # Whole numbers are cells only in the files where some are too long for a float.
        cells = part if isinstance(part, Cells) else raw_of(name, part.values, True)
        assert isinstance(cells, Cells)
        coded |= cells is part and cells.categorical
        own = [seen.setdefault(cell, len(seen)) for cell in cells.distinct]
        codes.append(np.array([*own, -1])[cells.codes])
    return Cells(list(seen), np.concatenate(codes), coded)


@dataclass(frozen=True, eq=False)
class Parquet:
    """Files that make one table. `coded` names the columns that were written as categories."""

    files: tuple[File, ...]
    types: Mapping[str, str]
    coded: frozenset[str]

    @property
    def n_rows(self) -> int:
        return sum(file.n_rows for file in self.files)

    def numeric(self, name: str) -> bool:
        return name not in self.coded and bool(_NUMERIC.fullmatch(self.types[name]))

    def only(self, names: Sequence[str]) -> Parquet:
        return self

    def column(self, name: str, categorical: bool) -> Column:
        wanted, kind = (name, categorical or name in self.coded), self.types[name]
        files = [file for file in self.files if file.n_rows] or self.files[:1]
        with connect() as database:
            parts = [
                Piece(file, 0, file.n_rows).read(database, {wanted: kind})[0] for file in files
            ]
        return interpret(name, _joined(name, parts))

    def batches(self, rows: int) -> Iterator[tuple[int, list[Piece]]]:
        """Each batch's first row and its pieces. Batches pay no heed to where files end."""
        first, filled, pieces = 0, 0, []
        for file in self.files:
            start = 0
            while start < file.n_rows:
                stop = min(file.n_rows, start + rows - filled)
                pieces.append(Piece(file, start, stop))
                filled, start = filled + stop - start, stop
                if filled == rows:
                    yield first, pieces
                    first, filled, pieces = first + rows, 0, []
        if pieces:
            yield first, pieces

    def reader(self, wanted: Sequence[Wanted]) -> Callable[[Sequence[Piece]], dict[Wanted, Raw]]:
        asked = {(name, coded): (name, coded or name in self.coded) for name, coded in wanted}
        return partial(_read_batch, self.types, asked)

    def each(
        self,
        function: Callable[[int, dict[Wanted, Raw]], Output],
        wanted: Sequence[Wanted],
        rows: int,
        n_jobs: int | None,
    ) -> Iterator[Output]:
        read = self.reader(wanted)
        return spread_each(lambda b: function(b[0], read(b[1])), self.batches(rows), n_jobs)


def open_parquet(path: Path) -> Source:
    """A file, a folder with its subfolders, or the files that a pattern matches."""
    table = read_footers(path)
    names = [
        name
        for name in table.types
        if not re.fullmatch(r"__(index_level_\d+|null_dask_index)__", name)
    ]
    return Source(names, table.column, path, table=table)


def read_footers(path: Path) -> Parquet:
    database, (root, paths) = connect(), _find(path)
    partitions, partition_types = _partitions(root, paths)
    files, coded, before = list[File](), set[str](), None
    for each, partition in zip(paths, partitions, strict=True):
        pattern = literal(glob.escape(str(each)))
        with reading(each, _WAY_OUT):
            sizes = database.execute(f"SELECT num_rows FROM parquet_file_metadata({pattern})")
            n_rows = sizes.fetchall()[0][0]
            columns = f"DESCRIBE FROM read_parquet({pattern}, hive_partitioning = false)"
            described = {row[0]: row[1] for row in database.execute(columns).fetchall()}
            if not files or described != before or files[-1].per_day:
                pairs = database.execute(f"SELECT key, value FROM parquet_kv_metadata({pattern})")
                footer = dict(pairs.fetchall())
                coded |= categories(footer)
                names = _own_names(database, pattern, list(described))
                types = dict(zip(names, described.values(), strict=True))
                aliases = {a: b for a, b in zip(names, described, strict=True) if a != b}
                per_day = {n: k for n, k in durations(footer).items() if types.get(n) == "BIGINT"}
                before = described
        own = {name: value for name, value in partition.items() if name not in types}
        files.append(File(each, n_rows, types, aliases, per_day, own))
    common = _common_types(database, path, files)
    common |= {name: "DOUBLE" for file in files for name in file.per_day}
    common |= {name: kind for name, kind in partition_types.items() if name not in common}
    return Parquet(tuple(files), common, frozenset(coded))


def _own_names(database: Database, pattern: str, described: Sequence[str]) -> list[str]:
    """The columns' names in the file. DuckDB ignores case, so beside T it would call t "t_1"."""
    schema = database.execute(f"SELECT name, num_children FROM parquet_schema({pattern})")
    names, nested = [], 0
    for name, children in schema.fetchall()[1:]:
        names += [] if nested else [name]
        nested = max(nested - 1, 0) + (children or 0)
    times = Counter(names)
    return [
        own if own and times[own] == 1 else other
        for own, other in zip(names, described, strict=True)
    ]


def _common_types(database: Database, path: Path, files: Sequence[File]) -> dict[str, str]:
    """Each column's type over all the files, where one may hold whole numbers and another not."""
    kinds = {tuple(file.types.items()): file.pattern for file in files}
    if len(kinds) == 1:
        return dict(files[0].types)
    scan = f"[{', '.join(kinds.values())}], union_by_name = true, hive_partitioning = false"
    with reading(path, "Give each column one type in all the files."):
        rows = database.execute(f"DESCRIBE FROM read_parquet({scan})").fetchall()
    own = {alias: name for file in files for name, alias in file.aliases.items()}
    return {own.get(row[0], row[0]): row[1] for row in rows}


def _find(path: Path) -> tuple[Path, list[Path]]:
    """The folder below which partitions are named, and the files in natural order."""
    if path.is_file():
        return path.resolve().parent, [path.resolve()]
    if path.is_dir():
        root, found = path, list(path.rglob("*"))
    else:
        root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]
    # Writers keep their bookkeeping in names such as _SUCCESS and .part-0.crc.
    found = [
        each
        for each in found
        if each.is_file()
        and not any(re.match(r"\.|_[^=]*$", part) for part in each.relative_to(root).parts)
    ]
    files = [each for each in found if each.suffix.lower() in PARQUET_ENDINGS]
    files = files or [each for each in found if not each.suffix]
    if not files:
        raise DataError(f"{str(path)!r} holds no Parquet files. Name a file, or a folder of them.")
    if any((root / log).is_dir() for log in ("_delta_log", ".hoodie")):
        raise DataError(
            f"{str(path)!r} is a table with a log of changes, so its files may hold deleted rows. "
            "Open it with Polars or DuckDB, and pass that frame."
        )

    def natural(each: Path) -> list[Any]:
        parts = re.split(r"([0-9]+)", each.as_posix())
        return [(int(part), part) if k % 2 else part for k, part in enumerate(parts)]

    return root.absolute(), [each.absolute() for each in sorted(files, key=natural)]


def _partitions(root: Path, paths: Sequence[Path]) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The values in folders named as in site=north, and their types."""
    found: list[dict[str, Any]] = []
    for path in paths:
        pairs = [part.split("=", 1) for part in path.relative_to(root).parts[:-1] if "=" in part]
        found.append({unquote(k): None if v in _NO_PARTITION else unquote(v) for k, v in pairs})
    types = {}
    for name in dict.fromkeys(name for values in found for name in values):
        given = [values for values in found if values.get(name) is not None]
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", values[name]) for values in given)
        types[name] = "BIGINT" if whole else "VARCHAR"
        for values in given if whole else ():
            values[name] = int(values[name])
    return found, types
