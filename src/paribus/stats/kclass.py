"""Theil's k-class: least squares, two-stage least squares, and everything between them."""

import numpy as np

from paribus.data import Floats


def k_class(
    outcome: Floats, regressors: Floats, instruments: Floats, mass: Floats, kappa: float
) -> tuple[Floats, Floats]:
    """The coefficients, and a column of influence values for each.

    They minimise the squared residuals that the instruments explain, plus `1 - kappa` times the
    rest. So 0 is least squares, 1 is two-stage least squares, and `1 - 1 / gamma` is anchor
    regression (Rothenhäusler et al. 2021). Take any intercept or covariates out of all three
    beforehand. `mass` sums to one.

    The influence values do not assume that the instruments agree on one effect (Lee 2018).
    """
    weighted = instruments.T * mass
    projection = np.linalg.pinv(weighted @ instruments, hermitian=True)
    explained = instruments @ (projection @ (weighted @ regressors))
    mixed = (1 - kappa) * regressors + kappa * explained
    inverse = np.linalg.pinv((mixed.T * mass) @ regressors)
    coefficients = inverse @ ((mass * outcome) @ mixed)
    residual = outcome - regressors @ coefficients
    disagreement = instruments @ (projection @ (weighted @ residual))
    scores = mixed.T * residual + kappa * (regressors - explained).T * disagreement
    return coefficients, (inverse @ scores).T
