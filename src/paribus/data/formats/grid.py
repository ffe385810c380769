"""Rows of text, from a CSV file or a sheet, as a table whose columns are interpreted on demand.

Each column is kept as a few long strings, so a table takes about as much memory as its file.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from paribus.data import notation
from paribus.data.cells import decimal_mark, from_cells, missing_notes, tidy_text
from paribus.data.column import Column, Floats
from paribus.data.formats.layout import Row, find_layout, footer
from paribus.data.reading import File
from paribus.data.sources import Source, column_of
from paribus.errors import DataError
from paribus.runtime import limits

_HEAD_ROWS = 200
_TAIL_ROWS = 50
_BLOCK_CELLS = 50_000
_SAMPLE_CELLS = 10_000
_JOINT = "\x1f"
_PADDING = " \t\x00\x1a\xa0\ufeff"
# A cell that is not a plain number. Over 15 digits may be too many for a float.
_UNPLAIN = re.compile(
    rf"{_JOINT}(?! *[+-]?(?:\d++\.\d*+|\d{{1,15}}+|\.\d++)(?:[eE][+-]?\d+)? *(?:{_JOINT}|\Z))"
    rf"([^{_JOINT}]*)",
    re.ASCII,
)
_WHOLE = re.compile(r"-?\d+(\.0)?")
_EMPTY = {"": "nan"}
_NUMERALS = b"0123456789.+-eE " + _JOINT.encode()
# Swaps that make numbers with a decimal comma plain, or those with a doubtful point not so.
_MARKS = {",": str.maketrans(",.", ".,"), "?": str.maketrans(".\x1e", "\x1e.")}
_OTHER_DELIMITER = "If the separator was mistaken, name it with read_table(..., delimiter=)."


class _Table(Source):
    """A table whose column names were looked for, and so may have been mistaken."""

    def check(self, name: str) -> None:
        try:
            super().check(name)
        except DataError as error:
            if "Choose from" not in str(error):
                raise
            raise DataError(
                f"{error} If those are not the column names, give their row with "
                f"read_table(..., header_row=). {_OTHER_DELIMITER * (len(self.names) == 1)}".strip()
            ) from None


def open_rows(file: File, rows: Iterator[Row], notes: list[str], delimiter: str = "") -> Source:
    """`delimiter` is what parted the cells, where they came from text."""
    head: list[Row] = []
    for row in rows:
        limits.TABLE_COLUMNS.check(len(row), f"{file.name!r} has", "Save only those needed.")
        head.append(row)
        # Fewer of a wide table's rows tell as much.
        if len(head) - file.options.get("header_row", 0) >= (_HEAD_ROWS if len(row) < 200 else 20):
            break
    layout = find_layout(file, head)
    body = _Body(file, layout.names, delimiter)
    notes = [*notes, *layout.notes, *body.fill(chain(head[layout.start :], rows))]
    each = max(20, _SAMPLE_CELLS // len(body.columns))
    firsts = (blocks[0].split(_JOINT, each)[:each] for blocks in body.columns if blocks)
    decimal = decimal_mark(islice(chain.from_iterable(firsts), 5 * _SAMPLE_CELLS), delimiter)
    columns = dict(zip(body.names, body.columns, strict=True))
    return _Table(
        [name for name in body.names if name],
        lambda name, categorical: _column(name, columns[name], categorical, decimal),
        notes=tuple(notes),
    )


class _Body:
    """The rows of data, checked and gathered into columns."""

    def __init__(self, file: File, names: list[str], delimiter: str) -> None:
        self.file, self.delimiter = file, delimiter
        self.names = names[: max(j for j, name in enumerate(names) if name) + 1]
        self.columns: list[list[str]] = [[] for _ in self.names]
        self.stored = 0

    def fill(self, rows: Iterator[Row]) -> list[str]:
        """Store the rows that are data, and return notes on those that are not or are doubtful."""
        names, width = self.names, len(self.names)
        first = next(j for j, name in enumerate(names) if name)
        # A row of numbers such as 0, 1, 2 may equal the names by chance.
        repeatable = width > 1 and not any(map(str.isdecimal, names))
        odd, size = {"", names[first]}, max(_BLOCK_CELLS // width, 50) + _TAIL_ROWS
        block: list[Row] = []
        short, repeats = [], 0
        for row in rows:
            if len(row) != width or row[first].strip(_PADDING) in odd:
                if not "".join(row).strip(_PADDING):
                    continue
                heads = len(row) >= width and row[first].strip(_PADDING) == names[first]
                if repeatable and heads and list(map(tidy_text, row[:width])) == names:
                    repeats += 1
                    continue
                number = self.stored + len(block) + 1
                short += [number] * (len(row) < width)
                row = self._fitted(row, number)
            block.append(row)
            if len(block) == size:
                self._store(block[:-_TAIL_ROWS])
                del block[:-_TAIL_ROWS]
        remarks = footer(block[-_TAIL_ROWS:], width)
        self._store(block[: len(block) - remarks])
        counts = {
            "Skipped {:,} line(s) that repeat the column names.": repeats,
            "Skipped {:,} line(s) of totals or remarks below the table.": remarks,
            "{:,} row(s) ended early; their last columns were read as missing.": sum(
                number <= self.stored for number in short
            ),
        }
        return [note.format(count) for note, count in counts.items() if count]

    def _fitted(self, row: Row, number: int) -> Row:
        """The row with exactly one cell for each column."""
        width = len(self.names)
        surplus = "".join(row[width:]).strip(_PADDING)
        if surplus or len(row) < width:
            self._check_quotes(row, number, suspect=True)
        if surplus:
            raise DataError(
                f"In {self.file.name!r}, row {number:,} has more values than there are column "
                "names, so they may be shifted. Name every column"
                + ", and quote values that hold the separator" * bool(self.delimiter)
                + "."
                + f" {_OTHER_DELIMITER}" * bool(self.delimiter and number == 1)
            )
        return [*row[:width], *[""] * (width - len(row))]

    def _check_quotes(self, cells: Row, number: int, *, suspect: bool = False) -> None:
        """Refuse a quoted cell whose lines look like rows."""
        gaps = len(self.names) - 1
        for cell in cells if self.delimiter and gaps else ():
            marks = [line.count(self.delimiter) for line in cell.split("\n")]
            lines = len(marks) - 1
            rows = sum(marks) == lines * gaps or (lines > 2 and min(marks[1:-1]) >= gaps)
            if lines and (rows or (suspect and any(marks))):
                raise DataError(
                    f"In {self.file.name!r}, a quotation mark in row {number:,} is not closed "
                    f"until {lines:,} line(s) later, which would swallow those rows. Remove or "
                    "close it."
                )

    def _store(self, block: list[Row]) -> None:
        for blocks, cells in zip(self.columns, zip(*block, strict=True), strict=False):
            text = _JOINT.join(cells)
            if text.count(_JOINT) >= len(cells):
                text = _JOINT.join(cell.replace(_JOINT, " ") for cell in cells)
            for number, cell in enumerate(cells if "\n" in text else (), self.stored + 1):
                self._check_quotes([cell], number)
            blocks.append(text)
        self.stored += len(block)


def _column(name: str, blocks: list[str], categorical: bool, decimal: str) -> Column:
    """One column. Plain numbers are converted at once; other cells are looked at one by one."""
    plain = _plain_numbers(name, blocks, notation.current().decimal or decimal)
    if plain and not categorical:
        return column_of(name, plain[0]).noting(*missing_notes(name, plain[1]))
    seen: dict[str, int] = {}
    found = (seen.setdefault(cell, len(seen)) for text in blocks for cell in text.split(_JOINT))
    codes = np.fromiter(found, np.intp)
    if plain:
        spelt = set(map(tidy_text, seen)) - plain[1] - {""}
        # As labels, 1.1 and 1.10 are different, and 007 keeps its zeros.
        padded = any(re.match(r"0\d", cell) for cell in spelt)
        # A key or a file's name such as 12E3 or 1.50 is no number. A data frame's 8.0 is.
        kept = padded or (notation.current().verbatim and not all(map(_WHOLE.fullmatch, spelt)))
        if not kept and len(spelt) == len(np.unique(plain[0][~np.isnan(plain[0])])):
            return column_of(name, plain[0], True).noting(*missing_notes(name, plain[1]))
    return from_cells(name, list(seen), codes, categorical=categorical, decimal=decimal)


def _plain_numbers(name: str, blocks: list[str], mark: str) -> tuple[Floats, set[str]] | None:
    """The numbers, and the words for "missing" among them, if the column holds nothing else."""
    blanks, marks = notation.current().blanks(name), _MARKS.get(mark, {})
    parts, words = [np.empty(0)], set()
    for block in blocks:
        text = block.translate(marks) if marks else block
        cells = text.split(_JOINT)
        if not text.encode(errors="replace").translate(None, _NUMERALS):
            with suppress(ValueError):  # the usual block, which needs no look at each cell
                values = np.fromiter(
                    map(float, map(_EMPTY.get, cells, cells) if "" in cells else cells), float
                )
                if not np.any(np.abs(values) >= 1e15):
                    parts.append(values)
                    continue
        gaps = dict.fromkeys(_UNPLAIN.findall(_JOINT + text), "nan")
        words |= {tidy_text(cell.translate(marks)) for cell in gaps}
        if not all(word.casefold() in blanks for word in words):
            return None
        parts.append(np.fromiter(map(float, map(gaps.get, cells, cells)), float))
    return np.concatenate(parts), words
