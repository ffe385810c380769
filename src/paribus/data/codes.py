"""Numbers such as 999 and -9, which surveys and registers write where a value is unknown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from paribus.data.column import Column, Floats, as_label
from paribus.errors import listing

# Nines that stand for "unknown" lie beyond a gap: the real values reach at most this share of them.
_REACH = 0.6
# Long nines also cap real sums of money, whose tail is thin below the cap, so they need more room.
_LONG, _LONG_REACH = 99_999, 0.3
# A real outlier is seldom exactly 999, but may well be 9. So a code's digits and its units must
# together come to this many.
_TELLING = 4


def is_nines(value: float) -> bool:
    """Whether the value is 9, 99, 999 and so on, or the negative of one."""
    return float(value).is_integer() and set(str(abs(int(value)))) == {"9"}


def missing_codes(column: Column, counts: Floats | None = None) -> list[int | float]:
    """The column's extreme values, if they look like codes and not like amounts."""
    if column.levels is not None or not len(column):
        return []
    ends = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
    return [
        code
        for sign, end in zip((-1, 1), ends, strict=True)
        if sign * end > 0 and is_nines(end)
        for code in _codes_at(int(end), column, counts)
    ]


def _codes_at(end: int, column: Column, counts: Floats | None) -> list[int | float]:
    sign, nines = (1 if end > 0 else -1), abs(end)
    # "Refused" and "not asked" are written beside "unknown", as 98, 97, 88 or 77.
    family = [nines, nines - 1, nines - 2, nines // 9 * 8, nines // 9 * 7]
    outward = sign * np.unique(column.values[~column.missing])
    coded = np.isin(outward, family)
    codes, rest = outward[coded], outward[~coded]
    if len(rest) < 2 or rest.max() > (_REACH if nines < _LONG else _LONG_REACH) * codes.min():
        return []
    if sign > 0 and np.all(rest[rest != 0] % 10 == 9):  # prices
        return []
    rows = np.isin(column.values, sign * codes)
    units = rows.sum() if counts is None else counts[rows].sum()
    only_negatives = sign < 0 and rest.max() <= 0
    if not only_negatives and units + len(str(nines)) < _TELLING:
        return []
    return [as_label(code) for code in sorted(sign * codes)]


def doubt(column: Column, counts: Floats | None, reading: Mapping[str, Any]) -> str:
    """In words, the likely codes that the reading options do not vouch for, if there are any."""
    real = reading.get("not_missing", ())
    codes = [code for code in missing_codes(column, counts) if str(code) not in real]
    return bool(codes) * (
        f"Column {column.name!r} holds {listing(codes)}, far from its other values, like a code "
        "for a value that is unknown."
    )
