"""Score tests for what the smooth model's residuals still hold."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from paribus.data import Floats, Ints, Mask
from paribus.learning.basis import Singles, blocks

# A jump leaves at least this share of the rows on each side.
_MARGIN = 0.05


def bar_for(n_candidates: int) -> float:
    """A squared z-score that the best of this many useless terms seldom reaches."""
    return float(2 * np.log(max(n_candidates, 1)) + 2)


def cluster_sums(values: Floats, cluster: Ints) -> Floats:
    order = np.argsort(cluster, kind="stable")
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(cluster[order], prepend=-1)))


@dataclass(frozen=True, eq=False)
class Search:
    """`owner` gives the feature behind each of the `terms`."""

    terms: Singles
    owner: Ints
    residual: Floats
    cluster: Ints | None

    def passes(self, columns: Floats, bar: float) -> Mask:
        """With few events the robust variance can be tiny by luck, so the plain one must agree."""
        scores = columns * self.residual[:, None]
        independent = scores if self.cluster is None else cluster_sums(scores, self.cluster)
        plain = (columns**2).sum(axis=0) * self.noise
        variance = np.maximum((independent**2).sum(axis=0), plain)
        return np.asarray(scores.sum(axis=0) ** 2 > bar * variance)

    @cached_property
    def noise(self) -> float:
        return float(np.mean(self.residual**2))

    def own(self, *columns: int) -> Singles:
        """Every term of the features behind these columns."""
        return self.terms[:, (self.owner == self.owner[list(columns), None]).any(axis=0)]


def strengths(factors: NDArray[np.floating], residual: Floats) -> Floats:
    """The squared z-score of the residuals on the product of each two columns."""
    scores, variances = np.zeros((2, factors.shape[1], factors.shape[1]))
    for part in blocks(len(factors)):
        block = np.asarray(factors[part], dtype=np.float64)
        squares = block * block
        scores += (block * residual[part, None]).T @ block
        variances += squares.T @ squares
    return np.asarray(scores**2 / (variances * (residual @ residual / len(residual)) + 1e-300))


def best_cut(
    values: Singles, known: Singles, residual: Floats, sides: list[Mask]
) -> tuple[float, Floats]:
    """The cut in `values` at which a step, among the rows of one side, adds most to `known`.

    It comes with the part of that step that `known` does not explain.
    """
    n, order = len(values), values.argsort()
    design = np.ones((1 + known.shape[1], n))
    design[1:] = known.take(order, axis=0).T
    spreads, vectors = np.linalg.eigh(design @ design.T)
    kept = spreads > 1e-8 * n
    frame = (vectors[:, kept] / np.sqrt(spreads[kept])).T @ design
    ranked, sorted_values = residual[order], values[order].astype(np.float64)
    ranked -= frame @ ranked @ frame
    allowed = np.concatenate([sorted_values[1:] > sorted_values[:-1], [False]])
    allowed[: int(_MARGIN * n) + 1] = allowed[n - int(_MARGIN * n) :] = False
    most, cut, step = 0.0, float(sorted_values[n // 2]), np.zeros(n)
    for inside in (side[order] for side in sides):
        below = (frame * inside).cumsum(axis=1)
        size = inside.cumsum() - np.einsum("ij,ij->j", below, below)
        gain = (allowed & (size > 1)) * (ranked * inside).cumsum() ** 2 / np.maximum(size, 1)
        if gain[best := int(gain.argmax())] > most:
            most, cut = float(gain[best]), float(sorted_values[best] + sorted_values[best + 1]) / 2
            inside[best + 1 :] = False
            step[order] = inside - below[:, best] @ frame
    return cut, step
