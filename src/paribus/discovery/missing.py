"""The covariance of columns with empty cells, by expectation–maximisation.

The estimate is consistent if whether a cell is empty depends only on cells that are not (Dempster,
Laird and Rubin 1977).
"""

import numpy as np
import scipy

from paribus.data import Floats

_ALARM = 0.001
_MOST_ROUNDS = 200
_SETTLED = 0.02  # of a standard error
_CELLS_AT_ONCE = 2**20


def telling_gaps(matrix: Floats, mass: Floats, size: float) -> tuple[int, int] | None:
    """A row of `matrix` whose gaps clearly go with the values of another, and that other."""
    seen = ~np.isnan(matrix)
    gappy = np.flatnonzero(~seen.all(1))
    weights = seen * mass
    present = np.maximum(weights.sum(1), 1e-300)
    centred = np.where(seen, matrix, 0)
    centred = seen * (centred - (centred @ mass / present)[:, None])
    empty = 1.0 - seen[gappy]
    rates = empty @ weights.T / present
    variances = rates * (1 - rates) * (centred**2 @ mass)
    statistics = size * (empty @ (centred * mass).T) ** 2 / np.maximum(variances, 1e-300)
    # The normal law is too kind to a handful of gaps.
    statistics[np.minimum(rates, 1 - rates) * present * size < 10] = 0
    if not len(gappy) or statistics.max() < scipy.special.chdtri(1, _ALARM / statistics.size):
        return None
    row, other = np.unravel_index(statistics.argmax(), statistics.shape)
    return int(gappy[row]), int(other)


def covariance_with_gaps(matrix: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """The covariance of the rows of `matrix`, and the share of the data that informs each pair.

    A pair's share is that of the units which have both, times the usual share for a further pair,
    which stands for the variables that are conditioned on.
    """
    seen = ~np.isnan(matrix.T)
    both = (seen.T * mass) @ seen
    values = np.where(seen, matrix.T, 0)
    present = np.maximum(both.diagonal(), 1e-300)
    values = np.where(seen, values - mass @ values / present, 0)
    spread = np.sqrt(mass @ values**2 / present)
    values /= np.where(spread > 0, spread, 1)
    size = len(matrix)

    groups, n_empty = [], (~seen).sum(1)
    for count in np.unique(n_empty[n_empty > 0]):
        rows = np.flatnonzero(n_empty == count)
        for piece in np.array_split(rows, 1 + len(rows) * count**2 // _CELLS_AT_ONCE):
            groups.append((piece, np.nonzero(~seen[piece])[1].reshape(len(piece), count)))

    mean, covariance = np.zeros(size), np.eye(size)
    for _ in range(_MOST_ROUNDS):
        precision = np.linalg.inv(covariance + 1e-12 * np.eye(size))
        filled = np.where(seen, values - mean, 0)
        pull, doubt = filled @ precision, np.zeros(size * size)
        for rows, empty in groups:
            cells = empty[:, :, None] * size + empty[:, None, :]
            variance = np.linalg.inv(precision.ravel()[cells])
            filled[rows[:, None], empty] = -np.einsum(
                "rij,rj->ri", variance, pull[rows[:, None], empty]
            )
            doubt += np.bincount(
                cells.ravel(), (variance * mass[rows, None, None]).ravel(), size**2
            )
        step = mass @ filled
        updated = (filled.T * mass) @ filled + doubt.reshape(size, size) - np.outer(step, step)
        # Measured against the covariance itself, so that strong relations settle too.
        change = precision @ (updated - covariance)
        mean, covariance = mean + step, updated
        if np.sum(change * change.T) < size * _SETTLED**2 * (mass @ mass):
            break
    further = np.median(both[~np.eye(size, dtype=bool)]) if size > 2 else 1.0
    return covariance * np.outer(spread, spread), both * further
