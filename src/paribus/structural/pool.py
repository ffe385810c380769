"""The distribution of a column or of residuals, as values that several people stand behind."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from paribus.data import Floats, Ints, Sampling
from paribus.structural.mechanisms import Array

MIN_SHARING = 5


@dataclass(frozen=True, eq=False)
class Pool:
    """Draws `values` in proportion to their mass."""

    values: Array
    mass: Floats

    def __call__(self, rng: np.random.Generator, n: int) -> Array:
        return np.asarray(self.values[rng.choice(len(self.values), n, p=self.mass)])

    @property
    def deviation(self) -> float:
        centred = self.values - np.sum(self.mass * self.values)
        return math.sqrt(np.sum(self.mass * centred**2))


def pool_of(values: Floats, sampling: Sampling) -> Pool:
    """A value that at least five units share stays. The others are averaged in runs of five or
    more neighbours, so that a model which is passed on does not list the column."""
    return _pooled(values, sampling)[0]


def blurred(values: Floats, sampling: Sampling) -> Floats:
    """Each row's value as `pool_of` has it."""
    pool, place = _pooled(values, sampling)
    return np.asarray(pool.values[place])


def _pooled(values: Floats, sampling: Sampling) -> tuple[Pool, Ints]:
    distinct, place = np.unique(values, return_inverse=True)
    units, mass = np.bincount(place, sampling.units), np.bincount(place, sampling.mass)
    run, rare = np.arange(len(distinct)), np.flatnonzero(units < MIN_SHARING)
    if units[rare].sum() >= MIN_SHARING:
        # A run may lose all but one unit of its first value to the run before.
        length, through = MIN_SHARING - 1 + units[rare].max(), np.cumsum(units[rare])
        last = max(through[-1] // length - 1, 0)
        run[rare] = len(distinct) + np.minimum((through - 1) // length, last).astype(np.intp)
    elif len(rare) == len(distinct):
        run[:] = 0
    else:
        common = np.flatnonzero(units >= MIN_SHARING)
        run[rare] = common[np.abs(distinct[rare, None] - distinct[common]).argmin(axis=1)]
        distinct[rare] = distinct[run[rare]]
    _, first, run = np.unique(run, return_index=True, return_inverse=True)
    total, start = np.bincount(run, mass), distinct[first]
    means = start + np.bincount(run, mass * (distinct - start[run])) / total
    whole = np.array_equal(distinct, np.round(distinct))
    return Pool(np.round(means) if whole else means, total / total.sum()), run[place]


def noise_pool(residuals: Floats, sampling: Sampling) -> Pool:
    """Centred residuals, stretched back to the variance that they had before being averaged."""
    pool = pool_of(residuals, sampling)
    stretch = Pool(residuals, sampling.mass).deviation / (pool.deviation or math.inf)
    return Pool((pool.values - np.sum(pool.mass * pool.values)) * stretch, pool.mass)
