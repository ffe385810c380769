"""Linear and logistic ridge regression that chooses its own penalties.

Each group of coefficients has a prior variance, set by MacKay's (1992) fixed point for the
marginal likelihood and pulled toward the variance of the other groups of its family. So a
feature that matters is hardly shrunk, and one that does not costs almost nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from paribus.data import Floats, Ints

FREE = -1
_VAGUE = 100.0
_START = 0.05
_BOUNDS = (1e-8, 25.0)
_MAX_NEWTON_STEPS = 30


@dataclass(frozen=True, eq=False)
class Prior:
    """`group` of each coefficient, or FREE; `family` of each group; `pooling` of each group.

    `pooling` is the family's weight in a group's variance, in coefficients. `caution` multiplies
    a coefficient's penalty, where clustering makes its column less informative than it seems.
    """

    group: Ints
    family: Ints
    pooling: Floats
    caution: Floats


@dataclass(frozen=True, eq=False)
class Ridge:
    coefficients: Floats
    variances: Floats


def _penalty(prior: Prior, variances: Floats) -> Floats:
    penalty: Floats = prior.caution / np.append(variances, _VAGUE)[prior.group]
    return penalty


def _solve(
    gram: Floats, moment: Floats, prior: Prior, variances: Floats, noise: float
) -> tuple[Floats, Floats]:
    """The coefficients, and the degrees of freedom that each uses."""
    penalty = noise * _penalty(prior, variances) + 1e-10 * np.diag(gram)
    factor, _ = lapack.dpotrf(gram + np.diag(penalty), lower=True, overwrite_a=True)
    inverse, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    used = 1 - penalty * np.einsum("ij,ij->j", inverse, inverse)
    return inverse.T @ (inverse @ moment), np.maximum(used, 1e-12)


def _updated(prior: Prior, coefficients: Floats, used: Floats) -> Floats:
    size = len(prior.family) + 1
    squares = np.bincount(prior.group + 1, coefficients**2, size)[1:]
    freedom = np.bincount(prior.group + 1, used, size)[1:] + 1e-12
    shared = np.bincount(prior.family, squares) / (np.bincount(prior.family, freedom) + 1e-12)
    variances = (squares + prior.pooling * shared[prior.family]) / (freedom + prior.pooling)
    bounded: Floats = np.clip(variances, *_BOUNDS)
    return bounded


def fit_linear(
    design: Floats, y: Floats, weight: Floats, prior: Prior, start: Ridge | None, rounds: int = 10
) -> Ridge:
    """`y` should have about unit variance."""
    root = np.sqrt(weight)
    scaled = design if np.all(weight == 1) else design * root[:, None]
    gram, moment = scaled.T @ scaled, scaled.T @ (root * y)
    total, n = float(np.sum(weight * y * y)), float(weight.sum())
    guess = _initial(prior, start)
    variances = guess.variances
    noise = max(float(np.sum(weight * (y - design @ guess.coefficients) ** 2)) / n, 1e-8)
    for _ in range(rounds):
        coefficients, used = _solve(gram, moment, prior, variances, noise)
        residual = total - coefficients @ (2 * moment - gram @ coefficients)
        noise = max(residual / max(n - used.sum(), 1.0), 1e-8)
        variances = _updated(prior, coefficients, used)
    return Ridge(coefficients, variances)


def fit_logistic(
    design: Floats, y: Floats, weight: Floats, offset: Floats, prior: Prior, start: Ridge | None
) -> Ridge:
    """Newton's method, with the penalties tuned on each step's quadratic approximation."""
    fit = _initial(prior, start)
    coefficients, variances = fit.coefficients, fit.variances
    if start is None:
        share = (np.sum(weight * y) + 0.5) / (weight.sum() + 1)
        coefficients[0] = np.log(share / (1 - share)) - offset.mean()
    linear = design @ coefficients
    scaled = np.empty_like(design)
    for step in range(_MAX_NEWTON_STEPS):
        p = expit(linear + offset)
        curvature = weight * np.maximum(p * (1 - p), 1e-9)
        np.multiply(design, np.sqrt(curvature)[:, None], out=scaled)
        gram, moment = scaled.T @ scaled, design.T @ (curvature * linear + weight * (y - p))
        for _ in range(4 if step < 4 else 1):
            proposal, used = _solve(gram, moment, prior, variances, 1.0)
            variances = _updated(prior, proposal, used) if step < 12 else variances
        change = design @ proposal - linear
        settled = np.sum(curvature * change**2) < 0.03**2 * curvature.sum()
        penalty, before = _penalty(prior, variances), None
        for damping in (0.0, *0.5 ** np.arange(12)):
            trial = coefficients + damping * (proposal - coefficients)
            moved = linear + damping * change + offset
            loss = np.sum(weight * (np.logaddexp(0, moved) - y * moved)) + penalty @ trial**2 / 2
            if before is not None and loss <= before:
                break
            before = loss if before is None else before
        coefficients, linear = trial, moved - offset
        if settled and step >= 2:
            break
    return Ridge(coefficients, variances)


def _initial(prior: Prior, start: Ridge | None) -> Ridge:
    """A first guess, which continues from `start` where that has the leading terms."""
    coefficients, variances = np.zeros(len(prior.group)), np.full(len(prior.family), _START)
    if start is not None:
        coefficients[: len(start.coefficients)] = start.coefficients
        variances[: len(start.variances)] = start.variances
    return Ridge(coefficients, variances)
