"""The options that say how a table is read. They are defined here once, for Python and commands."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from paribus.data import notation
from paribus.data.column import Column
from paribus.data.sources import Source, open_table
from paribus.errors import DataError, check_choice

Options = Mapping[str, Any]

# The options about cells suit every table. Each reader lists the others that suit its files.
CELL_OPTIONS = ("decimal", "missing", "not_missing", "date_order", "letter_case")
_CHOICES = {
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy"),
    "letter_case": ("auto", "keep", "merge"),
}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class File:
    """A file to read. `location` holds its bytes: the user's `path`, or an unpacked copy."""

    name: str
    path: Path | None
    location: Path
    kind: str
    options: Options


def read_table(
    data: Any,
    *,
    sheet: str | int | None = None,
    header_row: int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    missing: Any = None,
    not_missing: str | Iterable[str] | None = None,
    date_order: str | None = None,
    letter_case: str | None = None,
    value_labels: str | Iterable[str] | None = None,
) -> Source:
    """Open a table with what its file leaves unclear settled. Pass the result as `data`.

    A path alone is good as `data` too. These options are for when an error asks for one.

    Args:
        data: A path, "-" for standard input, an open file, or a table in memory.
        sheet: A workbook's sheet, by name or counted from 1.
        header_row: The row that holds the column names, counted from 1. With 0 there are none,
            and the columns are x0, x1 and so on.
        delimiter: The character between cells.
        encoding: The encoding of the text, such as "cp1251" or "shift_jis".
        decimal: The decimal mark, "." or ",".
        missing: More words or numbers that mean "missing", such as `[999, "refused"]`. A dict gives
            them by column, with "*" for every column.
        not_missing: Words such as "NA", or numbers such as 999, that are real values here.
        date_order: "dmy" or "mdy", for dates such as 01/02/2024.
        letter_case: Whether labels that differ only in case are one: "merge", "keep", or "auto",
            which merges words but not codes.
        value_labels: The columns of a Stata, SPSS or SAS file whose value labels are used; by
            default all. The others give their numbers.
    """
    options = _checked(
        {
            "sheet": sheet,
            "header_row": header_row,
            "delimiter": delimiter,
            "encoding": encoding,
            "decimal": decimal,
            "missing": missing,
            "not_missing": not_missing,
            "date_order": date_order,
            "letter_case": letter_case,
            "value_labels": value_labels,
        }
    )
    if isinstance(data, str | os.PathLike) or hasattr(data, "readline"):
        from paribus.data.files import open_file

        return open_file(data if hasattr(data, "readline") else Path(data).expanduser(), options)
    refuse_unsuited(options, (), "a table that is already in memory")
    return with_options(open_table(data), options)


def _words(values: Any) -> list[str]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return sorted({" ".join(str(value).split()) for value in (values if several else [values])})


def _checked(given: Options) -> dict[str, Any]:
    """The options that were given, as plain values that a report or a study file can hold."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() & _CHOICES:
        check_choice(name, options[name], _CHOICES[name])
    for name in options.keys() & {"missing", "not_missing", "value_labels"}:
        value = options[name]
        by_column = name == "missing" and isinstance(value, Mapping)
        options[name] = (
            {str(k): _words(v) for k, v in value.items()} if by_column else _words(value)
        )
    if "header_row" in options:
        row = options["header_row"]
        if isinstance(row, bool) or not isinstance(row, int) or not 0 <= row <= 1_000_000:
            raise DataError(f"header_row is {row!r}. Count rows from 1, or give 0 if it has none.")
    if "delimiter" in options:
        mark = options["delimiter"] = _DELIMITERS.get(options["delimiter"], options["delimiter"])
        if not isinstance(mark, str) or len(mark) != 1 or mark in "\"'\n\r\0":
            raise DataError(f"delimiter is {mark!r}. Give one character, or 'tab' or 'space'.")
    if "encoding" in options:
        try:
            "a".encode(options["encoding"])
        except (LookupError, TypeError, ValueError):
            raise DataError(
                f"Unknown encoding {options['encoding']!r}. Give one such as 'utf-8' or 'cp1251'."
            ) from None
    return options


def refuse_unsuited(options: Options, suited: Iterable[str], what: str) -> None:
    for name in sorted(options.keys() - {*suited, *CELL_OPTIONS}):
        raise DataError(f"{name}= does not apply to {what}. Leave it out.")


def notation_of(options: Options) -> notation.Notation:
    missing = options.get("missing", {})
    by_column = missing if isinstance(missing, Mapping) else {notation.EVERY_COLUMN: missing}
    return notation.Notation(
        options.get("decimal", ""),
        {name: frozenset(map(str.casefold, words)) for name, words in by_column.items()},
        frozenset(map(str.casefold, options.get("not_missing", ()))),
        options.get("date_order", ""),
        options.get("letter_case", "auto"),
    )


def with_options(source: Source, options: Options, *, strict: bool = True) -> Source:
    """The source with its cells read as the options say. `strict` checks the columns they name."""
    if not options:
        return source
    options = {**source.reading, **options}
    written = notation_of(options)
    named = {*written.missing, *options.get("value_labels", ())} - {notation.EVERY_COLUMN}
    for name in sorted(named) if strict else ():
        source.check(name)
    return replace(source, notation=written, reading=options)


def read_verbatim(source: Source, name: str) -> Column:
    """A column of labels with their case and inner spaces untouched, such as the names of files."""
    exact = replace(source.notation or notation.Notation(), letter_case="keep", verbatim=True)
    return replace(source, notation=exact).read(name, categorical=True)


_of_command: ContextVar[tuple[Options, Path | None] | None] = ContextVar("reading", default=None)


@contextmanager
def reading_files(options: Options, main: Path | None) -> Iterator[None]:
    """Apply a command's options to the files that it opens: all of them to `main`, and to any
    other file those that suit it."""
    token = _of_command.set((_checked(options), main and main.expanduser()))
    try:
        yield
    finally:
        _of_command.reset(token)


def command_options(path: Path | None) -> tuple[Options, bool]:
    """The options of the running command, and whether `path` is its main file."""
    options, main = _of_command.get() or ({}, None)
    return options, path == main
