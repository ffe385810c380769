"""Charts and diagrams as Matplotlib figures, without touching pyplot's global state."""

import io
import warnings
from collections.abc import Sequence

import matplotlib as mpl
import matplotlib.figure

from paribus.report import charts, diagram
from paribus.report.style import SETTINGS, WIDTH
from paribus.results import Chart, Diagram, Figure, Panel


class _Figure(matplotlib.figure.Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook even where pyplot has not set up the inline back end."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=120)
        return buffer.getvalue()


def plot(figures: Sequence[Figure]) -> matplotlib.figure.Figure:
    """Stack the figures from the top down."""
    parts: list[Panel | Diagram] = []
    for figure in figures:
        parts += figure.panels if isinstance(figure, Chart) else [figure]
    heights = [charts.height(p) if isinstance(p, Panel) else diagram.height(p) for p in parts]
    with mpl.rc_context(SETTINGS):
        canvas = _Figure(figsize=(WIDTH, sum(heights)))
        canvas.set_layout_engine("constrained", h_pad=0.09)
        cells = canvas.subfigures(len(parts), 1, height_ratios=heights, squeeze=False)
        for part, cell in zip(parts, cells.flat, strict=True):
            if isinstance(part, Panel):
                charts.draw(part, cell.subplots())
            else:
                diagram.draw(part, cell.subplots())
    return canvas


def svg(figure: Figure) -> str:
    buffer = io.StringIO()
    with mpl.rc_context(SETTINGS), warnings.catch_warnings():
        # The browser draws the text, with fonts that Matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        plot([figure]).savefig(buffer, format="svg", metadata=blank)
    text = buffer.getvalue()
    return text[text.index("<svg") :]
