"""The linear test: one intercept, one set of slopes and one variance in every environment.

Means and slopes get the two halves of Chow's (1960) F-test, and variances get Bartlett's test.
With normal noise the three are independent. Bartlett's statistic alone is misled by heavy tails, so
it is scaled by the residuals' kurtosis (Box and Andersen 1955).
"""

import numpy as np
from scipy import special

from paribus.data import Floats
from paribus.invariance.moments import TOLERANCE, Moments, bartlett_terms
from paribus.invariance.problem import Problem
from paribus.invariance.subsets import Fits, all_subsets
from paribus.invariance.verdicts import Verdicts, reach_of, smallest_of


def linear_verdicts(problem: Problem, alpha: float) -> Verdicts:
    moments = Moments(problem)
    grams = np.array([moments.total, moments.within, *moments.grams])
    n = problem.sizes.sum()
    most = np.array([n - 1, n - len(problem.sizes), *(problem.sizes - 1)])
    blocks = all_subsets(grams, most, problem.design.owner)
    return Verdicts.joined(_judge(fits, moments, alpha) for fits in blocks)


def _judge(fits: Fits, moments: Moments, alpha: float) -> Verdicts:
    sizes, scale = moments.problem.sizes, moments.problem.design.scale
    n = sizes.sum()
    # Nested fits: one line for all, a common slope, and a line for each environment.
    freedom = np.concatenate([[n - 1, n - len(sizes)], sizes - 1])[:, None] - fits.rank
    # What is below rounding error counts as that much noise, alike everywhere.
    squares = np.maximum(fits.left[:, 0, 0], TOLERANCE * freedom) * (freedom > 0)
    apart = squares[2:].sum(axis=0), freedom[2:].sum(axis=0)
    means = _f_test(squares[0], freedom[0], squares[1], freedom[1])
    slopes = _f_test(squares[1], freedom[1], *apart)

    statistic = np.abs(bartlett_terms(squares[2:], freedom[2:])).sum(axis=0)
    others = np.sum(freedom[2:] > 0, axis=0) - 1
    variances = np.where(others > 0, special.chdtrc(np.maximum(others, 1), statistic), 1.0)
    # Heavy tails can only raise this p-value, which matters only where it is the smallest.
    decisive = np.flatnonzero(variances < np.minimum(means, slopes))
    residuals = fits.recipes[:, 0].T
    if len(decisive):
        _, inflation = moments.shape(residuals[decisive], moments.squares(residuals[decisive]))
        variances[decisive] = special.chdtrc(others[decisive], statistic[decisive] / inflation)
    tested = (freedom[0] > freedom[1]) * 1.0 + (freedom[1] > apart[1]) + (others > 0)
    p_values = smallest_of(np.array([means, slopes, variances]), tested)

    accepted = p_values > alpha
    spare = np.maximum(freedom[0], 1)
    distinct, which = np.unique(spare[accepted], return_inverse=True)
    quantiles = special.stdtrit(distinct, 1 - alpha / 2)[which]
    noise = np.maximum(squares[0] / spare, TOLERANCE)
    margins = (quantiles * np.sqrt(fits.inverse[:-1, accepted] * noise[accepted])).T
    reach = reach_of(-residuals[accepted, :-1], margins) * scale[-1] / scale[:-1]
    separate = np.maximum(apart[0] / np.maximum(apart[1], 1), TOLERANCE)
    # The error is that expected on new rows, so that a needless predictor is a cost.
    errors = noise * (1 + (fits.rank[0] + 1) / n)
    return Verdicts(fits.masks, p_values, errors, n * np.log(noise / separate) + statistic, reach)


def _f_test(narrow: Floats, narrow_freedom: Floats, wide: Floats, wide_freedom: Floats) -> Floats:
    """The p-value that a narrow model fits as well as a wide one, from their sums of squares."""
    extra = narrow_freedom - wide_freedom
    testable = (extra > 0) & (wide_freedom > 0)
    ratio = np.minimum(wide / np.maximum(narrow, 1e-300), 1.0)
    p_values = special.betainc(np.maximum(wide_freedom, 1) / 2, np.maximum(extra, 1) / 2, ratio)
    return np.where(testable, p_values, 1.0)
