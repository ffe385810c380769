"""Charts as plain data: panels of marks, with no plotting library in sight.

`series` picks a colour from the shared palette; -1 is neutral grey. A mark with a `label`
enters the legend.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    series: int = 0
    dashed: bool = False


@dataclass(frozen=True)
class Band:
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    label: str = ""
    series: int = 0


@dataclass(frozen=True)
class Points:
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    series: int = 0
    hollow: bool = False


@dataclass(frozen=True)
class Intervals:
    """Horizontal intervals around `x`, as in a forest plot. Infinite ends run off the panel."""

    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    y: ArrayLike
    label: str = ""
    series: int = 0


@dataclass(frozen=True)
class Bars:
    position: ArrayLike
    length: ArrayLike
    width: float = 0.8
    label: str = ""
    series: int = 0
    horizontal: bool = False


@dataclass(frozen=True)
class Rule:
    """A reference line at `x` or at `y`."""

    x: float | None = None
    y: float | None = None
    label: str = ""
    series: int = -1


@dataclass(frozen=True)
class Contours:
    """Labelled level curves of `z[row, column]` over `y[row]` and `x[column]`."""

    x: ArrayLike
    y: ArrayLike
    z: ArrayLike
    levels: Sequence[float] | None = None
    series: int = -1


ChartMark = Line | Band | Points | Intervals | Bars | Rule | Contours


@dataclass(frozen=True)
class Panel:
    """One pair of axes.

    `rows` names y = 0, 1, ... from the top down, and `columns` names x = 0, 1, ....
    `mirrored` labels the y axis by absolute value, for back-to-back histograms.
    """

    marks: Sequence[ChartMark]
    x_label: str = ""
    y_label: str = ""
    title: str = ""
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    log_x: bool = False
    mirrored: bool = False


@dataclass(frozen=True)
class Chart:
    """Panels stacked from the top down, so that they stay legible on a phone."""

    panels: Sequence[Panel]
    caption: str = ""
