"""Terms that the smooth model takes on only where its residuals plainly call for them.

They are products of two straight terms, and jumps in one, such as at an age of eligibility. Each
must pass a score test whose bar grows with the number of candidates.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from paribus.data import Floats, Ints
from paribus.learning.basis import Basis, Singles, blocks

MAX_PRODUCTS = 24
MAX_PRODUCT_FACTORS = 60
# With more rows or curved features than this, jumps are left to the trees.
MAX_JUMP_ROWS = 8000
MAX_JUMP_FEATURES = 25
# A jump leaves at least this share of the rows on each side.
_MARGIN = 0.05
# The search over one feature's cuts is about as lucky as this many independent tests.
_LOOKS = 40


@dataclass(frozen=True, eq=False)
class Extras:
    """Columns of the basis: the pairs that are multiplied, and those that jump at `cuts`."""

    products: Ints = field(default_factory=lambda: np.empty((2, 0), dtype=np.intp))
    jumping: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    cuts: Floats = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return int(self.products.shape[1] + len(self.cuts))

    def columns(self, terms: NDArray[np.floating]) -> NDArray[np.floating]:
        left, right = self.products
        return np.hstack([terms[:, left] * terms[:, right], terms[:, self.jumping] > self.cuts])


def cluster_sums(values: Floats, cluster: Ints) -> Floats:
    order = np.argsort(cluster, kind="stable")
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(cluster[order], prepend=-1)))


def called_for(
    basis: Basis, terms: Singles, straight: Ints, residual: Floats, cluster: Ints | None
) -> Extras:
    """`straight` lists the straight terms in use, and `residual` is already weighted."""
    products = _products(basis, terms, straight[:MAX_PRODUCT_FACTORS], residual, cluster)
    curved = np.unique(basis.owners(1))
    if len(terms) > MAX_JUMP_ROWS or not 0 < len(curved) <= MAX_JUMP_FEATURES:
        return Extras(products)
    owner = np.concatenate([basis.owners(0), basis.owners(1)])
    bar, jumping, cuts = 2 * np.log(_LOOKS * len(curved)) + 2, [], []
    for feature in curved:
        own = np.flatnonzero(owner == feature)
        cut = _jump(terms[:, own], residual, cluster, bar)
        if cut is not None:
            jumping.append(own[0])
            cuts.append(cut)
    return Extras(products, np.array(jumping, dtype=np.intp), np.array(cuts))


def _passes(
    columns: Floats, residual: Floats, cluster: Ints | None, bar: float
) -> NDArray[np.bool_]:
    """With few events the robust variance can be tiny by luck, so the plain one must agree."""
    scores = columns * residual[:, None]
    independent = scores if cluster is None else cluster_sums(scores, cluster)
    plain = np.sum(columns**2, axis=0) * np.mean(residual**2)
    return np.asarray(
        scores.sum(axis=0) ** 2 > bar * np.maximum(np.sum(independent**2, axis=0), plain)
    )


def _products(
    basis: Basis, terms: Singles, columns: Ints, residual: Floats, cluster: Ints | None
) -> Ints:
    owner = basis.owners(0)[columns]
    left, right = np.nonzero(owner[:, None] < owner)
    sums = np.zeros((2, len(columns), len(columns)))
    for part in blocks(len(terms)):
        factors = terms[part, columns].astype(np.float64)
        squares = factors**2
        sums += (factors * residual[part, None]).T @ factors, squares.T @ squares
    score, size = sums[:, left, right]
    strength, bar = (
        score**2 / (size * np.mean(residual**2) + 1e-300),
        2 * np.log(max(len(left), 1)) + 2,
    )
    best = np.argsort(-strength, kind="stable")[:MAX_PRODUCTS]
    pairs = columns[np.array([left, right])[:, best[strength[best] > bar]]]
    passing = _passes(Extras(pairs).columns(terms).astype(np.float64), residual, cluster, bar)
    return np.compress(passing, pairs, axis=1)


def _jump(own: Singles, residual: Floats, cluster: Ints | None, bar: float) -> float | None:
    """The cut in a feature's first term that adds most to all its terms, if it adds enough."""
    n, order = len(own), np.argsort(own[:, 0], kind="stable")
    design = np.column_stack([np.ones(n), own[order]])
    values, vectors = np.linalg.eigh(design.T @ design)
    frame = design @ (vectors[:, values > 1e-8 * n] / np.sqrt(values[values > 1e-8 * n]))
    ranked, below = residual[order], np.cumsum(frame, axis=0)
    score = np.cumsum(ranked) - below @ (ranked @ frame)
    size = np.arange(1, n + 1) - np.einsum("ij,ij->i", below, below)
    allowed = (np.diff(design[:, 1], append=design[-1, 1]) > 0) & (size > 1)
    allowed &= np.abs(np.arange(n) / n - 0.5) < 0.5 - _MARGIN
    best = int(np.argmax(allowed * score**2 / np.maximum(size, 1)))
    step = (np.arange(n) <= best) - frame @ below[best]
    groups = None if cluster is None else cluster[order]
    if allowed[best] and _passes(step[:, None], ranked, groups, bar)[0]:
        return float(design[best : best + 2, 1].mean())
    return None
