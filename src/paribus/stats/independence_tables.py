"""The G-test of independence within strata, with degrees of freedom that suit sparse tables."""

import numpy as np
import scipy

from paribus.data import Floats, Ints

_MOST_CELLS = 2_000_000
# Above this expected count a cell behaves as the chi-squared law says.
_WELL_FILLED = 10
_COUNTS_SUMMED = 45


def stratified_g_test(
    first: Ints, second: Ints, strata: Ints, units: Floats
) -> tuple[float, float] | None:
    """The p-value, and the strength as a correlation; None if no stratum varies on both sides.

    Counting cells overstates the degrees of freedom of a sparse table, or understates them. In
    their place stands the statistic's expectation given the margins, which is hypergeometric.
    """
    shape = (int(strata.max()) + 1, int(first.max()) + 1, int(second.max()) + 1)
    if np.prod(shape) > _MOST_CELLS:
        return None
    cells = np.ravel_multi_index((strata, first, second), shape)
    table = np.bincount(cells, units, int(np.prod(shape))).reshape(shape)
    margins = np.broadcast_arrays(
        table.sum(2, keepdims=True), table.sum(1, keepdims=True), table.sum((1, 2), keepdims=True)
    )
    free = (
        (margins[0] > 0) & (margins[0] < margins[2]) & (margins[1] > 0) & (margins[1] < margins[2])
    )
    if not free.any():
        return None
    observed, (row, column, total) = table[free], (margin[free] for margin in margins)
    expected = row * column / total
    statistic = float(_deviance(observed, expected).sum())

    mean = (1 - row / total) * (1 - column / total) * total / (total - 1)
    sparse = expected < _WELL_FILLED
    mean[~sparse] *= 1 + 1 / (6 * expected[~sparse])  # Williams's correction.
    r, c, n = (margin[sparse, None] for margin in (row, column, total))
    k = np.arange(_COUNTS_SUMMED)
    chance = np.exp(_log_choose(r, k) + _log_choose(n - r, c - k) - _log_choose(n, c))
    mean[sparse] = np.sum(chance * _deviance(k, expected[sparse, None]), axis=1)
    # Discreteness makes a sparse table's tail longer than its mean suggests.
    freedom = float(mean.sum()) + float(np.any(expected < 5))
    strength = np.sqrt(-np.expm1(-max(statistic - freedom, 0) / units.sum()))
    return float(scipy.special.chdtrc(freedom, statistic)), float(strength)


def _deviance(observed: Floats | Ints, expected: Floats) -> Floats:
    return np.asarray(2 * scipy.special.kl_div(observed, expected))


def _log_choose(n: Floats, k: Floats | Ints) -> Floats:
    possible = (k >= 0) & (k <= n)
    k = np.where(possible, k, 0)
    return np.where(possible, -np.log1p(n) - scipy.special.betaln(k + 1, n - k + 1), -np.inf)
