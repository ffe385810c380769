"""Figures and notes that several fairness results word alike."""

import math
from collections.abc import Sequence

import numpy as np

from paribus.data import Dataset
from paribus.data.streams import extent_of
from paribus.fairness.intervals import Readings
from paribus.fairness.metrics import METRICS, title
from paribus.fairness.verdicts import Breakdown
from paribus.results import Intervals, Panel, Rule, Table, number
from paribus.results.phrases import capital

MAX_ROWS = 40


def sentence(text: str) -> str:
    return capital(text.replace("_", " "))


def figure(value: float, low: float, high: float, *, share: bool = True) -> str:
    """A value and its interval, as in `0.448 (0.426 to 0.472)`."""
    if math.isnan(value):
        return "undefined"
    x, a, b = (
        f"{x:.3f}" if share and math.isfinite(x) else number(x, 3) for x in (value, low, high)
    )
    return f"{x} ({a} to {b})"


def cells(readings: Readings, level: float) -> list[str]:
    size = np.nan_to_num(np.abs(readings.estimate)).max()
    share = readings.kind == "share" or 0.01 <= size <= 1
    return [
        figure(x, low, high, share=share)
        for x, low, high in zip(readings.estimate, *readings.limits(level), strict=True)
    ]


def largest(table: Breakdown) -> list[int]:
    """The groups that a table lists: those that may be shown, and at most the largest few."""
    shown = np.flatnonzero(table.shown)
    return sorted(shown[np.argsort(-table.people[shown], kind="stable")[:MAX_ROWS]].tolist())


def metric_table(table: Breakdown, names: Sequence[str], level: float) -> Table:
    rows, columns = largest(table), [cells(table.readings[name], level) for name in names]
    notes = [
        f"The {title(name)} is undefined in a group with no {METRICS[name].lacking}."
        for name, column in zip(names, columns, strict=True)
        if name in METRICS and any(column[i] == "undefined" for i in rows)
    ]
    if len(rows) < table.shown.sum():
        notes.append(f"The {len(rows)} largest groups; to_dict() and --json have them all.")
    return Table(
        [" & ".join(table.columns), "n", *(sentence(title(name)) for name in names)],
        [[table.name(i), f"{table.people[i]:,.0f}", *(c[i] for c in columns)] for i in rows],
        " ".join(notes),
    )


def metric_panel(table: Breakdown, name: str, level: float) -> Panel:
    rows, readings = largest(table), table.readings[name]
    low, high = readings.limits(level)
    marks = Intervals(readings.estimate[rows], low[rows], high[rows], range(len(rows)))
    # On an axis that does not reach zero, a trifling gap in a rate would fill the panel.
    origin = [Rule(x=0)] * (readings.kind == "share")
    labels = [table.name(i) for i in rows]
    return Panel([marks, *origin], sentence(title(name)), " & ".join(table.columns), rows=labels)


def metric_facts(table: Breakdown, level: float) -> list[dict[str, object]]:
    limits = {name: readings.limits(level) for name, readings in table.readings.items()}
    return [
        {
            "columns": table.columns,
            "group": table.groups[i],
            "within": table.strata[i],
            "people": int(table.people[i]),
            "metrics": {
                name: {
                    "estimate": readings.estimate[i],
                    "interval": [limits[name][0][i], limits[name][1][i]],
                }
                for name, readings in table.readings.items()
            },
        }
        for i in np.flatnonzero(table.shown).tolist()
    ]


def data_notes(dataset: Dataset) -> list[str]:
    """How many people the result rests on, how they were sampled, and what was recoded."""
    extent = extent_of(dataset)
    about = f"{extent.n_units:,} people"
    if extent.n_clusters is not None:
        about = f"{extent.n_units:,} records in {extent.n_clusters:,} clusters"
    weighted = ", with survey weights" * extent.weighted
    return [f"The figures rest on {about}{weighted}.", *dataset.notes]
