"""The options that commands share, and the one way that a result leaves the program."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from paribus.errors import DataError

if TYPE_CHECKING:
    from paribus.graphs import Graph
    from paribus.results import Result


def group_with_default(command: str) -> type[TyperGroup]:
    """Whatever is not the name of a command is the start of the arguments of `command`."""

    class Group(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            if args and args[0] not in (*self.commands, "-h", "--help"):
                args = [command, *args]
            return super().parse_args(ctx, args)

    return Group


def option(help: str, metavar: str = "COLUMN", *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


_FORMATS = "A CSV, Excel, Parquet, JSON Lines, Stata, SPSS or SAS file, or - for standard input."
Data = Annotated[Path, typer.Argument(help=_FORMATS, metavar="DATA")]
GraphFile = Annotated[str | None, option("The causal graph: a file, or DAGitty text.", "FILE")]
Treatment = Annotated[str, option("What is done or received.")]
Outcome = Annotated[str, option("What it may change.")]
Treated = Annotated[str | None, option("The treatment's value of interest.", "LABEL")]
Control = Annotated[str | None, option("The value that it is compared with.", "LABEL")]
Positive = Annotated[str | None, option("The outcome's value that counts as the event.", "LABEL")]
Adjust = Annotated[
    str | None,
    option('In place of a graph, the columns to adjust for; "" for an experiment.', "A,B,..."),
]
Categorical = Annotated[str | None, option("Columns whose numbers are codes.", "A,B,...")]
Counts = Annotated[str | None, option("How many units each row stands for.")]
Weights = Annotated[str | None, option("Survey weights.")]
Cluster = Annotated[str | None, option("Groups rows that are not independent.")]
Level = Annotated[float, option("The confidence level of intervals.", "SHARE")]
RandomState = Annotated[int, option("The seed.", "N")]
Jobs = Annotated[int | None, option("Threads to use; by default every core.", "N")]
Report = Annotated[Path | None, option("Write an HTML report.", "FILE")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def names(text: str | None) -> list[str] | None:
    """A list separated by commas. A name that holds a comma goes in double quotes."""
    import csv

    if text is None:
        return None
    cells = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def read_graph(argument: str | None) -> Graph | None:
    """The graph in a file, or in the argument itself."""
    from paribus.graphs import as_graph

    return None if argument is None else as_graph(argument)


def check_outputs(outputs: list[Path | None], inputs: list[Path | str | None]) -> None:
    """Before the work starts, refuse an output that has no folder or would replace an input."""
    import os

    from paribus.runtime.output import would_replace

    taken = {os.path.realpath(path) for path in inputs if path is not None}
    for output in filter(None, outputs):
        piped = "-" in map(str, inputs) and _is_standard_input(output)
        lost = any(would_replace(output, path) for path in filter(None, inputs))
        if piped or lost or os.path.realpath(output) in taken:
            raise DataError(
                f"{str(output)!r} is already used in this command. Choose another name."
            )
        if output.is_dir() or not output.parent.is_dir():
            raise DataError(f"Cannot write {str(output)!r}. Name a file in a folder that exists.")
        taken.add(os.path.realpath(output))


def _is_standard_input(path: Path) -> bool:
    import os

    try:
        return path.is_file() and os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    except (OSError, AttributeError):
        return False


def emit(result: Result, report: Path | None, as_json: bool) -> None:
    """Write the report if one is asked for, and print the result."""
    from paribus.cli import keeping
    from paribus.report import plain, terminal

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    keeping.keep(result)
    written = None if report is None else result.report(report)
    if as_json:
        print(plain.as_json(result))
    else:
        terminal.show(result)
    if written is not None:
        print(terminal.harmless(f"Report written to {written}"), file=sys.stderr)
