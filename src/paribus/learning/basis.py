"""The terms of the smooth model, and the bins of the boosted one. Neither looks at a target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from paribus.data import Features, Floats, Ints
from paribus.runtime.threads import serial_blas

Singles = NDArray[np.float32]
# Half precision holds NaN and every whole number up to the most labels that trees tell apart.
Bins = NDArray[np.float16]
MAX_LABELS = 2048

MAX_BINS = 63
MAX_DUMMIES = 300
# Curve terms of all the features together; with many features each gets fewer.
CURVE_BUDGET = 100
MAX_CURVES = 7
_KNOTS = np.linspace(0.02, 0.98, 13)
# On a large table the two nuisance functions' errors in the tails multiply into a bias of several
# standard errors, so a `fine` basis has more curves, and knots and bins that reach further out.
FINE_CURVES, FINE_BUDGET = 14, 160
_FINE_KNOTS = np.unique([0.001, 0.004, 0.012, *np.linspace(0.03, 0.97, 19), 0.988, 0.996, 0.999])
_TAILS = np.geomspace(1e-4, 4e-3, 12)
_FINE_EDGES = np.unique([*_TAILS, *np.arange(200) / 200, *(1 - _TAILS)])
_SAMPLE = 20_000
_BLOCK = 2048
MAX_KEPT_TERMS = 8_000_000
# Beyond this many standard deviations a value counts only logarithmically, so that one wild
# cell cannot drive a held-out prediction.
_TAME = 5.0


def _tame(z: Floats) -> Floats:
    excess = np.maximum(np.abs(z) - _TAME, 0)
    return z - np.sign(z) * (excess - np.log1p(excess)) if excess.any() else z


@dataclass(frozen=True, eq=False)
class Numeric:
    """A straight line, curves orthogonal to it, and flags for a spike and for missing values.

    The curves are the square and the leading principal components of hinges at the quantiles,
    smoothest first and scaled down in turn, so that a ridge penalty is a penalty on roughness.
    """

    centre: float
    scale: float
    knots: Floats
    rotation: Floats
    spike: float | None
    flag_missing: bool
    edges: Floats

    @classmethod
    def fit(cls, values: Floats, n_curves: int = MAX_CURVES, fine: bool = False) -> Numeric:
        present = values[~np.isnan(values)]
        flag_missing = len(present) < len(values)
        if len(present) == 0:
            present = np.zeros(1)
        sample = np.sort(present)[:: -(-len(present) // _SAMPLE)]
        distinct, counts = np.unique(sample, return_counts=True)
        bulk = present
        if len(distinct) > 2:  # the scale should not be set by a few wild cells
            low, high = np.quantile(sample, [0.005, 0.995], method="inverted_cdf")
            bulk = np.clip(present, low, high) if high > low else present
        centre, scale = float(bulk.mean()), float(bulk.std()) if np.ptp(bulk) else 1.0
        z = _tame((sample - centre) / scale)
        knots = np.unique(np.quantile(z, _FINE_KNOTS if fine else _KNOTS, method="inverted_cdf"))
        knots = knots[(knots > z[0]) & (knots < z[-1])] if n_curves else knots[:0]
        rotation = _curves(_hinges(z, knots), n_curves) if len(knots) else np.empty((3, 0))
        # Earnings of exactly zero, say, are a state of their own and not just a low amount.
        spiked = len(distinct) > 10 and counts.max() > max(0.1 * len(sample), 4 * np.median(counts))
        shares = _FINE_EDGES if fine else np.arange(MAX_BINS) / MAX_BINS
        if len(distinct) > len(shares):
            distinct_edges = np.unique(np.quantile(sample, shares, method="inverted_cdf"))
        else:
            distinct_edges = np.unique(present)[:-1] if len(distinct) < 3 else distinct[:-1]
        spike = float(distinct[counts.argmax()]) if spiked else None
        return cls(centre, scale, knots, rotation, spike, flag_missing, distinct_edges)

    @property
    def widths(self) -> tuple[int, int]:
        """The number of straight terms and of curves."""
        return 1 + (self.spike is not None) + self.flag_missing, self.rotation.shape[1]

    def straight(self, values: Floats) -> list[Floats]:
        missing = np.isnan(values)
        z = _tame(np.where(missing, 0.0, (values - self.centre) / self.scale))
        straight = [z]
        if self.spike is not None:
            straight.append(2.0 * (values == self.spike))
        if self.flag_missing:
            straight.append(2.0 * missing)
        return straight

    def terms(self, values: Floats) -> tuple[Floats, Floats]:
        straight = self.straight(values)
        curves = _hinges(straight[0], self.knots) @ self.rotation
        curves[np.isnan(values)] = 0
        return np.array(straight).T, curves

    def bins(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values))


def _hinges(z: Floats, knots: Floats) -> Floats:
    terms = np.empty((len(knots) + 3, len(z)))
    terms[0], terms[1], terms[2] = 1, z, z * z
    np.maximum(z - knots[:, None], 0, out=terms[3:])
    return terms.T


def _curves(terms: Floats, n_curves: int) -> Floats:
    """The combinations of `terms` that are the square, then the hinges' principal components."""

    def beyond(known: int, stop: int) -> Floats:
        part = np.eye(terms.shape[1])[:, known:stop]
        part[:known] = -np.linalg.lstsq(terms[:, :known], terms[:, known:stop], rcond=None)[0]
        spread = (terms @ part).std(axis=0)
        return np.asarray(part[:, spread > 1e-7] / spread[spread > 1e-7])

    hinges = beyond(3, terms.shape[1])
    bends = terms @ hinges
    variance, axes = np.linalg.eigh(bends.T @ bends / len(terms))
    top = np.flatnonzero(variance > 1e-9)[::-1][: n_curves - 1]
    curves = np.hstack([beyond(2, 3), hinges @ axes[:, top] / np.sqrt(variance[top])])
    return np.asarray(curves / np.arange(1, curves.shape[1] + 1))


@dataclass(frozen=True, eq=False)
class Categorical:
    """A flag for each common label, with missing as one more. Bins rank labels by frequency."""

    rank: Ints
    shares: Floats

    @classmethod
    def fit(cls, values: Floats, n_levels: int) -> Categorical:
        codes = np.nan_to_num(values, nan=n_levels).astype(np.intp)
        counts = np.bincount(codes, minlength=n_levels + 1)
        first = np.full(n_levels + 1, len(codes))
        seen, where = np.unique(codes, return_index=True)
        first[seen] = where
        order = np.lexsort((first, -counts))  # ties by first appearance, so spelling never matters
        common = counts[order][:MAX_DUMMIES]
        common = common[common > 0]
        return cls(np.argsort(order), common[: 1 if len(seen) == 2 else None] / len(codes))

    @property
    def widths(self) -> tuple[int, int]:
        return len(self.shares), 0

    def terms(self, values: Floats) -> tuple[Floats, Floats]:
        flags = self.bins(values)[:, None] == np.arange(len(self.shares))
        return 2 * (flags - self.shares), np.empty((len(values), 0))

    def bins(self, values: Floats) -> Floats:
        codes = np.nan_to_num(values, nan=len(self.rank) - 1).astype(np.intp)
        return np.minimum(self.rank[codes], MAX_LABELS).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Basis:
    """All the features' straight terms, then all their curves."""

    parts: tuple[Numeric | Categorical, ...]

    @classmethod
    def fit(cls, features: Features, fine: bool = False) -> Basis:
        numeric = features.matrix[:1000, ~features.schema.categorical].T
        n_numeric = sum(len(np.unique(values)) > 3 for values in numeric)
        most, budget = (FINE_CURVES, FINE_BUDGET) if fine else (MAX_CURVES, CURVE_BUDGET)
        n_curves = min(most, max(budget // max(n_numeric, 1), n_numeric <= 200))
        return cls(
            tuple(
                Numeric.fit(values, n_curves, fine)
                if levels is None
                else Categorical.fit(values, len(levels))
                for levels, values in zip(features.schema.levels, features.matrix.T, strict=True)
            )
        )

    def owners(self, kind: int) -> Ints:
        """The feature behind each straight term (kind 0) or each curve (kind 1)."""
        widths = np.array([part.widths[kind] for part in self.parts], dtype=np.intp)
        return np.repeat(np.arange(len(self.parts)), widths)

    def terms(self, matrix: Floats) -> Singles:
        pairs = [part.terms(values) for part, values in zip(self.parts, matrix.T, strict=True)]
        columns = [pair[kind].T for kind in (0, 1) for pair in pairs]
        return np.concatenate([np.empty((0, len(matrix))), *columns], dtype=np.float32).T


class Compiled:
    """The same terms and bins as the basis gives, several times as fast."""

    def __init__(self, basis: Basis) -> None:
        from paribus.learning import kernels

        self._parts = basis.parts
        widths = np.array([part.widths for part in basis.parts], dtype=np.intp).reshape(-1, 2)
        ends = np.cumsum(widths.T).reshape(2, -1).T
        self._starts, self._width = (ends - widths).tolist(), int(widths.sum())
        self._tables = [
            kernels.pieces(part.knots, part.rotation) if isinstance(part, Numeric) else np.empty(0)
            for part in basis.parts
        ]

    def terms(self, matrix: Floats) -> Singles:
        from paribus.learning import kernels

        terms = np.empty((len(matrix), self._width), dtype=np.float32)
        columns = zip(
            self._parts, self._starts, self._tables, np.array(matrix.T, order="C"), strict=True
        )
        for part, (first, curved), table, values in columns:
            if isinstance(part, Categorical):
                terms[:, first : first + part.widths[0]] = part.terms(values)[0]
                continue
            straight = part.straight(values)
            for k, term in enumerate(straight):
                terms[:, first + k] = term
            kernels.fill_curves(values, straight[0], part.knots, table, terms, curved)
        return terms

    def bins(self, part: Numeric | Categorical, values: Floats) -> Floats:
        from paribus.learning import kernels

        return (
            kernels.find_bins(np.array(values), part.edges)
            if isinstance(part, Numeric)
            else part.bins(values)
        )


class Encoded:
    """Features as the default learner reads them, shared by all nuisances and folds.

    The terms take several times the memory of the features, so on large data they are computed
    again whenever they are needed.
    """

    def __init__(
        self, features: Features, basis: Basis | None = None, compiled: Compiled | None = None
    ) -> None:
        self._matrix = features.matrix
        self._kept: Singles | None = None
        with serial_blas():
            self.basis = basis or Basis.fit(features)
            self._terms = (compiled or self.basis).terms
            self.width = sum(sum(part.widths) for part in self.basis.parts)
            if len(features) * self.width <= MAX_KEPT_TERMS:
                self._kept = self.terms(np.arange(len(features)))
        self.bins = np.empty(features.matrix.shape, dtype=np.float16)
        for j, part in enumerate(self.basis.parts):
            values = features.matrix[:, j]
            self.bins[:, j] = part.bins(values) if compiled is None else compiled.bins(part, values)

    def terms(self, rows: Ints) -> Singles:
        if self._kept is not None:
            return self._kept[rows]
        terms = np.empty((len(rows), self.width), dtype=np.float32)
        for part in blocks(len(rows)):
            terms[part] = self._terms(self._matrix.T[:, rows[part]].T)
        return terms


def evenly(n: int) -> Floats:
    """Lots that sample rows evenly, whatever their pattern: multiples of the golden ratio."""
    return np.asarray(np.arange(n) * 0.6180339887498949 % 1, dtype=np.float64)


def blocks(n: int, size: int = _BLOCK) -> list[slice]:
    """Runs of rows short enough to stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, n, size)]
