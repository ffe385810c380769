"""Where a result came from: the versions, the seed and the data behind it.

An entry point is marked `@recorded`, and whatever reads data calls `note_data`. No result has to
carry these facts itself.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from paribus import __version__
from paribus.errors import DataError
from paribus.runtime.output import would_replace

P = ParamSpec("P")
T = TypeVar("T")

# The libraries whose arithmetic can reach a result.
_LIBRARIES = ("numpy", "scipy", "lightgbm", "scikit-learn", "numba", "torch")
_MOST_SHOWN = 4


@dataclass(frozen=True)
class DataRecord:
    """One table, by a hash of the columns that were read. `file` is None for one in memory.

    `reading` holds the options that the file was read with.
    """

    fingerprint: str
    file: str | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.reading.items())
        return self.fingerprint + (f" ({self.file}{options})" if self.file else "")


@functools.cache
def _installed() -> dict[str, str]:
    from importlib import metadata

    versions = {"paribus": __version__, "Python": ".".join(map(str, sys.version_info[:3]))}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@dataclass(frozen=True)
class Provenance:
    """`seed` is None where no random number was drawn, and `data` is empty where none were read.

    `made_with` is None for what was made here, since looking versions up would slow every call.
    """

    made_with: Mapping[str, str] | None = None
    seed: int | None = None
    data: tuple[DataRecord, ...] = ()
    # Whole paths name people's folders, so they are never shown or saved.
    inputs: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @property
    def versions(self) -> Mapping[str, str]:
        """The versions of paribus, of Python and of the numerical libraries."""
        return dict(self.made_with or _installed())

    def __reduce__(self) -> tuple[Any, ...]:
        return Provenance, (self.versions, self.seed, self.data, self.inputs)

    def protect(self, path: str | os.PathLike[str]) -> None:
        """Refuse to write over a file that the result was made from."""
        if any(would_replace(path, source) for source in self.inputs):
            raise DataError(
                f"{str(path)!r} is an input of this result, and would be lost. Choose another name."
            )

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        tables = [str(record) for record in self.data[:_MOST_SHOWN]]
        tables += [f"{len(self.data) - len(tables)} more"] * (len(self.data) > len(tables))
        seed = f" Seed {self.seed}." * (self.seed is not None)
        data = f" Fingerprint of the data: {'; '.join(tables)}." * bool(tables)
        return f"Made with {versions}.{seed}{data}"


@dataclass
class Log:
    """What has been read so far."""

    data: dict[str, DataRecord] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)

    def provenance(self, seed: object, earlier: Provenance | None = None) -> Provenance:
        earlier = earlier or Provenance()
        data = {record.fingerprint: record for record in earlier.data}
        return Provenance(
            None,
            int(seed) if isinstance(seed, Integral) else earlier.seed,
            tuple((data | self.data).values()),
            tuple(dict.fromkeys([*earlier.inputs, *self.inputs])),
        )


_log: ContextVar[Log | None] = ContextVar("provenance", default=None)


@contextmanager
def recording() -> Iterator[Log]:
    """Log the data that are read in the block. A block around this one learns of them too."""
    log, outer = Log(), _log.get()
    token = _log.set(log)
    try:
        yield log
    finally:
        _log.reset(token)
        if outer is not None:
            outer.data |= {key: each for key, each in log.data.items() if key not in outer.data}
            outer.inputs += log.inputs


def note_data(
    fingerprint: str, path: Path | None = None, reading: Mapping[str, Any] | None = None
) -> None:
    """Count these data among those of the result that is being made, if one is."""
    if (log := _log.get()) is None:
        return
    name = None if path is None else path.name
    log.data.setdefault(fingerprint, DataRecord(fingerprint, name, dict(reading or {})))
    if path is not None:
        log.inputs.append(os.path.abspath(path))


def stamp(made: object, provenance: Provenance) -> None:
    vars(made)["_provenance"] = provenance  # results are frozen


def _stamp_parts(made: Any, provenance: Provenance, given: list[Any], alone: bool) -> None:
    """A result's own model, say, gets the same. What was given or loaded keeps what it has."""
    if alone or getattr(vars(made).get("_provenance"), "made_with", None) is None:
        stamp(made, provenance)
    for part in () if alone else list(vars(made).values()):
        if hasattr(type(part), "provenance") and not any(part is each for each in given):
            _stamp_parts(part, provenance, given, alone=False)


def recorded(function: Callable[P, T]) -> Callable[P, T]:
    """Give what `function` returns its `provenance`: the seed, and all the data that it read.

    What is made from a result or model, given first, has that one's data and seed too.
    """

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        with recording() as log:
            made = function(*arguments, **keywords)
        bound = inspect.signature(function).bind(*arguments, **keywords)
        bound.apply_defaults()
        given = {**bound.arguments, **keywords}
        log.inputs += [
            os.path.abspath(value)
            for value in given.values()
            if isinstance(value, str | Path) and os.path.isfile(value)
        ]
        owner: Any = next(iter(given.values()), None)
        owner = owner if hasattr(type(owner), "provenance") else None
        # A function that passes its keywords on passes on the default seed too.
        passing = inspect.getfullargspec(function).varkw is not None
        seed = given.get("random_state", getattr(owner, "random_state", 0 if passing else None))
        earlier = None if owner is None or owner is made else owner.provenance
        _stamp_parts(made, log.provenance(seed, earlier), [*given.values()], made is owner)
        return made

    return call
