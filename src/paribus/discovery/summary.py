"""A table's moments: all that the linear methods need, however many rows there are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.data import Column, Dataset, Floats, Ints
from paribus.data.column import Mask
from paribus.runtime.threads import parallel_map

_CELLS_AT_ONCE = 2**19
_PIECES_AT_ONCE = 8
_ROWS_FOR_SCALE = 256


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns as numbers near zero: a number is one term, and labels are indicators.

    `levels` holds the values that get an indicator, and None for a column of numbers.
    """

    names: tuple[str, ...]
    levels: tuple[Floats | None, ...]
    shift: Floats
    scale: Floats

    @classmethod
    def of(cls, data: Dataset, names: Sequence[str], discrete: frozenset[str]) -> Terms:
        levels = tuple(_common_last(data[n])[:-1] if n in discrete else None for n in names)
        width = sum(1 if each is None else len(each) for each in levels)
        raw = cls(tuple(names), levels, np.zeros(width), np.ones(width))
        some = raw.matrix(data, slice(None, None, max(len(data) // _ROWS_FOR_SCALE, 1)))
        seen = ~np.isnan(some)
        shift = np.sum(some / np.maximum(seen.sum(1), 1)[:, None], axis=1, where=seen)
        scale = np.max(np.abs(some - shift[:, None]), axis=1, where=seen, initial=0)
        # A column that varies only outside these rows still needs a scale of its own size.
        scale = np.where(scale > 1e-12 * np.abs(shift), scale, np.abs(shift))
        return cls(raw.names, levels, shift, np.where(scale > 0, scale, 1.0))

    @cached_property
    def widths(self) -> Ints:
        return np.array([1 if each is None else len(each) for each in self.levels], dtype=np.intp)

    def matrix(self, data: Dataset, rows: slice = slice(None)) -> Floats:
        """A row for each term. NaN is missing."""
        pieces = []
        for name, levels in zip(self.names, self.levels, strict=True):
            values = data[name].values[rows]
            if levels is None:
                pieces.append(values)
            else:
                pieces.extend((values == levels[:, None]) + 0 * values)
        matrix = np.array(pieces)
        matrix -= self.shift[:, None]
        matrix *= 1 / self.scale[:, None]
        return matrix


def values_of(column: Column) -> Floats:
    """What `column.values` holds for each of its labels."""
    if column.levels is None:
        return np.array(column.labels, dtype=np.float64)
    return np.array([column.levels.index(label) for label in column.labels], dtype=np.float64)


def _common_last(column: Column) -> Floats:
    counts = np.bincount(column.codes + 1, minlength=column.n_distinct + 1)[1:]
    return values_of(column)[np.argsort(counts, kind="stable")]


@dataclass(frozen=True, eq=False)
class Moments:
    """For each block of rows: its weight, and the sums of its terms and of their products.

    Blocks take every so-manyth row, so a choice of blocks is a subsample. `tails` has the
    sums of each term's third and fourth powers over all blocks, if they were asked for.
    """

    weights: Floats
    sums: Floats
    products: Floats
    tails: Floats

    @classmethod
    def of(
        cls,
        data: Dataset,
        terms: Terms,
        n_blocks: int = 1,
        n_jobs: int | None = 1,
        *,
        tails: bool = False,
    ) -> Moments:
        sampling = data.sampling
        plain = sampling.counts is None and sampling.weights is None
        weights = sampling.units * (1.0 if sampling.weights is None else sampling.weights)
        step = max(_CELLS_AT_ONCE // len(terms.shift), 512) * (1 if n_blocks == 1 else 4)

        def piece(start: int) -> Moments:
            rows = slice(start, start + step)
            whole, parts = terms.matrix(data, rows), []
            for block in range(n_blocks):
                chosen = slice((block - data.rows[start]) % n_blocks, None, n_blocks)
                matrix, weight = np.ascontiguousarray(whole[:, chosen]), weights[rows][chosen]
                weighted = matrix if plain else matrix * np.sqrt(weight)
                parts.append((weight.sum(), matrix @ weight, weighted @ weighted.T))
            totals, sums, products = map(np.array, zip(*parts, strict=True))
            higher = _higher_powers(whole, weights[rows]) if tails else np.empty(0)
            return cls(totals, sums, products, higher)

        starts, total = range(0, len(data), step), None
        for first in range(0, len(starts), _PIECES_AT_ONCE):
            for part in parallel_map(piece, starts[first : first + _PIECES_AT_ONCE], n_jobs):
                total = part if total is None else total + part
        assert total is not None
        return total

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.weights + other.weights,
            self.sums + other.sums,
            self.products + other.products,
            self.tails + other.tails,
        )

    def take(self, blocks: Mask) -> Moments:
        return Moments(self.weights[blocks], self.sums[blocks], self.products[blocks], np.empty(0))

    def covariance(self) -> Floats:
        weight = self.weights.sum()
        mean = self.sums.sum(0) / weight
        squares = self.products.sum(0) / weight
        covariance: Floats = squares - np.outer(mean, mean)
        flat = covariance.diagonal() <= 1e-13 * squares.diagonal()  # All that is left is rounding.
        covariance[flat] = covariance[:, flat] = 0
        return covariance

    def kurtosis(self) -> Floats:
        weight = self.weights.sum()
        mean, second = self.sums.sum(0) / weight, self.products.sum(0).diagonal() / weight
        third, fourth = self.tails / weight
        with np.errstate(all="ignore"):
            central = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
            return np.asarray(np.nan_to_num(central / (second - mean**2) ** 2, nan=np.inf))


def _higher_powers(matrix: Floats, weights: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        cubes = matrix * matrix * matrix
        return np.array([cubes @ weights, (cubes * matrix) @ weights])


def design_effect(data: Dataset, terms: Terms) -> float:
    """How much clustering inflates the variance of a correlation, at most: Moulton's factor.

    It is taken for the two variables whose values, or whose residuals on all the others, are most
    alike within clusters.
    """
    sampling, mass = data.sampling, data.sampling.mass
    if sampling.cluster is None:
        return 1.0

    def inflation(values: Floats) -> float:
        together = np.sum(np.bincount(sampling.cluster, mass * values) ** 2)  # type: ignore[arg-type]
        return float(together / max(np.sum((mass * values) ** 2 / sampling.units), 1e-300))

    most = inflation(np.ones(len(data)))
    if most <= 1 + 1e-9:
        return 1.0
    matrix = terms.matrix(data)
    seen = ~np.isnan(matrix)
    means = np.sum(matrix * mass, axis=1, where=seen) / np.maximum(seen @ mass, 1e-300)
    matrix = np.where(seen, matrix - means[:, None], 0)
    alike = np.array([inflation(row) for row in matrix])
    if 2 * len(matrix) < len(data):
        precision = np.linalg.inv((matrix * mass) @ matrix.T + 1e-10 * np.eye(len(matrix)))
        alike = np.maximum(alike, [inflation(row @ matrix) for row in precision])
    # Centring uses up one cluster.
    alike *= sampling.n_independent / max(sampling.n_independent - 1, 1)
    shares = np.clip((alike - 1) / (most - 1), 0, 1)
    by_variable = np.sort(np.maximum.reduceat(shares, terms.widths.cumsum() - terms.widths))
    return float(1 + (most - 1) * by_variable[-2:].prod())
