"""The options that the fairness commands share."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from paribus.cli.options import names, option
from paribus.errors import DataError

Groups = Annotated[str, option("The columns whose groups are compared.", "A,B,...")]
Group = Annotated[str, option("The sensitive attribute.")]
Label = Annotated[str, option("The true outcome.")]
Score = Annotated[str | None, option("The model's score.")]
Threshold = Annotated[float | None, option("A score at or above this is selected.", "NUMBER")]
Prediction = Annotated[str | None, option("The model's decision, or its numeric prediction.")]
Features = Annotated[str | None, option("The columns to search; by default all others.", "A,B,...")]
MinGroupSize = Annotated[int, option("Smaller groups are not shown.", "N")]
Graph = Annotated[str, option("The causal graph: a file, or DAGitty text.", "FILE")]
Apply = Annotated[Path | None, option("New rows for --output; by default DATA.", "FILE")]
Output = Annotated[Path | None, option("Write a CSV file with a line for each row.", "FILE")]


def flag(help: str, *spellings: str) -> Any:
    return typer.Option(*spellings, help=help)


def amounts(text: str | None, argument: str) -> Any:
    """`a=1,b=2` as a dict, or `1,2` as a list."""
    cells = names(text)
    if cells is None:
        return None
    pairs = [cell.rpartition("=") for cell in cells]
    keys = [key.strip() for key, _, _ in pairs]
    try:
        values = [float(value) for _, _, value in pairs]
    except ValueError:
        values = []
    if not values or (any(keys) and len(set(keys) - {""}) < len(keys)):
        raise DataError(f"{argument} is {text!r}. Write it as name=number,name=number.")
    return dict(zip(keys, values, strict=True)) if any(keys) else values


def require_output(output: Path | None, **given: object) -> None:
    for name, value in given.items():
        if value is not None and output is None:
            raise DataError(f"--{name} only affects the file of --output. Give that too.")


def write_rows(output: Path, columns: Mapping[str, Any]) -> None:
    """Write values for each row of a table, beside the row's number there."""
    from paribus.runtime.output import csv_text, write_text

    n_rows = len(next(iter(columns.values())))
    write_text(output, csv_text({"row": range(1, n_rows + 1), **columns}))
