"""Facts as the plain values of JSON."""

import dataclasses
import json
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from paribus.results import Result


def plain(value: Any) -> Any:
    """JSON has no infinity, so an unbounded or undefined number becomes None."""
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, Iterable):
        return [plain(item) for item in value]
    return str(value)


def _key(key: object) -> str:
    return " & ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def as_json(result: Result) -> str:
    return json.dumps(result.to_dict(), indent=2, allow_nan=False)
