"""`--save` and `--write-study`, for every command that can write a report."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from paribus.cli import shared, study_file
from paribus.cli.options import check_outputs, option
from paribus.errors import DataError

if TYPE_CHECKING:
    from paribus.results import Result
    from paribus.results.provenance import Log

Save = Annotated[Path | None, option("Keep the result, to load or to predict with.", "FILE")]
WriteStudy = Annotated[Path | None, option("Write this command as a study, for `run`.", "FILE")]


@dataclass
class _Request:
    command: Any
    values: Mapping[str, Any]
    log: Log
    save: Path | None
    study: Path | None
    met: bool = False


_request: ContextVar[_Request | None] = ContextVar("request", default=None)
# `paribus run` puts a list here, to learn what the command made.
results: ContextVar[list[Result] | None] = ContextVar("results", default=None)


def extend(root: Any) -> None:
    for words, command in study_file.commands(root).items():
        if "report" in {p.name for p in command.params} and words not in ("run", "show"):
            command.words = words
            shared.add(command, _keeping)


@contextmanager
def _keeping(save: Save = None, write_study: WriteStudy = None) -> Iterator[None]:
    from paribus.results.provenance import recording

    command, values = shared.running()
    # Older versions of Typer leave a shared option's path as text.
    save, write_study = (None if path is None else Path(path) for path in (save, write_study))
    if save is not None or write_study is not None:
        _check(command, values, save, write_study)
    with recording() as log:
        token = _request.set(request := _Request(command, values, log, save, write_study))
        try:
            yield
        finally:
            _request.reset(token)
    if not request.met and (save or write_study):
        raise DataError("With these options there is no result, so nothing was saved.")


def _check(command: Any, values: Mapping[str, Any], save: Path | None, study: Path | None) -> None:
    """Before the work starts, so that none of it is wasted."""
    files = {p.name: values[p.name] for p in command.params if study_file.names_file(p)}
    outputs: list[Path | None] = [
        Path(files[name]) for name in study_file.OUTPUTS if files.get(name)
    ]
    check_outputs(outputs, [path for name, path in files.items() if name not in study_file.OUTPUTS])
    if save is not None:
        from paribus.storage.api import check_target

        check_target(save)
    if study is not None and study.suffix.lower() != ".toml":
        raise DataError(f"A study is a TOML file. Name it {study.stem + '.toml'!r}, say.")
    if study is not None and "-" in map(os.fspath, filter(None, files.values())):
        raise DataError("A study names its data, and standard input has no name. Give a file.")


def keep(result: Result) -> None:
    """Do with the result what the running command's options ask."""
    from paribus.report.terminal import harmless
    from paribus.results.provenance import stamp

    if (made := results.get()) is not None:
        made.append(result)
    if (request := _request.get()) is None:
        return
    request.met = True
    if request.log.data and not result.provenance.data:  # the command put it together from parts
        stamp(result, request.log.provenance(request.values.get("random_state")))
    if request.save is not None:
        print(harmless(f"Saved to {result.save(request.save)}"), file=sys.stderr)
    if request.study is not None:
        study_file.write(request.study, request.command, request.values, result.provenance)
        print(harmless(f"Study written to {request.study}"), file=sys.stderr)
