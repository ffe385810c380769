"""CSV and Parquet files. DuckDB finds the dialect and parses; charset-normalizer decodes."""

import gzip
import math
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path
from typing import Any

import charset_normalizer
import duckdb
import numpy as np

from paribus.data.cells import decimal_mark, from_cells
from paribus.data.column import Column
from paribus.data.sources import Source, column_of
from paribus.errors import DataError, suggestion

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".dta", ".sav", ".sas7bdat", ".json", ".jsonl", ".zip")
_TEXT = "header = false, comment = '', null_padding = true, quote = '\"', escape = '\"'"
_PLAIN_NUMBER = r"[+-]?(\d{1,15}|\d*\.\d+|\d+\.)([eE][+-]?\d+)?"


def open_file(path: Path) -> Source:
    name = str(path)
    if not path.exists():
        siblings = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
        hint = suggestion(path.name, siblings)
        raise DataError(
            f"There is no file {name!r}. {hint if 'mean' in hint else 'Check the path.'}"
        )
    if path.suffix.lower() in OTHER_FORMATS:
        raise DataError(f"{name!r} is not a CSV or Parquet file. Save it as one of those.")
    with _reading(path):
        database = duckdb.connect(config={"autoinstall_known_extensions": False})
        database.execute("SET enable_progress_bar = false")
        if path.suffix.lower() in (".parquet", ".pq"):
            return _open_parquet(database, path)
        return _open_text(database, path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, EOFError, zlib.error) as error:
        # DuckDB quotes the offending row and its own options, and neither belongs in a message.
        lines = str(error).split("Possible")[0].splitlines()[:3]
        cause = " ".join(line for line in lines if not line.startswith("Original Line"))
        raise DataError(
            f"Cannot read {str(path)!r}: {cause.strip().rstrip('.')}. Check the file there, or "
            "save it again as CSV or Parquet."
        ) from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _open_parquet(database: duckdb.DuckDBPyConnection, path: Path) -> Source:
    table = database.read_parquet(escape(str(path.resolve())))

    def fetch(name: str, categorical: bool) -> Column:
        kind = str(table.types[table.columns.index(name)])
        cast = "::VARCHAR" if kind.startswith(("DATE", "TIME")) else ""
        with _reading(path):
            values = table.project(f"{_quoted(name)}{cast} AS v").fetchnumpy()["v"]
        return column_of(name, values, categorical)

    return Source(table.columns, fetch, path)


def _open_text(database: duckdb.DuckDBPyConnection, path: Path) -> Source:
    raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    readings = charset_normalizer.from_bytes(raw, cp_isolation=ENCODINGS, threshold=math.inf)
    # By rank: the library's own score judges prose, and says little of a table of numbers.
    decoded = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if decoded is None:
        raise DataError(f"{str(path)!r} is not text that can be read. Save it as CSV in UTF-8.")
    text = str(decoded).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise DataError(f"{str(path)!r} is empty. It needs a row of column names, then the data.")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        copy.write_text(text.rstrip("\n") + "\n", encoding="utf-8", newline="")
        # Written into the query because binding a parameter makes DuckDB import pandas.
        literal = "'" + escape(str(copy)).replace("'", "''") + "'"
        sniffed = f"sniff_csv({literal}, {_TEXT}, all_varchar = true, ignore_errors = true)"
        found = database.execute(f"SELECT Delimiter, len(Columns) FROM {sniffed}")
        delimiter, width = found.fetchall()[0]
        columns = {f"c{j}": "VARCHAR" for j in range(width)}
        database.execute(
            f"CREATE TABLE cells AS FROM read_csv({literal}, {_TEXT}, auto_detect = false, "
            f"delim = '{delimiter}', columns = {columns}, nullstr = chr(1), parallel = false)"
        )
    head = database.execute("FROM cells LIMIT 2000").fetchall()
    header = _header_row(path, head)
    names = [" ".join((cell or "").split()) for cell in head[header]]
    notes = _check_rows(database, path, list(columns), delimiter, header, names)
    decimal = decimal_mark((cell for row in head[header + 1 :] for cell in row if cell), delimiter)

    def fetch(name: str, categorical: bool) -> Column:
        return _text_column(database, name, f"c{names.index(name)}", categorical, decimal)

    if skipped := sum(any(row) for row in head[:header]):
        notes.insert(0, f"Skipped {skipped} line(s) above the column names.")
    return Source([name for name in names if name], fetch, path, tuple(notes))


def _check_rows(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    keys: list[str],
    delimiter: str,
    header: int,
    names: list[str],
) -> list[str]:
    """Make the table `body`, refuse rows that were misread, and return notes on doubtful ones."""
    width = max(j for j, name in enumerate(names) if name) + 1
    # Rows of nothing but separators are layout, as is everything above the header.
    cells = ", ".join(f"nullif({key}, '') AS {key}" for key in keys)
    database.execute(
        f"CREATE TABLE body AS SELECT {cells}, {keys[width - 1]} IS NULL AS short FROM cells "
        f"WHERE rowid > {header} AND trim(concat({', '.join(keys)})) <> ''; DROP TABLE cells"
    )
    beyond = ", ".join(["''", *keys[width:]])
    wide = database.execute(f"SELECT min(rowid) + 1 FROM body WHERE trim(concat({beyond})) <> ''")
    if (row := wide.fetchall()[0][0]) is not None:
        raise DataError(
            f"In {str(path)!r}, row {row:,} has more values than there are column names, so they "
            "may be shifted. Name every column, and quote values that hold the separator."
        )
    every = ", ".join(keys)
    broken = f"SELECT rowid + 1, {every} FROM body WHERE contains(concat({every}), chr(10))"
    for row, *values in database.execute(broken).fetchall():
        for text in filter(None, values):
            separators, lines = (
                [line.count(delimiter) for line in text.split("\n")],
                text.count("\n"),
            )
            whole = sum(separators) == lines * (len(keys) - 1) or (
                lines > 2 and min(separators[1:-1]) >= width - 1
            )
            if lines and width > 1 and whole:
                raise DataError(
                    f"In {str(path)!r}, a quotation mark in row {row:,} is not closed until "
                    f"{lines:,} line(s) later, which would swallow those rows. Remove or close it."
                )
    short = database.execute("SELECT count(*) FROM body WHERE short").fetchall()[0][0]
    return [f"{short:,} row(s) ended early; their last columns were read as missing."] * (short > 0)


def _header_row(path: Path, head: list[tuple[Any, ...]]) -> int:
    """The first row that fills most of the table's width; a title fills little of it."""
    filled = [[bool(cell and cell.strip()) for cell in row] for row in head]
    widest = max(map(sum, filled), default=0)
    if not widest:
        raise DataError(f"{str(path)!r} holds no values. It needs column names, then the data.")
    return next(i for i, row in enumerate(filled) if sum(row) > widest / 2)


def _text_column(
    database: duckdb.DuckDBPyConnection, name: str, key: str, categorical: bool, decimal: str
) -> Column:
    plain = f"SELECT bool_and(regexp_full_match({key}, '{_PLAIN_NUMBER}')) FROM body"
    if decimal in (".", "") and database.execute(plain).fetchall()[0][0]:
        numbers = database.execute(f"SELECT {key}::DOUBLE AS v FROM body").fetchnumpy()["v"]
        # As labels, 1.1 and 1.10 are different.
        faithful = f"SELECT count(DISTINCT {key}) = count(DISTINCT {key}::DOUBLE) FROM body"
        if not categorical or database.execute(faithful).fetchall()[0][0]:
            return column_of(name, numbers, categorical)
    database.execute(
        f"CREATE OR REPLACE TABLE seen AS SELECT DISTINCT {key} AS cell FROM body "
        f"WHERE {key} IS NOT NULL ORDER BY 1"
    )
    cells = [cell for (cell,) in database.execute("FROM seen").fetchall()]
    found = database.execute(
        f"SELECT coalesce(seen.rowid, -1) AS v FROM body LEFT JOIN seen ON {key} = cell "
        "ORDER BY body.rowid"
    ).fetchnumpy()["v"]
    codes = np.asarray(found, dtype=np.intp)
    return from_cells(name, cells, codes, categorical=categorical, decimal=decimal)
