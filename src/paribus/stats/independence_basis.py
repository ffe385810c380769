"""Taking the conditions out of a column, for tests of independence."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from paribus.data import Column, Floats, Ints, Sampling

# A numeric column with this many values or fewer is treated as labels.
MOST_LEVELS = 10
_MOST_TERMS = 200
_UNITS_PER_TERM = 8
_NEIGHBOURS = 6


def is_discrete(column: Column) -> bool:
    return column.levels is not None or column.n_distinct <= MOST_LEVELS


def centred_ranks(values: Floats, mass: Floats) -> Floats:
    """Weighted mid-ranks, from -1 to 1."""
    _, codes = np.unique(values, return_inverse=True)
    shares = np.bincount(codes, mass)
    return np.asarray((2 * shares.cumsum() - shares - 1)[codes])


def indicators(column: Column, sampling: Sampling, most: int = MOST_LEVELS) -> Floats:
    """An indicator of each of the commonest labels, short of the last."""
    order = np.argsort(-np.bincount(column.codes, sampling.mass).round(12), kind="stable")
    return np.asarray(column.codes[:, None] == order[:-1][:most], dtype=np.float64)


class Conditioner:
    """Weighted least squares on the conditions.

    If all are discrete that is the mean within each of the `strata`. Otherwise it is a fit to cubic
    splines, which gain knots with the sample's size, and to products of pairs of conditions. The
    `"boosted"` method then takes out the mean among near neighbours as well.
    """

    strata: Ints | None = None
    _basis: Floats | None = None
    leverage: Floats
    """The weight of one unit of each row in its own prediction."""

    def __init__(self, conditions: Sequence[Column], sampling: Sampling, method: str) -> None:
        self._mass, each = sampling.mass, sampling.mass / sampling.units
        if all(map(is_discrete, conditions)):
            strata = np.zeros(sampling.n_rows, dtype=np.intp)
            for column in conditions:
                _, strata = np.unique(
                    strata * column.n_distinct + column.codes, return_inverse=True
                )
            self.strata, self._totals = strata, np.bincount(strata, self._mass)
            self.leverage = each / self._totals[strata]
            return
        design = _design(conditions, sampling, method == "linear")
        design = design - self._mass @ design
        scale = np.sqrt(self._mass @ design**2)
        design = design[:, scale > 1e-12] / scale[scale > 1e-12]
        sizes, directions = np.linalg.eigh((design.T * self._mass) @ design)
        kept = sizes > 1e-12 * sizes[-1]
        self._basis = design @ (directions[:, kept] / np.sqrt(sizes[kept]))
        self.leverage = each * (1 + np.einsum("ij,ij->i", self._basis, self._basis))
        if method == "boosted":
            self.strata = _neighbourhoods(conditions, sampling)
            self._totals = np.bincount(self.strata, self._mass)
            self.leverage += (1 - self.leverage) * each / self._totals[self.strata]

    def residuals(self, centred: Floats) -> Floats:
        """What is left of columns whose mean is zero."""
        if self._basis is not None:
            centred = centred - self._basis @ (centred.T * self._mass @ self._basis).T
        if self.strata is None:
            return centred
        sums = np.array([np.bincount(self.strata, row * self._mass) for row in centred.T])
        return np.asarray(centred - (sums / self._totals).T[self.strata])


def _neighbourhoods(conditions: Sequence[Column], sampling: Sampling) -> Ints:
    """Small groups of rows that are alike in the conditions: the leaves of a k-d tree."""
    from scipy.spatial import KDTree

    points = np.array([c.values for c in conditions]).T
    points = points / np.maximum(points.std(axis=0), 1e-300)
    groups, count = np.zeros(sampling.n_rows, dtype=np.intp), 0
    waiting = [KDTree(points, leafsize=_NEIGHBOURS).tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, KDTree.leafnode):
            groups[node.idx], count = count, count + 1
        else:
            waiting += [node.less, node.greater]
    return groups


def _design(conditions: Sequence[Column], sampling: Sampling, linear: bool) -> Floats:
    mass, size = sampling.mass, sampling.effective_size()
    blocks, ranks = [], []
    for column in conditions:
        if is_discrete(column):
            blocks.append(indicators(column, sampling, _MOST_TERMS))
        else:
            centred = column.values - sampling.mean(column.values)
            blocks.append(centred[:, None] / np.sqrt(sampling.mean(centred**2)))
            ranks.append((blocks[-1][:, 0], centred_ranks(column.values, mass)))
    terms = [term for block in blocks for term in block.T]
    if linear:
        return np.array(terms).T
    room = int(min(size / _UNITS_PER_TERM, _MOST_TERMS)) - len(terms)
    knots = min(round(size ** (1 / 3) / 2), room // (2 * len(ranks)) - 4, 15)
    for value, rank in ranks:
        curves = [value**2, rank, rank**2, rank**3]
        curves += [
            np.maximum(rank - k, 0) ** 3 for k in np.linspace(-1, 1, max(knots, 0) + 2)[1:-1]
        ]
        terms += curves[: max(room // len(ranks), 1)]
    room = int(min(size / _UNITS_PER_TERM, _MOST_TERMS)) - len(terms)
    pairs = [(a, b) for one, other in combinations(blocks, 2) for a in one.T for b in other.T]
    terms += [a * b for a, b in pairs[: max(room, 0)]]
    return np.array(terms).T
