"""Edges that only a few extreme values hold up, and the normal scores on which they do not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from paribus.data import Column, Dataset, Floats
from paribus.discovery.evidence import Evidence
from paribus.discovery.finding import Parents
from paribus.discovery.summary import Moments, Terms
from paribus.errors import listing
from paribus.stats.independence_basis import centred_ranks

# The kurtosis is 3 for a normal column and 9 for an exponential one.
_HEAVY = 12
# An edge is doubted if its p-value on normal scores is above this. A score asks for far less.
_UNBACKED = 0.01
# Among many edges, one in this many may fail by chance.
_BY_CHANCE = 50
# The normal scores of a streamed table are read from this many steps of its sample's.
_STEPS = 1024


def heavy_tailed(evidence: Evidence) -> set[int]:
    """The continuous variables with extreme values, in any row of a streamed table."""
    rows, terms = evidence.rows, evidence.terms
    numbers = [name for name in evidence.names if name not in evidence.discrete]
    if evidence.blocks is None:
        kurtosis = {name: _kurtosis(rows[name], rows.sampling.mass) for name in numbers}
    else:
        owners = np.repeat(terms.names, terms.widths).tolist()
        kurtosis = dict(zip(owners, evidence.blocks.kurtosis().tolist(), strict=True))
    heavy = {name for name in numbers if kurtosis[name] > _HEAVY}
    return {node for node, name in enumerate(evidence.names) if name in heavy}


def doubted_edge(
    evidence: Evidence, parents: Parents, scored: Callable[[Evidence], Evidence]
) -> str | None:
    """A sentence on an edge at a heavy-tailed column that the ranks do not bear out.

    `scored` is `on_normal_scores`, which the caller may keep the answer of.
    """
    names, heavy = evidence.names, heavy_tailed(evidence)
    # A straight line through a heavy-tailed parent also leaves false edges to the other parents.
    edges = [(a, b) for b, above in parents.items() if heavy & {b, *above} for a in sorted(above)]
    if not edges:
        return None
    ranked = scored(evidence).correlations
    doubted = [
        (a, b)
        for a, b in edges
        if (ranked.wilks_p_value(a, b, sorted(parents[b] - {a})) or 0) > _UNBACKED
    ]
    if len(doubted) <= len(edges) // _BY_CHANCE:
        return None
    a, b = doubted[0]
    link, extreme = [names[a], names[b]], [names[node] for node in heavy & {b, *parents[b]}]
    return (
        f"The link between {listing(sorted(link))} rests on extreme values of "
        f"{listing(sorted(extreme))}."
    )


def on_normal_scores(evidence: Evidence) -> Evidence:
    """The evidence with each continuous column as the normal quantiles of its ranks.

    An increasing function of a column changes no independence, and so not the graph (Liu, Lafferty
    and Wasserman 2009).
    """
    rows, columns = evidence.rows, dict(evidence.rows.columns)
    for name in set(evidence.names) - evidence.discrete:
        seen, scores = ~rows[name].missing, np.full(len(rows), np.nan)
        mass = rows.sampling.mass[seen]
        ranks = centred_ranks(rows[name].values[seen], mass / mass.sum())
        scores[seen] = scipy.special.ndtri(np.clip((ranks + 1) / 2, 1e-9, 1 - 1e-9))
        columns[name] = Column(name, scores)
    rows = replace(rows, columns=columns)
    terms = Terms.of(rows, evidence.terms.names, evidence.discrete)
    blocks = None if evidence.blocks is None else _streamed_scores(evidence, rows, terms)
    return replace(evidence, rows=rows, terms=terms, blocks=blocks, stream=None)


def _streamed_scores(evidence: Evidence, scored: Dataset, terms: Terms) -> Moments:
    """The whole table's moments, with each value scored as its neighbours in the sample are.

    The sample alone would fail to bear out the weak edges of the whole.
    """
    assert evidence.stream is not None
    assert evidence.blocks is not None
    n_blocks, steps = len(evidence.blocks.weights), {}
    for name in set(evidence.names) - evidence.discrete:
        values, scores = np.sort(evidence.rows[name].values), np.sort(scored[name].values)
        kept = np.unique(scores.searchsorted(np.linspace(scores[0], scores[-1], _STEPS)))
        steps[name] = values[kept[:-1]], scores[kept]

    def moments(batch: Dataset) -> Moments:
        columns = {
            name: Column(name, heights[ends.searchsorted(batch[name].values)])
            for name, (ends, heights) in steps.items()
        }
        return Moments.of(replace(batch, columns={**batch.columns, **columns}), terms, n_blocks)

    total: Moments = evidence.stream.total(moments)
    return total


def _kurtosis(column: Column, mass: Floats) -> float:
    values, mass = column.values[~column.missing], mass[~column.missing]
    values = values / np.abs(values).max(initial=1e-300)
    mass = mass / max(mass.sum(), 1e-300)
    squares = (values - mass @ values) ** 2
    return float(mass @ squares**2 / max((mass @ squares) ** 2, 1e-300))
