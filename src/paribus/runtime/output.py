"""Writing files so that nothing is ever half written, and users' text stays text."""

import csv
import io
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from uuid import uuid4

from paribus.errors import DataError


def write_text(path: str | os.PathLike[str], text: str) -> Path:
    """Write the whole file or, on any failure, leave what was there."""
    target = Path(path).expanduser()
    real = target.resolve()
    draft = real.with_name(f".{uuid4().hex}.part")
    try:
        if target.exists() and not target.is_file():  # a pipe or device cannot be replaced
            target.write_text(text, encoding="utf-8", newline="")
            return target
        draft.write_text(text, encoding="utf-8", newline="")
        if real.exists():
            draft.chmod(real.stat().st_mode)
        draft.replace(real)
    except OSError as error:
        raise DataError(
            f"Cannot write {str(target)!r}: {error.strerror}. Choose another path."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()
    return target


def _cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # a spreadsheet would otherwise run it as a formula
    return None if isinstance(value, float) and math.isnan(value) else value


def csv_text(columns: Mapping[str, Iterable[object]]) -> str:
    """Columns as CSV that is safe to open in a spreadsheet."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in zip(*columns.values(), strict=True))
    return buffer.getvalue()
