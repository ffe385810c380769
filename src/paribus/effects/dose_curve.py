"""The dose-response curve of Kennedy, Ma, McHugh and Small (2017).

A doubly robust pseudo-outcome is regressed on a cubic spline in the dose, whose influence values
give the band (Semenova and Chernozhukov 2021).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from paribus.data import Floats, Mask, Sampling
from paribus.effects.dose_weights import DoseWeights, quantiles
from paribus.effects.linear import inverse_gram, leverage_inflation
from paribus.effects.scores import contrast, doubly_robust_mean, normalised, self_weight_inflation
from paribus.errors import NotEstimable
from paribus.learning import Fitted
from paribus.results import number
from paribus.stats.estimate import Estimate

N_NODES = 20
# The shares of the doses at each end that are not fitted to, and that are not drawn.
UNFITTED, UNDRAWN = 0.02, 0.05
_INNER_KNOTS = (0, 1, 2, 3, 5, 7, 10, 14, 19, 25, 32)


@dataclass(frozen=True, eq=False)
class Curve:
    """A spline from `low` to `high`, with the influence values of its coefficients.

    `apart` holds the mean outcome at a dose that is a state of its own, such as none at all.
    """

    spline: Any
    coefficients: Floats
    influence: Floats
    sampling: Sampling
    low: float
    high: float
    apart: dict[float, Estimate]
    level: float

    def at(self, dose: float) -> Estimate:
        if dose in self.apart:
            return self.apart[dose].at_level(self.level)
        if not self.low <= dose <= self.high:
            also = "".join(f" and the dose {spike:g}" for spike in self.apart)
            raise NotEstimable(
                f"These data support doses from {number(self.low)} to {number(self.high)}{also}, "
                f"and {dose:g} is outside them. Ask about a dose in that range."
            )
        terms = self.spline(dose)
        influence = np.einsum("ij,j->i", self.influence, terms)
        return Estimate(
            float(terms @ self.coefficients), influence, self.sampling, level=self.level
        )

    def contrast(self, treated: float, control: float, scale: str) -> Estimate:
        return contrast(self.at(treated), self.at(control), scale)


def fit_curve(dose: Floats, spiked: Mask, found: DoseWeights, model: Fitted, level: float) -> Curve:
    sampling, y, weights = model.task.sampling, model.task.target, found.weights
    usable, shares = (
        found.supported & ~spiked,
        np.array([UNFITTED, UNDRAWN, 1 - UNDRAWN, 1 - UNFITTED]),
    )
    ends = quantiles(dose, shares, sampling.mass * ~spiked)
    least, low, high, most = np.clip(ends, dose[usable].min(), dose[usable].max()).tolist()
    inside = usable & (dose >= least) & (dose <= most)
    if not low < high:
        raise NotEstimable(
            "Nearly every row has the same dose, so no curve can be drawn. Recode it as treated "
            "or not, and compare those arms."
        )
    weight, within = sampling.mass * inside, np.clip(dose, least, most)
    nodes = np.unique(np.r_[least, quantiles(dose, np.arange(1, N_NODES) / N_NODES, weight), most])
    # The model's own curve is interpolated between nodes, and the residuals are taken from that
    # same interpolant, so that the weighted residuals correct its error too.
    hats = make_interp_spline(nodes, np.eye(len(nodes)), k=1)(within)
    surface = np.array([model.at(node) for node in nodes]).T
    average = sampling.mass @ surface
    residual = np.where(inside & (weights > 0), y - np.sum(hats * surface, axis=1), 0.0)
    pseudo = weights * residual + hats @ average
    spline = _spline(within, pseudo, inside, sampling)
    basis = spline(within)
    inverse = inverse_gram(basis, weight)
    coefficients = inverse @ ((weight * pseudo) @ basis)
    inflation = leverage_inflation(basis, inverse, weight, sampling)
    influence = basis * (inside * (pseudo - basis @ coefficients) * inflation)[:, None]
    influence += (surface - average) @ ((hats.T * weight) @ basis)
    apart = {}
    if np.any(spiked & found.supported):
        spike, own = float(dose[spiked][0]), normalised(weights * spiked, sampling)
        inflation = self_weight_inflation(own, sampling)
        apart[spike] = doubly_robust_mean(
            sampling, np.ones(len(y)), model.at(spike), own, y, inflation
        )
    return Curve(spline, coefficients, influence @ inverse, sampling, low, high, apart, level)


def _spline(dose: Floats, pseudo: Floats, inside: Mask, sampling: Sampling) -> Any:
    """More knots than would minimise the error, so that bias is small beside the band.

    It starts from a number that grows with the sample, and goes one step past the last that fits
    clearly better than its predecessor.
    """
    weight, least, most = sampling.mass * inside, dose[inside].min(), dose[inside].max()
    n, n_doses = sampling.independent_among(inside), len(np.unique(dose[inside]))
    counts = [k for k in _INNER_KNOTS if k == 0 or k <= min(n / 25, n_doses - 4)]
    counts = [k for k in counts if k >= min(round(n**0.25) - 3, counts[-1])]
    splines, scores = [], []
    for count in counts:
        inner = np.unique(quantiles(dose, np.arange(1, count + 1) / (count + 1), weight))
        knots = np.r_[[least] * 4, inner[(inner > least) & (inner < most)], [most] * 4]
        splines.append(BSpline(knots, np.eye(len(knots) - 4), 3))
        basis = splines[-1](dose)
        inverse = inverse_gram(basis, weight)
        left = pseudo - basis @ (inverse @ ((weight * pseudo) @ basis))
        # Takeuchi's criterion, with half as much penalty again so that noise seldom adds knots.
        terms = sampling.contributions(basis * (inside * left)[:, None])
        scores.append(np.sum(weight * left**2) + 3 * np.sum((terms @ inverse) * terms))
    best = int(np.argmin(scores))
    return splines[min(best + (best > 0), len(splines) - 1)]
