"""How often each edge returns when the search is repeated on halves of the data.

Halves are drawn without replacement (Meinshausen and Bühlmann 2010). A bootstrap sample repeats
rows, which a test takes for evidence, so it would find false edges far too often.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from paribus.data.sampling import generator
from paribus.discovery.evidence import Evidence
from paribus.discovery.methods import Settings, search
from paribus.graphs import Edge, Graph
from paribus.graphs.edges import edge
from paribus.runtime.cluster import spread_each
from paribus.runtime.progress import progress
from paribus.runtime.threads import serial_blas

_HALVES_STREAM = 3
# An edge that the graph lacks is listed if this share of the subsamples has it.
_NEARLY = 0.25


@dataclass(frozen=True)
class Stability:
    """The share of subsamples in which two nodes are joined: `present` in any way, `as_drawn` by
    this arrow. An edge that is not `in_graph` has its commonest arrow.
    """

    source: str
    arrow: str
    target: str
    present: float
    as_drawn: float
    in_graph: bool = True


def measure_stability(
    evidence: Evidence, settings: Settings, graph: Graph, resamples: int
) -> tuple[Stability, ...]:
    quick, names = replace(settings, thorough=False), evidence.names
    # Without its source and cached summaries, which need not travel to workers.
    bare = replace(evidence, stream=None)

    def one(number: int) -> list[Edge]:
        with serial_blas():
            half = bare.half(generator(settings.random_state, _HALVES_STREAM, number))
            return [edge(names[a], arrow, names[b]) for a, arrow, b in search(half, quick).edges]

    drawn, joined = Counter[Edge](), Counter[frozenset[str]]()
    with progress("Resampling", resamples) as advance:
        for edges in spread_each(one, range(resamples), evidence.n_jobs):
            drawn.update(edges)
            joined.update(map(_ends, edges))
            advance()
    shown = {_ends(link): (link, True) for link in graph.edges}
    for link in sorted(drawn, key=lambda link: (-drawn[link], link)):
        if joined[_ends(link)] >= _NEARLY * resamples:
            shown.setdefault(_ends(link), (link, False))
    return tuple(
        Stability(*link, joined[ends] / resamples, drawn[link] / resamples, in_graph)
        for ends, (link, in_graph) in shown.items()
    )


def _ends(link: Edge) -> frozenset[str]:
    return frozenset([link.source, link.target])
