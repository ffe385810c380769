"""The error that fitting a structural model adds to a figure, from refits to random halves.

This is the delete-d jackknife of Shao and Wu (1989), which holds for figures that are not smooth.
Deviations are taken from the full fit's figure, so a learner's bias, which grows as the data
shrink, widens the interval too.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import special

from paribus.data import Dataset, Floats
from paribus.data.sampling import generator
from paribus.errors import DataError, NotEstimable
from paribus.runtime.progress import progress
from paribus.stats.independence_basis import is_discrete
from paribus.structural import StructuralModel
from paribus.structural.fitting import fit_mechanisms

N_REFITS = 8
# Of more rows than twice this, a refit takes less than half, and its deviation is scaled to suit.
MOST_ROWS = 20_000
_STREAM = 41


def _part(dataset: Dataset, share: float, rng: np.random.Generator) -> Dataset:
    """A random share of the units or clusters, and a row of each label that it would lack."""
    sampling = dataset.sampling
    if sampling.cluster is None:
        kept = rng.binomial(sampling.units.astype(np.int64), share).astype(np.float64)
    else:
        kept = sampling.units * (rng.random(sampling.n_independent) < share)[sampling.cluster]
    for column in filter(is_discrete, dataset.columns.values()):
        first = np.unique(column.codes, return_index=True)[1]
        kept[first[np.bincount(column.codes, kept)[column.codes[first]] == 0]] = 1
    part = dataset.take(kept > 0)
    counts = None if sampling.counts is None else kept[kept > 0]
    return replace(part, sampling=replace(part.sampling, counts=counts))


def fitting_margins(
    model: StructuralModel,
    dataset: Dataset,
    nodes: Collection[str],
    deviations: Callable[[StructuralModel], Floats],
    level: float,
    random_state: int,
    n_jobs: int | None,
) -> Floats | float:
    """How far, at `level`, some figures may be off because the mechanisms of `nodes` were fitted.

    `deviations` gives the figures under another model, less those under `model`.
    """
    if not nodes:
        return 0.0
    share, found = min(0.5, MOST_ROWS / len(dataset)), []
    fixed = {name: each for name, each in model.mechanisms.items() if name not in nodes}
    with progress("Refitting the model", N_REFITS) as advance:
        for number in range(N_REFITS):
            part = _part(dataset, share, generator(random_state, _STREAM, number))
            with suppress(DataError, NotEstimable):  # half of the rows may be too few
                refitted = fit_mechanisms(model.graph, part, fixed, random_state, n_jobs)[0]
                found.append(deviations(StructuralModel(refitted)))
            advance()
    if not found:
        return np.inf
    variance = np.mean(np.square(found), axis=0) * share / (1 - share)
    return np.asarray(special.stdtrit(len(found), (1 + level) / 2) * np.sqrt(variance))
