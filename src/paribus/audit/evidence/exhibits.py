"""One attribute's findings as charts and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from paribus.audit.evidence.findings import KINDS, Finding, Reading, shown
from paribus.results import Block, Chart, Intervals, Panel, Rule, Table
from paribus.results.phrases import capital

_MOST_DRAWN = 25
# Each panel compares the metrics of a finding that share a scale.
_PANELS = (
    ("Share labelled positive", ("label_rate", "reference_rate"), None),
    ("Labelled positive, given the truth", ("label_error",), None),
    ("The model's AUC", ("performance",), ("AUC", "corrected AUC")),
    (
        "Share that the model calls positive",
        ("performance",),
        ("true-positive rate", "false-positive rate"),
    ),
)
_LEGEND = {
    "label rate": "recorded label",
    "reference rate": "reference",
    "label sensitivity": "true cases",
    "label false-positive rate": "the healthy",
    "AUC": "against the label",
    "corrected AUC": "against the reference",
}
_SHORTCUT = {
    "pooled AUC": "Pooled",
    "within-group AUC": "Within {}",
    "attribute-only AUC": "From {} alone",
}


def _marks(rows: Mapping[float, Reading], label: str = "", series: int = 0) -> Intervals:
    low, high = zip(*(each.interval for each in rows.values()), strict=True)
    return Intervals(
        [each.estimate for each in rows.values()], low, high, list(rows), label, series
    )


def _by_group(
    attribute: str, title: str, metrics: Mapping[str, Mapping[Any, Reading]]
) -> Panel | None:
    groups = list(dict.fromkeys(group for each in metrics.values() for group in each))
    if not 1 < len(groups) <= _MOST_DRAWN:
        return None
    marks = []
    for series, (metric, readings) in enumerate(metrics.items()):
        shift = 0.3 * (series - (len(metrics) - 1) / 2)
        rows = {groups.index(group) + shift: each for group, each in readings.items()}
        marks.append(
            _marks(rows, capital(_LEGEND.get(metric, metric)) * (len(metrics) > 1), series)
        )
    return Panel(marks, title, y_label=attribute, rows=[str(group) for group in groups])


def _shortcut(finding: Finding) -> Panel:
    figures = {
        name.format(finding.attribute): finding.overall[key]
        for key, name in _SHORTCUT.items()
        if key in finding.overall
    }
    who = "the model" if finding.kind == "model_shortcut" else "a probe"
    marks = _marks(dict(enumerate(figures.values())))
    return Panel([marks, Rule(x=0.5)], f"AUC of {who} for the label", rows=list(figures))


def _table(finding: Finding, metrics: Sequence[str]) -> Table:
    groups = dict.fromkeys(group for metric in metrics for group in finding.by_group[metric])

    def cell(metric: str, group: Any) -> str:
        if (found := finding.by_group[metric].get(group)) is None:
            return "too few"
        low, high = (shown(metric, end).rstrip("%") for end in found.interval)
        return f"{shown(metric, found.estimate)} ({low} to {high})"

    rows = [[str(group), *(cell(metric, group) for metric in metrics)] for group in groups]
    columns = [str(finding.attribute), *map(capital, metrics)]
    return Table(columns, rows, f"{KINDS[finding.kind].title}.")


def exhibits(attribute: str, findings: Sequence[Finding], level: float) -> list[Block]:
    panels = []
    for title, kinds, only in _PANELS:
        metrics = {
            metric: readings
            for finding in findings
            for metric, readings in finding.by_group.items()
            if finding.kind in kinds and readings and (only is None or metric in only)
        }
        if panel := _by_group(attribute, title, metrics):
            panels.append(panel)
    panels += [_shortcut(each) for each in findings if "pooled AUC" in each.overall]
    caption = f"By {attribute}, with {100 * level:g}% intervals."
    blocks: list[Block] = [Chart(panels, caption)] if panels else []
    for finding in (each for each in findings if each.kind != "model_shortcut"):
        names = [metric for metric, readings in finding.by_group.items() if readings]
        # Three columns of intervals fill a page's width.
        blocks += [_table(finding, names[at : at + 3]) for at in range(0, len(names), 3)]
    return blocks
