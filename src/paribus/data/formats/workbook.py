"""Excel and OpenDocument workbooks, which Calamine reads."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

import python_calamine as calamine

from paribus.data.formats.grid import open_rows
from paribus.data.reading import File
from paribus.data.sources import Source
from paribus.errors import DataError, listing, suggestion
from paribus.runtime.threads import interruptible

OPTIONS = ("sheet", "header_row")

# The first and the last cell of a merged range, each as a row and a column.
Merged = tuple[tuple[int, int], tuple[int, int]]
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def open_source(file: File) -> Source:
    try:
        with file.location.open("rb") as stream:  # as a stream, whatever its name ends in
            book = calamine.CalamineWorkbook.from_filelike(stream)
        sheet, notes = interruptible(lambda: _choose(file, book))
        merged = sheet.merged_cell_ranges if file.kind == "Excel" else _spans(file, sheet.name)
    except (calamine.CalamineError, ElementTree.ParseError) as error:
        way_out = (
            "Delete any stray cells far from the table, or save it as CSV."
            if "limit" in str(error)
            else "Save it again, without a password."
        )
        raise DataError(f"Cannot read {file.name!r} as a workbook: {error}. {way_out}") from error
    return open_rows(file, _rows(sheet, merged), notes)


def _choose(file: File, book: calamine.CalamineWorkbook) -> tuple[Any, list[str]]:
    """The sheet that was named or numbered, or else the only one that holds a table."""
    names, given = book.sheet_names, file.options.get("sheet")
    read = partial(book.get_sheet_by_name, load_merged_cells=file.kind == "Excel")
    if given is not None:
        numbered = {str(place): name for place, name in enumerate(names, 1)}
        name = given if given in names else numbered.get(str(given))
        if name is None:
            raise DataError(f"{file.name!r} has no sheet {given!r}. {suggestion(given, names)}")
        return read(name), []
    sheets = [
        read(about.name)
        for about in book.sheets_metadata
        if about.typ == calamine.SheetTypeEnum.WorkSheet
        and about.visible == calamine.SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 2 and sheet.width > 1] or filled
    if not tables:
        raise DataError(f"{file.name!r} is empty. It needs a row of column names, then the data.")
    if len(tables) > 1:
        raise DataError(
            f"{file.name!r} has tables on the sheets {listing(sheet.name for sheet in tables)}. "
            "Name one with read_table(..., sheet=)."
        )
    return tables[0], [f"Read the sheet {tables[0].name!r}."] * (len(filled) > 1)


def _spans(file: File, sheet: str) -> list[Merged]:
    """The merged ranges of an OpenDocument sheet, which Calamine does not give."""
    with zipfile.ZipFile(file.location) as archive:
        content = archive.read("content.xml")
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return []

    def count(element: ElementTree.Element, what: str) -> int:
        text = element.get(f"{_TABLE}number-{what}", "")
        return max(int(text), 1) if text.isdecimal() else 1

    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    own = (table for table in tables if table.get(f"{_TABLE}name") == sheet)
    merged, top = [], 0
    for row in (row for table in own for row in table.iter(f"{_TABLE}table-row")):
        left = 0
        for cell in row:
            if (height := count(cell, "rows-spanned")) > 1:
                last = top + height - 1, left + count(cell, "columns-spanned") - 1
                merged.append(((top, left), last))
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")
    return merged


def _rows(sheet: Any, merged: list[Merged]) -> Iterator[list[str]]:
    """Rows from the top of the sheet. A cell that is merged downwards fills each of its rows."""
    left = (sheet.start or (0, 0))[1]
    starting: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, right) in merged:
        if column == right and bottom > top:
            starting.setdefault(top, []).append((column - left, bottom))
    carried: dict[int, tuple[str, int]] = {}
    for i, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        cells = list(map(_text, row))
        for j, (cell, bottom) in carried.items():
            if i <= bottom:
                cells[j] = cells[j] or cell
        carried |= {j: (cells[j], end) for j, end in starting.get(i, []) if 0 <= j < len(cells)}
        yield cells


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth place shows that the point does not set off thousands.
        return text + "0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else text
    if isinstance(cell, calamine.CellError):
        return cell.value
    if hasattr(cell, "total_seconds"):
        return _text(cell.total_seconds() / 86_400)
    return str(cell)
