"""Graphs as DAGitty text, DOT and networkx objects."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from paribus.graphs.edges import Attributes, Edge, edge
from paribus.graphs.parser import DOT_ARROWS

if TYPE_CHECKING:
    from paribus.graphs.graph import Graph

_DOT_LOOKS: dict[str, Attributes] = {
    "latent": {"style": "dashed"},
    "selected": {"shape": "box", "peripheries": "2"},
    "unfair": {"color": "firebrick"},
    "fair": {"color": "seagreen"},
}


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _word(word: str) -> str:
    return word if re.fullmatch(r"[A-Za-z0-9_.]+", word) else _quoted(word)


def _bracket(attributes: Attributes) -> str:
    parts = [
        _word(key) if value is True else f"{_word(key)}={_quoted(str(value))}"
        for key, value in sorted(attributes.items())
    ]
    return f" [{','.join(parts)}]" if parts else ""


def to_dagitty(graph: Graph, *, separator: str = "\n") -> str:
    """Text that DAGitty and `Graph` both read."""
    lines = [_word(name) + _bracket(graph.attributes(name)) for name in graph.nodes]
    lines += [
        f"{_word(a)} {arrow} {_word(b)}{_bracket(graph.edge_attributes(a, arrow, b))}"
        for a, arrow, b in graph.edges
    ]
    return separator.join([f"{graph.kind} {{", *lines, "}"])


def to_dot(graph: Graph) -> str:
    """Text for Graphviz. Roles are kept as attributes, and shown by line style and colour."""
    ends = {
        arrow: {k: v for k, v in zip(("dir", "arrowtail", "arrowhead"), marks, strict=True) if v}
        for marks, arrow in DOT_ARROWS.items()
    }

    def bracket(attributes: Attributes, drawn: Attributes) -> str:
        looks = {k: v for role in attributes for k, v in _DOT_LOOKS.get(role, {}).items()}
        kept = {k: "true" if v is True else v for k, v in attributes.items() if k != "pos"}
        pairs = [f"{_quoted(k)}={_quoted(str(v))}" for k, v in {**looks, **kept, **drawn}.items()]
        return f" [{', '.join(pairs)}]" if pairs else ""

    lines = [f"  {_quoted(name)}{bracket(graph.attributes(name), {})};" for name in graph.nodes]
    for a, arrow, b in graph.edges:
        attributes = bracket(graph.edge_attributes(a, arrow, b), ends.get(arrow, {}))
        lines.append(f"  {_quoted(a)} -> {_quoted(b)}{attributes};")
    return "\n".join(["digraph {", *lines, "}"])


def to_networkx(graph: Graph) -> Any:
    """A `DiGraph` if every edge is directed, else a `MultiDiGraph` with an `arrow` on each edge."""
    import networkx

    plain = len(graph.directed_edges) == len(graph.edges)
    result = (networkx.DiGraph if plain else networkx.MultiDiGraph)(kind=graph.kind)
    result.add_nodes_from((name, dict(graph.attributes(name))) for name in graph.nodes)
    result.add_edges_from(
        (a, b, {**graph.edge_attributes(a, arrow, b), **({} if plain else {"arrow": arrow})})
        for a, arrow, b in graph.edges
    )
    return result


def networkx_parts(source: Any) -> tuple[dict[str, Attributes], dict[Edge, Attributes]]:
    """The nodes and edges of a networkx graph, with attribute values as text or truth values."""

    def plain(data: dict[Any, Any]) -> Attributes:
        return {
            str(k): v if isinstance(v, bool) else str(v) for k, v in data.items() if k != "arrow"
        }

    arrow = "->" if source.is_directed() else "--"
    return {str(name): plain(data) for name, data in source.nodes(data=True)}, {
        edge(str(a), data.get("arrow", arrow), str(b)): plain(data)
        for a, b, data in source.edges(data=True)
    }
