"""Causal graphs: one type, one reachability search, and the reasoning built on them."""

from paribus.graphs.adjustment import Adjustment, Verdict
from paribus.graphs.designs import Instrument
from paribus.graphs.edges import Edge
from paribus.graphs.graph import Graph, as_graph
from paribus.graphs.independencies import Independence
from paribus.graphs.paths import Path

__all__ = [
    "Adjustment",
    "Edge",
    "Graph",
    "Independence",
    "Instrument",
    "Path",
    "Verdict",
    "as_graph",
]
