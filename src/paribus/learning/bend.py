"""A bent link for outcomes whose causes multiply, such as costs, counts and concentrations.

The mean is (exp(b·η) − 1) / b of the linear predictor η, with a bend b for each arm; b = 0 is
the straight link. It is fitted only where Tukey's (1949) test of non-additivity calls for it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import exprel

from paribus.data import Floats, Ints
from paribus.learning.ridge import FREE, Design, Prior, Ridge, fit_linear, times

# The squared z-score at which the test calls for a bend.
CALLED_FOR = 12.0
_MAX_STEPS = 10
# With more rows than this, the slopes would be the peak of the memory in double precision.
_DOUBLE_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Bend:
    """Beyond the exponents seen at fit, `ceiling`, the link runs on straight."""

    bends: Floats
    ceiling: float = 30.0

    def apply(self, linear: Floats, arms: Ints) -> Floats:
        bend = self.bends[arms]
        exponent = bend * linear
        over = exponent > self.ceiling
        edge = np.where(over, self.ceiling / np.where(over, bend, 1.0), linear)
        mean: Floats = edge * exprel(bend * edge) + (linear - edge) * np.exp(self.ceiling)
        return mean


def _called_for(linear: Floats, residual: Floats, weight: Floats, arms: Ints) -> bool:
    for arm in np.flatnonzero(np.bincount(arms)):
        rows = np.flatnonzero(arms == arm)
        x, r, w = linear[rows], residual[rows], weight[rows]
        x -= w @ x / w.sum()
        square = x * x
        square -= w @ square / w.sum() + x * (w @ (square * x)) / (w @ square + 1e-300)
        if (w @ (r * square)) ** 2 > CALLED_FOR * (w @ r**2) / len(w) * (w @ square**2) + 1e-12:
            return True
    return False


def fit_bent(
    design: Design,
    y: Floats,
    weight: Floats,
    arms: Ints,
    n_arms: int,
    prior: Prior,
    straight: Ridge,
) -> tuple[Ridge, Bend] | None:
    """Gauss-Newton from the straight fit; None unless a bend is called for and fits better."""
    linear = times(design, straight.coefficients)
    if not _called_for(linear, y - linear, weight, arms):
        return None
    flags = arms[:, None] == np.arange(n_arms)
    wider = replace(
        prior,
        group=np.r_[prior.group, np.full(n_arms, FREE)],
        caution=np.r_[prior.caution, np.full(n_arms, 100.0)],
    )
    width, variances = design.shape[1], straight.variances
    current = np.r_[straight.coefficients, np.zeros(n_arms)]

    def error(parameters: Floats) -> float:
        mean = Bend(parameters[width:]).apply(times(design, parameters[:width]), arms)
        return float(np.sum(weight * (y - mean) ** 2))

    first = error(current)
    precision = design.dtype if len(design) > _DOUBLE_ROWS else np.float64
    slopes: Design = np.empty((len(design), width + n_arms), dtype=precision)
    for _ in range(_MAX_STEPS):
        linear, bend = times(design, current[:width]), current[width:][arms]
        t = np.minimum(bend * linear, 30)
        small = np.abs(t) < 1e-4
        curve = np.where(small, 0.5, (np.exp(t) - exprel(t)) / np.where(small, 1, t))
        np.multiply(design, np.exp(t)[:, None], out=slopes[:, :width], casting="same_kind")
        slopes[:, width:] = flags * (linear**2 * curve)[:, None]
        working = y - linear * exprel(t) + times(slopes, current)
        step = fit_linear(slopes, working, weight, wider, Ridge(current, variances), rounds=3)
        before, variances = error(current), step.variances
        # Stronger penalties may rightly raise the error a little, but a blow-up is an overshoot.
        trials = (
            current + damping * (step.coefficients - current) for damping in 0.5 ** np.arange(6)
        )
        current = next((trial for trial in trials if error(trial) < 1.05 * before), current)
        if abs(error(current) - before) < 0.002 * before:
            break
    if not error(current) < first:
        return None
    ceiling = float(
        np.clip(np.max(current[width:][arms] * (times(design, current[:width]))), 0, 30)
    )
    return Ridge(current[:width], variances), Bend(current[width:], ceiling)
