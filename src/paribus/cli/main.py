"""The `paribus` program: it runs a command, and turns any failure into a message and a status."""

import gc
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, NoReturn, TextIO

from paribus.errors import DataError, ParibusError
from paribus.runtime import imports, interrupts
from paribus.runtime.output import write_failure


def command_line() -> Any:
    """The whole tree of commands, each with the shared options that suit it."""
    import typer

    from paribus.cli import keeping, shared
    from paribus.cli.app import app

    root = typer.main.get_command(app)
    for command in shared.commands(root):
        if shared.data_argument(command):
            shared.add(command, shared.resources)
            shared.add(command, shared.reading)
    keeping.extend(root)
    return root


def invoke(arguments: Sequence[str]) -> int:
    """Run a command and return its status. Errors of the library are left to the caller."""
    _refuse_repeats(arguments)
    try:
        command_line()(list(arguments), prog_name="paribus")
    except SystemExit as finished:
        return int(finished.code or 0)
    return 0


def _refuse_repeats(arguments: Sequence[str]) -> None:
    """The parser would keep only the last, and so quietly drop a confounder."""
    flags = [word.split("=")[0] for word in arguments if re.match(r"--[a-z]", word)]
    for flag in flags:
        if flags.count(flag) > 1:
            raise DataError(
                f"{flag} is given twice. Give it once, with commas between several values."
            )


def _as_flags(message: str) -> str:
    """Errors name keywords, as in target='att'; here those are flags, as in --target att."""

    def flag(match: re.Match[str]) -> str:
        if match["keyword"] is None:  # the user's own text, in quotes
            return match.group()
        value = match["value"] or ""
        if value.startswith("["):
            value = value[1:-1].replace("'", "").replace(", ", ",") or '""'
        elif re.fullmatch(r"'[\w.-]*\w'", value):
            value = value[1:-1]
        return f"--{match['keyword'].replace('_', '-')} {value.removeprefix('True')}".rstrip()

    message = re.sub(r"read_table\(\.\.\., ([^)]*)\)", r"\1", message)
    argument = r"(?P<keyword>[a-z_]+)=(?P<value>'[^']*'|\[[^\]]*\]|\w+(\.\d+)?)?"
    return re.sub(rf"""(?<!\w)('[^']*'|"[^"]*"|{argument})""", flag, message)


class _Output:
    """Standard output, whose failures become messages before Rich or Typer can swallow them."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._failing():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._failing():
            self._stream.flush()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes once more as it ends, and would then complain in its own words.
            with suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            raise write_failure("the output", error) from error


def _fail(message: str, status: int) -> int:
    if not interrupts.interrupted():  # after Ctrl-C, any error is only its echo
        from paribus.report.terminal import harmless

        with suppress(OSError):
            print(harmless(message), file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        if sys.stdout is None:
            raise DataError("Standard output is closed, so there is nowhere to print the result.")
        with redirect_stdout(_Output(sys.stdout)):
            status = invoke(sys.argv[1:] if arguments is None else arguments)
            sys.stdout.flush()
    except ParibusError as error:
        word = "No answer" if error.exit_status == 3 else "Error"
        return _fail(f"{word}: {_as_flags(str(error))}", error.exit_status)
    except MemoryError:
        return _fail("Error: out of memory. Try fewer rows or columns, or a larger machine.", 1)
    except Exception as error:
        if os.environ.get("PARIBUS_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:  # as when a cache fills the disk
            return _fail(f"Error: {error.filename or 'a file'}: {error.strerror}.", 2)
        return _fail(
            f"Internal error ({type(error).__name__}: {error}). This is a fault in paribus; "
            "run again with PARIBUS_DEBUG=1 for the details to put in a bug report.",
            1,
        )
    return status


def run() -> NoReturn:
    """The program's entry point."""
    # Imports make many objects that all stay, and sweeping them is much of a short run.
    gc.set_threshold(200_000)
    imports.in_command = True
    status = 130
    with suppress(KeyboardInterrupt):
        interrupts.watch()
        status = main()
    if interrupts.interrupted():
        interrupts.end()
    gc.freeze()
    sys.exit(status)
