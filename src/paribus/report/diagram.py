"""Draw a graph on Matplotlib axes. Every role shows in shape or line as well as in colour."""

import math
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path

from paribus.report.layout import FONT_POINTS, Box, Layout, Point, lay_out
from paribus.report.style import GREY, INK, PALETTE, WIDTH
from paribus.results import Diagram, DiagramEdge, DiagramNode
from paribus.results.phrases import capital

BLUE, VERMILION, GREEN, PURPLE, ORANGE = PALETTE[:5]
_MARGIN = 0.1
_LEGEND_ROW = 0.24
_LEGEND_COLUMNS = 3

# Where an edge or node has several styles, the later one wins.
_EDGES: dict[str, tuple[str, dict[str, Any]]] = {
    "hidden": ("hidden cause", {"linestyle": (0, (4, 2.5))}),
    "open": ("direction open", {"color": BLUE, "linewidth": 1.7}),
    "unstable": ("unstable", {"linestyle": (0, (1, 1.6))}),
    "back_door": ("biasing path", {"color": VERMILION, "linewidth": 1.5}),
    "causal": ("causal path", {"color": BLUE, "linewidth": 2.4}),
    "fair": ("fair", {"color": GREEN, "linewidth": 1.7}),
    "unfair": ("unfair", {"color": "#B3124F", "linewidth": 3.0}),
    "doubt": ("missing?", {"color": VERMILION, "linewidth": 2.4, "linestyle": ":"}),
    "obstruction": ("obstruction", {"color": "#8B1A1A", "linewidth": 2.8}),
}
_NODES: dict[str, tuple[str, dict[str, Any]]] = {
    "sensitive": ("sensitive", {"facecolor": "#F6E3EE", "edgecolor": PURPLE}),
    "exposure": ("treatment", {"facecolor": "#D9ECF7", "edgecolor": BLUE}),
    "outcome": ("outcome", {"facecolor": "#D7F2E9", "edgecolor": GREEN}),
    "adjusted": ("adjusted for", {"facecolor": "#E5E7EB", "edgecolor": INK, "linewidth": 2.0}),
    "latent": ("not measured", {"linestyle": (0, (3, 2)), "edgecolor": GREY}),
    "selected": ("selected on", {"facecolor": "#FCEFD0", "edgecolor": ORANGE, "linewidth": 2.8}),
}
_PLAIN_EDGE: dict[str, Any] = {"color": GREY, "linewidth": 1.1, "linestyle": "-"}
_PLAIN_NODE: dict[str, Any] = {"facecolor": "white", "edgecolor": GREY, "linewidth": 1.1}


def height(diagram: Diagram) -> float:
    """The inches that the diagram needs at the width of a report."""
    return _fit(diagram, WIDTH)[2]


def draw(diagram: Diagram, axes: Axes) -> None:
    """Fill the axes' whole figure or subfigure with the diagram, and a key beneath it."""
    assert axes.figure is not None
    width, tall = (side / axes.figure.dpi for side in axes.figure.bbox.size)
    layout, scale, needed = _fit(diagram, width)
    key = _key(diagram)
    key_height = _key_height(key)
    scale *= min(1.0, (tall - key_height) / (needed - key_height))
    axes.set_axis_off()
    axes.set_position((0, 0, 1, 1))
    middle = layout.size[0] / 2
    axes.set_xlim(middle - width / scale / 2, middle + width / scale / 2)
    axes.set_ylim(tall / scale - _MARGIN, -_MARGIN)
    drawn = zip(diagram.edges, layout.curves, strict=True)
    for edge, points in sorted(drawn, key=lambda pair: bool(pair[0].styles)):
        _draw_edge(axes, edge, points, scale)
    if any(edge.label for edge in diagram.edges):
        _draw_labels(axes, diagram, layout, scale)
    for node, box in zip(diagram.nodes, layout.boxes, strict=True):
        _draw_node(axes, node, box, scale)
    if key:
        axes.legend(
            handles=key, loc="lower center", ncols=_LEGEND_COLUMNS, frameon=False, borderaxespad=0
        )


def _fit(diagram: Diagram, width: float) -> tuple[Layout, float, float]:
    """The layout, how much it shrinks to fit the width, and its height with the key."""
    layout = lay_out(diagram, width - 2 * _MARGIN)
    scale = min(1.0, width / (layout.size[0] + 2 * _MARGIN))
    return layout, scale, (layout.size[1] + 2 * _MARGIN) * scale + _key_height(_key(diagram))


def _key_height(key: list[Artist]) -> float:
    return 0.12 + _LEGEND_ROW * math.ceil(len(key) / _LEGEND_COLUMNS) if key else 0.0


def _edge_styles(edge: DiagramEdge) -> frozenset[str]:
    hidden = edge.source_mark == edge.target_mark == "arrow"
    return edge.styles | {"hidden"} if hidden else edge.styles


def _look(
    plain: dict[str, Any], table: dict[str, tuple[str, dict[str, Any]]], styles: frozenset[str]
) -> dict[str, Any]:
    return plain | {k: v for s, (_, look) in table.items() if s in styles for k, v in look.items()}


def _key(diagram: Diagram) -> list[Artist]:
    on_nodes = {style for node in diagram.nodes for style in node.styles}
    on_edges: set[str] = set()
    for edge in diagram.edges:
        styles = _edge_styles(edge)
        on_edges.update([s for s in _EDGES if s in styles][-1:], styles & {"hidden", "open"})
    key: list[Artist] = [
        Patch(label=capital(label), **_PLAIN_NODE | look)
        for style, (label, look) in _NODES.items()
        if style in on_nodes
    ]
    return key + [
        Line2D([], [], label=capital(label), **_PLAIN_EDGE | look)
        for style, (label, look) in _EDGES.items()
        if style in on_edges
    ]


def _draw_node(axes: Axes, node: DiagramNode, box: Box, scale: float) -> None:
    (x, y), (width, tall) = box.centre, box.size
    look = _look(_PLAIN_NODE, _NODES, node.styles)
    look["linewidth"] *= scale
    corner = 0.001 if node.styles & {"adjusted", "selected"} else 0.08
    shape = f"round,pad=0,rounding_size={corner}"
    axes.add_artist(FancyBboxPatch((x - width / 2, y - tall / 2), width, tall, shape, **look))
    axes.text(
        x,
        y,
        box.text,
        size=FONT_POINTS * scale,
        style="italic" if "latent" in node.styles else "normal",
        ha="center",
        va="center",
        parse_math=False,
    )


def _draw_edge(axes: Axes, edge: DiagramEdge, points: list[Point], scale: float) -> None:
    look = _look(_PLAIN_EDGE, _EDGES, _edge_styles(edge))
    colour, length = look["color"], 0.075 + 0.012 * look["linewidth"]
    for mark in (edge.target_mark, edge.source_mark):
        x, y = tip = points[-1]
        before = next(p for p in reversed(points) if math.dist(p, tip) > 1e-9)
        dx, dy = (
            (b - t) * length / math.dist(before, tip) for b, t in zip(before, tip, strict=True)
        )
        if mark == "arrow":
            wings = [(x + dx + side * dy, y + dy - side * dx) for side in (-0.45, 0.45)]
            axes.add_artist(Polygon([tip, *wings], color=colour, linewidth=0))
        elif mark == "circle":
            centre = (x + dx / 2, y + dy / 2)
            axes.add_artist(Circle(centre, length / 2, ec=colour, fc="white", lw=scale, zorder=2))
        if mark != "tail":  # The line stops short, so that it does not blunt the mark.
            short = (x + 0.8 * dx, y + 0.8 * dy)
            points = [short if math.dist(p, tip) < 0.8 * length else p for p in points]
        points = points[::-1]
    codes = [Path.MOVETO] + [Path.CURVE4] * (len(points) - 1)
    look["linewidth"] *= max(scale, 0.5)
    axes.add_artist(PathPatch(Path(points, codes), fill=False, **look))


def _draw_labels(axes: Axes, diagram: Diagram, layout: Layout, scale: float) -> None:
    """Each on its edge's first bend, where it is clear of other labels and edges if it can be."""
    bends = [points[3:7] for points in layout.curves]
    passing = [[_along(bend, t / 10) for t in range(11)] for bend in bends]
    placed: list[Point] = []
    for number, edge in enumerate(diagram.edges):
        if not edge.label:
            continue
        others = [p for k, points in enumerate(passing) if k != number for p in points]
        spots = [_along(bends[number], t) for t in (0.5, 0.35, 0.65, 0.2, 0.8)]
        costs = [10 * _covered(spot, placed, 2) + _covered(spot, others, 1) for spot in spots]
        placed.append(spots[costs.index(min(costs))])
        axes.text(
            *placed[-1],
            edge.label,
            size=0.75 * FONT_POINTS * scale,
            ha="center",
            va="center",
            bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5},
            parse_math=False,
        )


def _along(bend: list[Point], t: float) -> Point:
    weights = [math.comb(3, k) * t**k * (1 - t) ** (3 - k) for k in range(4)]
    x, y = (sum(w * point[i] for w, point in zip(weights, bend, strict=True)) for i in (0, 1))
    return x, y


def _covered(spot: Point, points: list[Point], reach: int) -> int:
    """How many points lie within so many half labels of the spot."""
    return sum(
        abs(x - spot[0]) < 0.16 * reach and abs(y - spot[1]) < 0.06 * reach for x, y in points
    )
