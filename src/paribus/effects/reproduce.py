"""The closing sections of a report: what was done to the data, and how to do it again."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

from paribus.data import Dataset
from paribus.data.streams import extent_of
from paribus.graphs import Graph
from paribus.results import Block, Bullets, Code, Section
from paribus.runtime.cluster import size_text


def data_section(dataset: Dataset, *remarks: str) -> Section:
    extent = extent_of(dataset)
    size = f"{extent.n_rows:,} rows were used"
    if extent.n_units != extent.n_rows:
        size += f", standing for {extent.n_units:,} units"
    if extent.n_clusters is not None:
        size += f", in {extent.n_clusters:,} clusters"
    if extent.weighted:
        size += f", with survey weights (as informative as {extent.effective_size:,.0f} units)"
    gaps = [
        f"{name!r} is missing in {n:,} units (kept)." for name, n in extent.missing.items() if n
    ]
    changes = list(dataset.notes) or ["Nothing was dropped or recoded."]
    return Section("What was done to the data", [Bullets([f"{size}.", *changes, *gaps, *remarks])])


def _few_or_names(items: tuple[Any, ...]) -> bool:
    return all(isinstance(item, str if len(items) > 2 else str | int | float) for item in items)


def _writable(value: Any) -> Any:
    """The argument as a literal, or None for an object whose text could hold people's rows."""
    if isinstance(value, Graph):
        return "dag { " + "; ".join(str(value).splitlines()[1:-1]) + " }"
    if isinstance(value, Path):
        return value.name
    if isinstance(value, tuple) and _few_or_names(value):
        return [_writable(item) for item in value]
    if isinstance(value, dict) and all(isinstance(x, str | int | float) for x in value.values()):
        return value
    if hasattr(value, "item") and getattr(value, "ndim", 1) == 0:
        return value.item()
    return value if isinstance(value, str | int | float) else None


def _flag(name: str, value: Any) -> str:
    flag = "--" + name.replace("_", "-")
    if isinstance(value, bool) and name not in ("treated", "control", "positive"):
        return flag
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):
        value = ",".join(f'"{item}"' if "," in item else item for item in map(str, value))
    return f"{flag} {shlex.quote(str(value))}"


def reproduce_section(
    function: str, command: str | None, dataset: Dataset, arguments: Mapping[str, Any]
) -> Section:
    """The call, and the command where the data came from a file, that give this result."""
    values = {name: _writable(value) for name, value in arguments.items() if name != "n_jobs"}
    # Given as arrays, these hold a value for each person.
    for role in ("counts", "weights", "cluster"):
        if not isinstance(values.get(role, ""), str):
            values[role] = None
    file = None if dataset.path is None else dataset.path.name
    table, reading = repr(file) if file else "data", dict(dataset.reading)
    if reading:
        options = ", ".join(f"{name}={value!r}" for name, value in reading.items())
        table = f"pb.read_table({table}, {options})"
    lines = [f"    {table},"]
    if isinstance(by_column := reading.get("missing"), Mapping):
        reading["missing"] = [
            f"{name}={word}" for name, words in by_column.items() for word in words
        ]
    for name, value in values.items():
        lines.append(f"    {name}={'...' if value is None else repr(value)},")
    call = "\n".join([f"pb.{function}(", *lines, ")"])
    if memory := getattr(dataset, "memory", None):  # another budget would draw another sample
        reading["memory"] = size_text(memory)
        call = f"with pb.using(memory={reading['memory']!r}):\n{indent(call, '    ')}"
    blocks: list[Block] = [Code(f"import paribus as pb\n\n{call}")]
    if command and file and None not in values.values():
        flags = [_flag(name, value) for name, value in (values | reading).items()]
        blocks.append(Code(" \\\n  ".join([f"paribus {command} {shlex.quote(file)}", *flags])))
    return Section("How to reproduce it", blocks, detail=True)
