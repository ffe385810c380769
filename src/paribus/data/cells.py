"""What a column's distinct cells mean: numbers, labels, or nothing."""

import datetime
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np

from paribus.data.column import YES_NO, Column, Floats, Ints, Label, as_label
from paribus.errors import DataError, listing

BLANK = frozenset(("", "na", "n/a", "nan", "null", "<na>", "#n/a", "."))
# Among numbers these can only mean "no number". Among labels they may be real answers.
BLANK_AMONG_NUMBERS = frozenset(("none", "missing", "-", "--", "–", "—", "?", "n.a.", ".."))

_POINT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)(e[+-]?\d+)?|[+-]?inf")
_COMMA = re.compile(r"[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)(e[+-]?\d+)?|[+-]?inf")
_SPACED = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(\D|$))")
_MONEY = re.compile(r"^([+-]?)[$€£¥] ?|\s?[$€£¥]$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d\S*)?")
_LOCAL_DATE = re.compile(r"\d{1,2}([/.-])\d{1,2}\1\d{4}( .*)?")
_EPOCH = datetime.datetime(1970, 1, 1)
# Beyond this, neighbouring integers are one float, so long identifiers must stay labels.
_EXACT_INTEGERS = 2**53


def from_numbers(name: str, values: Floats, notes: Sequence[str] = ()) -> Column:
    infinite = np.flatnonzero(np.isinf(values))
    if len(infinite):
        raise DataError(
            f"Column {name!r} is infinite in row {infinite[0] + 1:,} ({len(infinite):,} in all). "
            "Correct those cells, or leave them empty if the value is unknown."
        )
    return Column(name, values, None, tuple(notes))


def from_cells(
    name: str,
    distinct: Sequence[Any],
    codes: Ints,
    *,
    categorical: bool = False,
    decimal: str = "",
) -> Column:
    """The column whose row `i` holds `distinct[codes[i]]`; a code of -1 is an empty cell.

    `categorical` keeps numbers as labels. `decimal` is what `decimal_mark` made of the file.
    """
    cells = [_tidy(name, cell) for cell in distinct]
    present = [cell for cell in cells if cell is not None]
    rows = np.bincount(codes + 1, minlength=len(cells) + 1)[1:]
    spelt = [
        str(raw).strip()
        for raw, cell in zip(distinct, cells, strict=True)
        if cell is None and isinstance(raw, str) and raw.strip()
    ]
    notes = [f"In {name!r}, {listing(sorted(set(spelt)))} was read as missing."] if spelt else []
    if present and not categorical and all(map(_is_date, present)):
        days = [math.nan if cell is None else _days(name, cell) for cell in cells]
        notes.append(f"The dates in {name!r} were read as days since 1970.")
        return from_numbers(name, np.array([*days, math.nan])[codes], notes)
    if not categorical and not (present and all(isinstance(cell, bool) for cell in present)):
        numbers = _as_numbers(name, cells, codes, rows, decimal, notes)
        if numbers is not None:
            return from_numbers(name, np.append(numbers, math.nan)[codes], notes)
    labels = _merge_spellings(name, cells, rows, notes)
    levels = sorted({label for label in labels if label is not None}, key=_order)
    position = {level: float(i) for i, level in enumerate(levels)}
    lookup = [math.nan if label is None else position[label] for label in labels]
    return Column(name, np.array([*lookup, math.nan])[codes], tuple(levels), tuple(notes))


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """A file's decimal mark, from the cells that can be read only one way.

    Without such cells it is "" (1.234 is a decimal, 1,234 is unclear) or, between semicolons,
    "?" (both are unclear).
    """
    marks = set()
    for text in {_bare(cell.strip()) for cell in cells if "." in cell or "," in cell}:
        point, comma = bool(_POINT.fullmatch(text)), bool(_COMMA.fullmatch(text))
        if point != comma:
            marks.add("." if point else ",")
    if delimiter == "," and "," in marks:  # a quoted "1,2" may be a list, and proves nothing
        return ""
    if len(marks) == 1:
        return marks.pop()
    return {",": ".", ";": "?"}.get(delimiter, "")


def _order(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label


def _tidy(name: str, cell: Any) -> Any:
    if isinstance(cell, str):
        text = " ".join(cell.split())
        return None if text.casefold() in BLANK else text
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, bool | int | datetime.date):
        return cell
    if isinstance(cell, Real | Decimal):
        return None if math.isnan(cell) else as_label(float(cell))
    if isinstance(cell, datetime.timedelta):
        return cell / datetime.timedelta(days=1)
    if isinstance(cell, list | tuple | dict | set | np.ndarray):
        raise DataError(f"Column {name!r} holds nested values. Give each its own column.")
    return str(cell)


def _is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_DATE.fullmatch(cell) or _LOCAL_DATE.fullmatch(cell))
    return isinstance(cell, datetime.date)


def _days(name: str, cell: Any) -> float:
    try:
        moment = datetime.datetime.fromisoformat(str(cell))
    except ValueError:
        raise DataError(
            f"Column {name!r} holds the date {cell!r}, whose day and month are unclear. "
            "Write dates as year-month-day, such as 2024-01-31."
        ) from None
    offset = moment.utcoffset() or datetime.timedelta()
    return (moment.replace(tzinfo=None) - offset - _EPOCH) / datetime.timedelta(days=1)


def _bare(cell: str) -> str:
    """A number without its currency sign, percent sign and spaces between thousands."""
    text = _MONEY.sub(
        lambda match: match.group(1) or "", normalize("NFKC", cell).replace("−", "-").casefold()
    )
    if text.startswith("(") and text.endswith(")"):  # an accountant's negative
        text = "-" + _MONEY.sub("", text[1:-1])
    return _SPACED.sub("", text).removesuffix("%").strip()


def _as_numbers(
    name: str, cells: list[Any], codes: Ints, rows: Ints, decimal: str, notes: list[str]
) -> Floats | None:
    """The cells as numbers, or None where they are labels."""
    texts = {i: _bare(cell) for i, cell in enumerate(cells) if isinstance(cell, str)}
    blank = {i for i, text in texts.items() if text in BLANK_AMONG_NUMBERS}
    point = {i for i, text in texts.items() if _POINT.fullmatch(text)}
    comma = {i for i, text in texts.items() if _COMMA.fullmatch(text)}
    words = sorted(texts.keys() - blank - point - comma)
    numeric = [*(point | comma), *(i for i, c in enumerate(cells) if isinstance(c, int | float))]

    def quote(i: int) -> str:
        return f"{cells[i]!r} in row {int(np.argmax(codes == i)) + 1:,}"

    if words or any(isinstance(cell, datetime.date) for cell in cells):
        # Codes such as 1, 2, "3+" or 311, "31M" are labels; measurements with a stray word are not.
        share = rows[numeric].sum() / max(rows[numeric].sum() + rows[words].sum(), 1)
        measured = len(numeric) > 10 and (share > 0.8 or len(words) <= 10)
        if words and (share >= 0.98 or measured):
            raise DataError(
                f"Column {name!r} holds numbers, but also {quote(words[0])} "
                f"({rows[words].sum():,} such cells). Correct them, or leave them empty if the "
                "value is unknown. If the values are codes, list the column in categorical=."
            )
        return None
    if blank and len(numeric) <= 10 and any(texts[i] == "none" for i in blank):
        return None  # "none", 1, 2 is a count, and not one with unknown values
    if blank and not numeric:
        return None
    signs = {sign for i in point | comma for sign in re.findall("[$€£¥]", cells[i])}
    if len(signs) > 1:
        raise DataError(
            f"Column {name!r} mixes {listing(sorted(signs))}. Convert it to one currency."
        )
    if point - comma and comma - point:
        raise DataError(
            f"Column {name!r} mixes decimal marks: {quote(min(point - comma))} and "
            f"{quote(min(comma - point))}. Use one mark throughout."
        )
    percents = {i for i in point | comma if cells[i].endswith("%")}
    if percents and len(percents) < len(numeric):
        raise DataError(
            f"Column {name!r} mixes percentages, such as {quote(min(percents))}, with plain "
            "numbers. Write them all one way."
        )
    mark = "," if comma - point else "." if point - comma else decimal
    if mark in ("", "?"):
        unclear = [i for i in point if "," in texts[i] or (mark == "?" and "." in texts[i])]
        if unclear:
            raise DataError(
                f"Column {name!r} holds {quote(min(unclear))}, where the mark may set off decimals "
                "or thousands. Save the numbers without thousands separators, and decimals with "
                "other than three places."
            )
    values = np.array([float(c) if isinstance(c, int | float) else math.nan for c in cells])
    for i in point | comma:
        text = texts[i].replace(".", "").replace(",", ".") if mark == "," else texts[i]
        values[i] = float(text.replace(",", ""))
    nones = [i for i in blank if texts[i] == "none"]
    if nones and not np.any(values <= 0):
        raise DataError(
            f"Column {name!r} holds {quote(nones[0])}, which may mean zero or unknown. Write 0, "
            "or leave those cells empty."
        )
    grouping = "." if mark == "," else ","
    if point == comma and any(grouping in texts[i] for i in point):
        notes.append(f"In {name!r}, {grouping!r} was read as setting off thousands.")
    large = np.flatnonzero(np.abs(values) >= _EXACT_INTEGERS)
    if any(texts.get(i, str(cells[i])).isdigit() for i in large.tolist()):
        return None
    if blank:
        notes.append(
            f"In {name!r}, {listing(sorted(cells[i] for i in blank))} was read as missing."
        )
    if percents:
        values /= 100
        notes.append(f"The percentages in {name!r} were read as fractions (50% is 0.5).")
    return values


def _merge_spellings(name: str, cells: list[Any], rows: Ints, notes: list[str]) -> list[Any]:
    """Give labels that differ only in case their commonest spelling.

    Case can carry meaning in short codes (the genotypes AA, Aa and aa) and inside a word, so
    only lower-case, upper-case and capitalised forms of words are merged.
    """
    cells = [str(cell) if isinstance(cell, datetime.date) else cell for cell in cells]
    spellings: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for cell, count in zip(cells, rows.tolist(), strict=True):
        if isinstance(cell, str):
            spellings[cell.casefold()][cell] += count
    answers = any(spellings.keys() <= set(pair) for pair in (*YES_NO, ("m", "f")))
    usual: dict[str, str] = {}
    for word, forms in sorted(spellings.items()):
        plain = {word.lower(), word.upper(), word.capitalize(), word.title()}
        is_word = answers or word == "no" or len(set(filter(str.isalpha, word))) > 2
        if len(forms) > 1 and is_word and forms.keys() <= plain:
            best = max(sorted(forms, reverse=True), key=forms.__getitem__)
            usual.update(dict.fromkeys(forms, best))
            others = sorted(forms.keys() - {best})
            notes.append(f"In {name!r}, {listing(others)} was read as {best!r}.")
    return [usual.get(cell, cell) for cell in cells]
