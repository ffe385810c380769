"""Which columns of a Parquet file were written as categories, and which as durations.

Parquet has no such types, so writers record them in the footer: pandas as JSON, and Arrow and
Polars as an Arrow schema, a FlatBuffer. A footer that cannot be understood names no columns.
"""

import base64
import json
import struct
from collections.abc import Mapping
from contextlib import suppress

# Positions in Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _DURATION_UNIT = 2, 1, 0
_FIELD_NAME, _FIELD_KIND, _FIELD_TYPE, _FIELD_DICTIONARY = 0, 2, 3, 4
_DURATION, _MILLISECONDS = 18, 1


def categories(footer: Mapping[bytes, bytes]) -> set[str]:
    names: set[str] = set()
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        columns = json.loads(footer[b"pandas"])["columns"]
        names |= {str(c["field_name"]) for c in columns if c["pandas_type"] == "categorical"}
    return names | _schema(footer)[0]


def durations(footer: Mapping[bytes, bytes]) -> dict[str, int]:
    """For each column of durations, how many of its stored units make a day."""
    return _schema(footer)[1]


def _schema(footer: Mapping[bytes, bytes]) -> tuple[set[str], dict[str, int]]:
    try:
        return _fields(base64.b64decode(footer[b"ARROW:schema"]))
    except (ValueError, LookupError, struct.error):
        return set(), {}


def _fields(message: bytes) -> tuple[set[str], dict[str, int]]:
    buffer = message[8:] if message.startswith(b"\xff" * 4) else message[4:]

    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(form, buffer, at)[0])

    def follow(at: int) -> int:
        return at and at + number("<I", at)

    def member(table: int, position: int) -> int:
        """Where a table's member is stored, or 0 if it is absent."""
        layout, slot = table - number("<i", table), 4 + 2 * position
        offset = number("<H", layout + slot) if slot < number("<H", layout) else 0
        return offset and table + offset

    schema = follow(member(number("<I", 0), _MESSAGE_HEADER))
    fields, coded, per_day = follow(member(schema, _SCHEMA_FIELDS)), set(), {}
    for k in range(number("<I", fields)):
        field = follow(fields + 4 + 4 * k)
        text, kind = follow(member(field, _FIELD_NAME)), member(field, _FIELD_KIND)
        name = buffer[text + 4 : text + 4 + number("<I", text)].decode() if text else ""
        if member(field, _FIELD_DICTIONARY):
            coded.add(name)
        if kind and buffer[kind] == _DURATION:
            unit = member(follow(member(field, _FIELD_TYPE)), _DURATION_UNIT)
            per_day[name] = (
                86_400 * (1, 10**3, 10**6, 10**9)[buffer[unit] if unit else _MILLISECONDS]
            )
    return coded, per_day
