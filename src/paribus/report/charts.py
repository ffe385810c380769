"""A chart's panels on Matplotlib axes."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from paribus.report.style import colour
from paribus.report.terminal import harmless
from paribus.results import Band, Bars, Contours, Intervals, Line, Panel, Points, Rule
from paribus.results.charts import ChartMark

ROW_LABEL_WIDTH = 24


def _wrapped(text: str, width: int) -> str:
    return fill(harmless(text), width, max_lines=3, placeholder="…")


def height(panel: Panel) -> float:
    """Inches that the panel needs."""
    lines = max((_wrapped(row, ROW_LABEL_WIDTH).count("\n") for row in panel.rows), default=0)
    body = 1.1 + (0.27 + 0.14 * lines) * len(panel.rows) if panel.rows else 3.0
    labelled = sum(bool(getattr(mark, "label", "")) for mark in panel.marks)
    return body + 0.3 * bool(panel.title) + 0.25 * -(-labelled // 2)


def _tick(value: float) -> str:
    return f"{value + 0.0:,.10g}" if abs(value) > 1e-15 else "0"


def _draw_mark(mark: ChartMark, axes: Axes) -> Any:
    ink = colour(mark.series)
    match mark:
        case Line():
            return axes.plot(mark.x, mark.y, "--" if mark.dashed else "-", color=ink)[0]
        case Band():
            return axes.fill_between(mark.x, mark.low, mark.high, color=ink, alpha=0.2, lw=0)
        case Points():
            face = "none" if mark.hollow else ink
            return axes.plot(mark.x, mark.y, "o", color=ink, markerfacecolor=face, ms=5.5)[0]
        case Bars() if mark.horizontal:
            return axes.barh(mark.position, mark.length, mark.width, color=ink)
        case Bars():
            return axes.bar(mark.position, mark.length, mark.width, color=ink)
        case Rule() if mark.x is not None:
            return axes.axvline(mark.x, color=ink, linestyle=":", linewidth=1.2, zorder=0)
        case Rule():
            return axes.axhline(mark.y or 0.0, color=ink, linestyle=":", linewidth=1.2, zorder=0)
        case Contours():
            curves = axes.contour(mark.x, mark.y, mark.z, levels=mark.levels, colors=ink)
            return axes.clabel(curves, fmt=lambda level: f"{level:,.4g}", fontsize=9)
        case Intervals():
            ends = np.array([np.ravel(mark.low), np.ravel(mark.high)], dtype=float)
            ends[np.isinf(ends)] = np.nan
            axes.plot(ends, np.array([np.ravel(mark.y)] * 2), "-|", color=ink, lw=1.8, ms=5)
            return axes.plot(mark.x, mark.y, "o", color=ink, markersize=6)[0]


def _extend_unbounded(mark: Intervals, axes: Axes) -> None:
    left, right = axes.get_xlim()
    for low, high, y in zip(*map(np.ravel, (mark.low, mark.high, mark.y)), strict=True):
        if np.isinf(low) or np.isinf(high):
            ends = np.clip([low, high], left, right)
            axes.plot(ends, [y, y], color=colour(mark.series), lw=1.8, scalex=False)


def draw(panel: Panel, axes: Axes) -> None:
    drawn = [(_draw_mark(mark, axes), getattr(mark, "label", "")) for mark in panel.marks]
    if panel.log_x:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        if high / low < 10:
            axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _tick(x)))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda y, _: _tick(abs(y) if panel.mirrored else y))
    )
    for mark in panel.marks:
        if isinstance(mark, Intervals):
            _extend_unbounded(mark, axes)
    if panel.rows:
        axes.set_yticks(range(len(panel.rows)), [_wrapped(r, ROW_LABEL_WIDTH) for r in panel.rows])
        axes.set_ylim(len(panel.rows) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
    if panel.columns:
        width = max(60 // len(panel.columns), 6)
        axes.set_xticks(range(len(panel.columns)), [_wrapped(c, width) for c in panel.columns])
    width = 38 if panel.rows else 54
    axes.set_xlabel(_wrapped(panel.x_label, width))
    # The label runs up the axis, which is short where there are few rows.
    axes.set_ylabel(_wrapped(panel.y_label, min(5 + 3 * len(panel.rows), 32) if panel.rows else 32))
    legend = {_wrapped(label, 24): handle for handle, label in drawn if label}
    if legend:
        axes.legend(
            legend.values(),
            legend.keys(),
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=2,
            borderaxespad=0.1,
            columnspacing=1.2,
            handletextpad=0.5,
        )
    axes.set_title(_wrapped(panel.title, width), pad=6 + 19 * -(-len(legend) // 2))
