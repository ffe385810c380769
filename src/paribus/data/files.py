"""From a path, a pipe or an archive to the reader for its format.

The format is told by the first bytes, since standard input has no name and many an ".xls" is text.
"""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import weakref
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from paribus.data import notation
from paribus.data.reading import (
    CELL_OPTIONS,
    File,
    Options,
    command_options,
    notation_of,
    refuse_unsuited,
    with_options,
)
from paribus.data.sources import Source
from paribus.errors import DataError, listing, suggestion
from paribus.runtime.output import PARQUET_ENDINGS, scratch_folder, write_failure

STANDARD_INPUT = Path("-")

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK\x03\x04",
    "Parquet": rb"PAR1[\x15\x00]",
    "Excel": rb"\xd0\xcf\x11\xe0",
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "JSON": rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*[\"}]",
    # Not read, but named.
    "an Arrow or Feather file": rb"ARROW1",
    "an HDF5 file": rb"\x89HDF",
    "an SQLite database": rb"SQLite format",
    "an R data file": rb"RD[XA]\d\n|X\n\x00\x00",
    "a Python pickle": rb"\x80[\x04\x05]\x95",
    "a NumPy array": rb"\x93NUMPY",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "a PDF document": rb"%PDF-",
    "a web page or XML": rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html|\?xml|table[ >])",
}
_ENDINGS = {
    **dict.fromkeys(PARQUET_ENDINGS, "Parquet"),
    ".por": "SPSS portable",
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
}
_READERS = {
    "text": "delimited",
    **dict.fromkeys(("Excel", "OpenDocument"), "workbook"),
    "JSON": "records",
    **dict.fromkeys(("Stata", "SPSS", "SPSS portable", "SAS", "SAS transport"), "labelled"),
}
_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def open_file(given: Path | IO[Any], options: Options | None = None) -> Source:
    """Open a file of any format. Without `options`, those of the running command apply."""
    path = given if isinstance(given, Path) else None
    options, strict = command_options(path) if options is None else (options, True)
    name = "standard input" if path == STANDARD_INPUT else str(path or "the open file")
    with ExitStack() as copies:
        try:
            location = _locate(given, copies)
            kept = path if location == path else None
            location, kind = _unpack(name, location, copies)
            suited, read = _reader(name, kind)
            if strict:
                refuse_unsuited(options, suited, f"{name!r}, which is read as {kind}")
            options = {k: v for k, v in options.items() if k in (*suited, *CELL_OPTIONS)}
            with notation.using(notation_of(options)):
                source = read(File(name, kept, location, kind, options))
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(
                f"Cannot read {name!r}: {cause}. Check the file, or save it again."
            ) from error
        # Columns are read on demand, so the copies must last as long as the means to read them.
        weakref.finalize(source.table or source.fetch, copies.pop_all().close)
    return with_options(replace(source, path=kept), options, strict=strict)


def _reader(name: str, kind: str) -> tuple[tuple[str, ...], Callable[[File], Source]]:
    """The options that suit a format, and the function that opens it."""
    if kind == "Parquet":
        from paribus.data.parquet import open_parquet

        return (), lambda file: open_parquet(file.location)
    if kind not in _READERS:
        raise DataError(f"{name!r} is {kind}. Save the table as CSV or Parquet.")
    module = import_module(f"paribus.data.formats.{_READERS[kind]}")
    return module.OPTIONS, module.open_source


def _locate(given: Path | IO[Any], copies: ExitStack) -> Path:
    """A file or folder that can be read more than once."""
    if not isinstance(given, Path):
        content = given.read()
        return _copy(io.BytesIO(content.encode() if isinstance(content, str) else content), copies)
    if given == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("Nothing is piped in. Name a file, or pipe a table into the command.")
        return _copy(io.BytesIO(_drained(sys.stdin)), copies)
    if not given.exists():
        if re.match(r"[a-z][a-z\d]+:/", str(given)):
            raise DataError("The data are given as an address. Download the file, and name that.")
        if any(map(_is_parquet_name, glob.iglob(str(given), recursive=True))):
            return given
        siblings = sorted(os.listdir(given.parent)) if given.parent.is_dir() else []
        hint = suggestion(given.name, siblings)
        raise DataError(
            f"There is no file {str(given)!r}. {hint if 'mean' in hint else 'Check the path.'}"
        )
    if given.is_file() or given.is_dir():
        return given
    with given.open("rb") as pipe:
        return _copy(pipe, copies)


def _is_parquet_name(name: str) -> bool:
    return Path(name).suffix.lower() in PARQUET_ENDINGS


@lru_cache(maxsize=1)
def _drained(stream: Any) -> bytes:
    """All of standard input, kept because a command may open its data twice."""
    content = getattr(stream, "buffer", stream).read()
    return content.encode() if isinstance(content, str) else bytes(content)


def _copy(stream: IO[bytes], copies: ExitStack, name: str = "table") -> Path:
    folder = copies.enter_context(scratch_folder())
    ending = Path(name).suffix.lower()
    copy = folder / f"table{ending if ending in _ENDINGS else ''}"
    try:
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
    except OSError as error:
        if error.errno is None:  # a damaged archive
            raise
        raise write_failure(f"a working copy in {str(folder.parent)!r}", error) from error
    return copy


def _kind(location: Path) -> str:
    if not location.is_file():  # a folder or a pattern
        return "Parquet"
    with location.open("rb") as file:
        start = file.read(512)
    known = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start))
    return next(known, _ENDINGS.get(location.suffix.lower(), "text") if start else "text")


def _unpack(name: str, location: Path, copies: ExitStack) -> tuple[Path, str]:
    """The file inside any compression, and its format."""
    for _ in range(3):
        kind = _kind(location)
        if kind in _UNPACKERS:
            with _UNPACKERS[kind](location) as stream:
                location = _copy(stream, copies, location.stem)
        elif kind == "zip":
            with zipfile.ZipFile(location) as archive:
                members = archive.namelist()
                if {"[Content_Types].xml", "content.xml"} & set(members):
                    return location, "OpenDocument" if "content.xml" in members else "Excel"
                files = [m for m in members if not re.search(r"/$|(^|/)(\.|__MACOSX)", m)]
                if len(files) != 1:
                    raise DataError(
                        f"{name!r} holds {listing(files)}. Unpack it, and name one file."
                    )
                try:
                    member = archive.open(files[0])
                except RuntimeError:  # encrypted, or compressed in a way that Python lacks
                    break
                with member:
                    location = _copy(member, copies, files[0])
        else:
            return location, kind
    raise DataError(f"{name!r} is an archive that cannot be opened here. Unpack it first.")
