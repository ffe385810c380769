"""Linear and logistic ridge regression that chooses its own penalties.

Each group of coefficients has a prior variance, set by MacKay's (1992) fixed point for the
marginal likelihood and pulled toward the variance of the other groups of its family. So a
feature that matters is hardly shrunk, and one that does not costs almost nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import expit

from paribus.data import Floats, Ints
from paribus.learning.basis import blocks

Design = NDArray[np.floating[Any]]

FREE = -1
_VAGUE = 100.0
_START = 0.05
_LEAST, _MOST = 1e-8, 25.0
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
    penalty: Floats = prior.caution / np.concatenate([variances, [_VAGUE]])[prior.group]
    return penalty


def _solve(
    gram: Floats, moment: Floats, prior: Prior, variances: Floats, noise: float
) -> tuple[Floats, Floats]:
    """The coefficients, and the degrees of freedom that each uses."""
    penalty = noise * _penalty(prior, variances)
    penalised = gram.copy()
    penalised.reshape(-1)[:: len(gram) + 1] += penalty
    # The transpose is the same matrix, in the order that LAPACK takes without a copy.
    factor, _ = lapack.dpotrf(penalised.T, lower=True, overwrite_a=True)
    inverse, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    used = 1 - penalty * np.einsum("ij,ij->j", inverse, inverse)
    return inverse.T @ (inverse @ moment), np.maximum(used, 1e-12)


def _updated(prior: Prior, coefficients: Floats, used: Floats) -> Floats:
    size = len(prior.family) + 1
    squares = np.bincount(prior.group + 1, coefficients**2, size)[1:]
    freedom = np.bincount(prior.group + 1, used, size)[1:] + 1e-12
    shared = np.bincount(prior.family, squares) / (np.bincount(prior.family, freedom) + 1e-12)
    variances = (squares + prior.pooling * shared[prior.family]) / (freedom + prior.pooling)
    bounded: Floats = np.minimum(np.maximum(variances, _LEAST), _MOST)
    return bounded


def softplus(x: Floats) -> Floats:
    """log(1 + exp(x)), several times as fast as `np.logaddexp`."""
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def times(design: Design, vector: Floats) -> Floats:
    """The product in the design's own precision, so that the design is never copied."""
    return np.asarray(design @ vector.astype(design.dtype), dtype=np.float64)


def products(design: Design, weight: Floats) -> Floats:
    """design' diag(weight) design, for weights of 0 or more, summed over blocks of rows."""
    gram, root = np.zeros((design.shape[1],) * 2), np.sqrt(weight).astype(design.dtype)
    for part in blocks(len(design)):
        scaled = design[part] * root[part, None]
        gram += scaled.T @ scaled
    return gram


def _gram(design: Design, weight: Floats) -> Floats:
    """With a ridge just above the design's rounding error."""
    gram = products(design, weight)
    return gram + np.diag(np.diag(gram) * max(30 * float(np.finfo(design.dtype).eps), 1e-10))


def fit_linear(
    design: Design, y: Floats, weight: Floats, prior: Prior, start: Ridge | None, rounds: int = 10
) -> Ridge:
    """`y` should have about unit variance."""
    gram, moment = _gram(design, weight), times(design.T, weight * y)
    total, n = float(np.sum(weight * y * y)), float(weight.sum())
    guess = _initial(prior, start)
    coefficients, variances, used = guess.coefficients, guess.variances, np.zeros(1)
    for _ in range(rounds):
        residual = total - coefficients @ (2 * moment - gram @ coefficients)
        noise = max(float(residual) / max(n - float(used.sum()), 1.0), 1e-8)
        coefficients, used = _solve(gram, moment, prior, variances, noise)
        variances = _updated(prior, coefficients, used)
    return Ridge(coefficients, variances)


def fit_logistic(
    design: Design, y: Floats, weight: Floats, offset: Floats, prior: Prior, start: Ridge | None
) -> Ridge:
    """Newton's method, with the penalties tuned on each step's quadratic approximation."""
    guess = _initial(prior, start)
    coefficients, variances = guess.coefficients, guess.variances
    if start is None:
        share = (np.sum(weight * y) + 0.5) / (weight.sum() + 1)
        coefficients[0] = np.log(share / (1 - share)) - offset.mean()

    def loss(linear: Floats, coefficients: Floats) -> float:
        penalty = _penalty(prior, variances) @ coefficients**2 / 2
        return float(weight @ (softplus(linear) - y * linear) + penalty)

    linear = times(design, coefficients) + offset
    for step in range(_MAX_NEWTON_STEPS):
        p = expit(linear)
        curvature = weight * np.maximum(p * (1 - p), 1e-9)
        gram = _gram(design, curvature)
        moment = gram @ coefficients + times(design.T, weight * (y - p))
        for _ in range(4 if step < 4 else 1):
            proposal, used = _solve(gram, moment, prior, variances, 1.0)
            variances = _updated(prior, proposal, used) if step < 12 else variances
        move = proposal - coefficients
        change, before = times(design, move), loss(linear, coefficients)
        settled = np.sum(curvature * change**2) < 0.03**2 * curvature.sum()
        # With a rare class a full step can overshoot and never come back.
        for _ in range(12):
            if loss(linear + change, coefficients + move) <= before:
                break
            move, change = move / 2, change / 2
        coefficients, linear = coefficients + move, linear + change
        if settled and (step >= 2 or start is not None):
            break
    return Ridge(coefficients, variances)


def _initial(prior: Prior, start: Ridge | None) -> Ridge:
    """A first guess, which continues from `start` where that has the leading terms."""
    coefficients, variances = np.zeros(len(prior.group)), np.full(len(prior.family), _START)
    if start is not None:
        coefficients[: len(start.coefficients)] = start.coefficients
        variances[: len(start.variances)] = start.variances
    return Ridge(coefficients, variances)
