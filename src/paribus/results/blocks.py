"""The blocks of a section. Every string is plain text, and renderers escape it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from paribus.results.charts import Chart

Verdict = Literal["supports", "contradicts", "cannot tell"]
Mark = Literal["tail", "arrow", "circle"]


@dataclass(frozen=True)
class Text:
    """A paragraph. The `lead` paragraph is the answer, and stands out."""

    text: str
    lead: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Table:
    """Cells are already formatted. The first column names the row."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclass(frozen=True)
class Check:
    """What one check found, and whether that supports the answer. It is never proof."""

    name: str
    verdict: Verdict
    finding: str


@dataclass(frozen=True)
class DiagramNode:
    """`styles` may hold latent, selected, adjusted, exposure, outcome or sensitive."""

    name: str
    styles: frozenset[str] = frozenset()


@dataclass(frozen=True)
class DiagramEdge:
    """`styles` may hold causal, back_door, obstruction, fair or unfair."""

    source: str
    target: str
    source_mark: Mark = "tail"
    target_mark: Mark = "arrow"
    styles: frozenset[str] = frozenset()
    label: str = ""


@dataclass(frozen=True)
class Diagram:
    """A graph to be laid out and drawn."""

    nodes: Sequence[DiagramNode]
    edges: Sequence[DiagramEdge]
    caption: str = ""


@dataclass(frozen=True)
class Widget:
    """An interactive part of a report: `report/templates/widgets/<name>.html`, given `data`."""

    name: str
    data: Mapping[str, Any]


Figure = Chart | Diagram
Block = Text | Bullets | Code | Table | Check | Figure | Widget


@dataclass(frozen=True)
class Section:
    """A titled run of blocks. The terminal leaves out `detail` sections, and all figures."""

    title: str
    blocks: Sequence[Block]
    detail: bool = False
