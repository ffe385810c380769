"""Writing files so that nothing is ever half written, and users' text stays text."""

import csv
import errno
import glob
import io
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from paribus.errors import DataError

Destination = str | os.PathLike[str]

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")

# What is being written now, for a process that must end without unwinding.
_drafts: set[Path] = set()


def discard_drafts() -> None:
    """Remove every unfinished file and scratch folder."""
    for draft in list(_drafts):
        _remove(draft)


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        draft.unlink()


@contextmanager
def _transient(draft: Path) -> Iterator[Path]:
    _drafts.add(draft)
    try:
        yield draft
    finally:
        _remove(draft)
        _drafts.discard(draft)


def would_replace(path: Destination, source: Destination) -> bool:
    """Whether to write `path` is to lose `source`: a file, or a folder or pattern of Parquet."""
    target, source = Path(path).expanduser(), os.path.expanduser(source)
    if not target.is_file():
        return False
    files = [source]
    if target.suffix.lower() in PARQUET_ENDINGS:
        pattern = os.path.join(glob.escape(source), "**") if os.path.isdir(source) else source
        files += glob.glob(pattern, recursive=True)
    return any(os.path.isfile(file) and target.samefile(file) for file in files)


def write_failure(what: str, error: OSError) -> DataError:
    """Why `what` could not be written, in plain words."""
    if error.errno == errno.EPIPE:
        return DataError(f"Cannot write {what}: the program that was reading it closed the pipe.")
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DataError(f"Cannot write {what}: the disk is full. Free some space, or use another.")
    return DataError(f"Cannot write {what}: {error.strerror or error}. Choose another path.")


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise write_failure(repr(str(target)), error) from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder, which goes when the block ends or the user presses Ctrl-C."""
    with _transient(Path(tempfile.gettempdir(), f"paribus-{uuid4().hex}")) as folder:
        with _writing(folder):
            folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def atomic_file(path: Destination) -> Iterator[Path]:
    """Yield a draft to write. It replaces `path` whole, and only if the block succeeds."""
    target = Path(path).expanduser()
    with _writing(target):
        if target.exists() and not target.is_file():  # a pipe or device cannot be replaced
            with scratch_folder() as folder:
                yield folder / target.name
                with (folder / target.name).open("rb") as draft, target.open("wb") as device:
                    shutil.copyfileobj(draft, device)
            return
        real = target.resolve()
        # The ending is kept for libraries that choose a format by it.
        with _transient(real.with_name(f".{uuid4().hex}.part{target.suffix}")) as beside:
            beside.touch(mode=real.stat().st_mode & 0o777 | 0o600 if real.exists() else 0o666)
            yield beside
            with beside.open("rb+") as written:  # some disks report only now that they are full
                os.fsync(written.fileno())
            if real.exists():
                beside.chmod(real.stat().st_mode)
            beside.replace(real)


@contextmanager
def atomic_folder(path: Destination) -> Iterator[Path]:
    """Yield a draft folder to fill. It becomes `path`, which must be new or empty, on success."""
    target = Path(path).expanduser()
    with _writing(target):
        real = target.resolve()
        if real.exists() and (not real.is_dir() or any(real.iterdir())):
            raise DataError(f"{str(target)!r} already exists. Name a new or empty folder.")
        with _transient(real.with_name(f".{uuid4().hex}.part")) as draft:
            draft.mkdir()
            yield draft
            if real.exists():
                real.rmdir()
            draft.replace(real)


def write_bytes(path: Destination, content: bytes) -> Path:
    """Write the whole file or, on any failure, leave what was there."""
    with atomic_file(path) as draft:
        draft.write_bytes(content)
    return Path(path).expanduser()


def write_text(path: Destination, text: str) -> Path:
    """`write_bytes` for text, in UTF-8."""
    return write_bytes(path, text.encode("utf-8", errors="replace"))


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
