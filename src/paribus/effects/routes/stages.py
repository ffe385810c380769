"""What instruments do to the treatment and to the outcome, and the ratio of the two."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from paribus.data import Floats, Ints, Sampling
from paribus.effects.linear import inverse_gram, leverage_inflation
from paribus.effects.overlap import Support
from paribus.effects.routes.weighting import correction, inverse_weights, require_support, support
from paribus.errors import NotEstimable, listing
from paribus.learning import CrossFitter
from paribus.stats.estimate import Estimate, covariance
from paribus.stats.kclass import k_class

# An instrument with less than this share of its variance left by the others adds nothing.
MIN_VARIATION = 0.01


@dataclass(frozen=True, eq=False)
class Stages:
    """`first` and `reduced` hold each of the `terms`' effect on the treatment and on the outcome.

    `strength` is the effective F statistic of Montiel Olea and Pflueger (2013). `shift` is the
    effect on the outcome of the instruments taken as one; each row's outcome counts for `weights`
    in it, and leaves `residuals`. `naive` is the slope that ignores the instruments.
    """

    terms: tuple[str, ...]
    first: list[Estimate]
    reduced: list[Estimate]
    effect: Estimate
    strength: float
    naive: Estimate
    shift: Estimate
    weights: Floats
    residuals: Floats
    description: str
    supports: tuple[Support, ...] = ()


def _strength(first: list[Estimate], gram: Floats) -> float:
    slopes = np.array([slope.estimate for slope in first])
    signal, noise = float(slopes @ gram @ slopes), float(np.sum(covariance(first) * gram))
    return signal / noise if noise > 1e-20 * signal else np.inf


def _require_movement(explained: float, treatment: Floats, sampling: Sampling) -> None:
    if explained <= 1e-20 * sampling.mean((treatment - sampling.mean(treatment)) ** 2):
        raise NotEstimable(
            "The treatment is the same on average at every value of the instrument, so the "
            "instrument says nothing of its effect. Use one that moves the treatment."
        )


def _slope(y: Floats, t: Floats, z: Floats, sampling: Sampling, kappa: float) -> Estimate:
    coefficients, influence = k_class(y, t[:, None], z, sampling.mass, kappa)
    return Estimate(float(coefficients[0]), influence[:, 0], sampling)


def by_arms(
    y: Floats, t: Floats, arms: Ints, labels: tuple[str, str], fitter: CrossFitter
) -> Stages:
    """For an instrument with two values: the ratio of two doubly robust effects of it.

    This is the compliers' effect (Imbens and Angrist 1994) with covariates (Frölich 2007; Tan
    2006), and Wald's ratio without them.
    """
    sampling, (propensity, _) = fitter.sampling, fitter.probabilities(arms)
    weights = [inverse_weights(arms == a, 1.0, propensity[:, a], sampling) for a in (0, 1)]
    everyone = np.ones(len(arms))
    supports = tuple(
        support(labels[a], everyone, propensity[:, a], arms == a, weights[a], sampling)
        for a in (0, 1)
    )
    require_support(
        supports,
        "the effect among all compliers",
        "Check that no covariate all but tells the instrument. If one does, method='2sls' leans "
        "on the units in whom the instrument does vary.",
    )

    def effect_on(target: Floats) -> tuple[Estimate, Floats, str]:
        # Where nobody can be treated without the instrument, that is known and not learned.
        varying = [a for a in (0, 1) if np.ptp(target[arms == a]) > 0]
        fitted = np.array([np.full(len(arms), target[arms == a][0]) for a in (0, 1)])
        means, description = [Estimate.mean(row, sampling) for row in fitted], "exact means"
        if varying:
            both = len(varying) == 2
            model = fitter.fit(target, rows=np.isin(arms, varying), arms=arms if both else None)
            description = model.description
            for a in varying:
                fitted[a] = model.at(a) if both else model.held_out
                means[a] = Estimate.mean(fitted[a], sampling) + correction(
                    target - fitted[a], weights[a], model, sampling
                )
        return means[1] - means[0], fitted, description

    (reduced, outcomes, learner), (first, treatments, _) = effect_on(y), effect_on(t)
    _require_movement(first.estimate**2, t, sampling)
    y_left, t_left = (
        values - np.sum(fitted * propensity.T, axis=0)
        for values, fitted in ((y, outcomes), (t, treatments))
    )
    description = "Wald's ratio: the instrument's effect on the outcome over that on the treatment."
    if fitter.features.schema.names:
        description = (
            "Double machine learning: the instrument's effect on the outcome over that on the "
            f"treatment, each by augmented inverse-probability weighting with {learner}."
        )
    return Stages(
        (f"{labels[1]} versus {labels[0]}",),
        [first],
        [reduced],
        reduced / first,
        _strength([first], np.ones((1, 1))),
        _slope(y_left, t_left, t_left[:, None], sampling, 0.0),
        reduced,
        weights[1] - weights[0],
        y - np.where(arms == 1, outcomes[1], outcomes[0]),
        description,
        supports,
    )


def _informative(z: Floats, left: Floats, mass: Floats, terms: list[str]) -> list[int]:
    """The instruments that vary beyond the covariates and the instruments before them."""
    gram, kept = (left.T * mass) @ left, []
    for j, variance in enumerate(mass @ (z - mass @ z) ** 2):
        if gram[j, j] > MIN_VARIATION * variance > 0:
            kept.append(j)
            gram = gram - np.outer(gram[j], gram[j]) / gram[j, j]
    if not kept:
        raise NotEstimable(
            f"The covariates predict over 99% of the variation in {listing(terms)}, which leaves "
            "no instrument. Check that none of them copies it."
        )
    return kept


def by_slopes(
    y: Floats,
    t: Floats,
    z: Floats,
    terms: list[str],
    sampling: Sampling,
    model: CrossFitter | Floats,
) -> Stages:
    """Two-stage least squares, after a cross-fitter or a design matrix has had its say.

    With a cross-fitter this is the partially linear model of Chernozhukov et al. (2018).
    """
    mass, columns = sampling.mass, np.column_stack([y, t, z])
    if isinstance(model, CrossFitter):
        fits = [model.fit(column) for column in columns.T]
        left = columns - np.array([fit.held_out for fit in fits]).T
        design, inflation = np.empty((len(y), 0)), fits[0].inflation
        description = (
            "Partially linear double machine learning: outcome, treatment and instruments were "
            f"each predicted by {fits[0].description}, and two-stage least squares was run on "
            "what was left."
        )
    else:
        left = columns - model @ (inverse_gram(model, mass) @ ((model.T * mass) @ columns))
        design, inflation, description = model, 1.0, "Two-stage least squares."
    kept = _informative(z, left[:, 2:], mass, terms)
    if sampling.n_independent < len(kept) + 5 or sampling.n_units < design.shape[1] + len(kept) + 5:
        raise NotEstimable(
            f"There are too few independent units or clusters ({sampling.n_independent:,}) for so "
            "many instruments and covariates. Use fewer, or bring more data."
        )
    y, t, z = left[:, 0], left[:, 1], left[:, 2:][:, kept]
    scale = np.sqrt(mass @ z**2)
    z = z / scale
    full = np.hstack([design, z])
    inflation = inflation * leverage_inflation(full, inverse_gram(full, mass), mass, sampling)
    rows = z @ inverse_gram(z, mass)

    def slopes(target: Floats) -> tuple[list[Estimate], Floats]:
        values = (mass * target) @ rows
        residual = target - z @ values
        return [
            Estimate(float(value / size), row * residual * inflation / size, sampling)
            for value, row, size in zip(values, rows.T, scale, strict=True)
        ], residual

    (reduced, residuals), (first, unmoved) = slopes(y), slopes(t)
    moved = t - unmoved
    _require_movement(sampling.mean(moved**2), columns[:, 1], sampling)
    index = moved / np.sqrt(sampling.mean(moved**2))
    effect = _slope(y, t, z, sampling, 1.0)
    return Stages(
        tuple(terms[j] for j in kept),
        first,
        reduced,
        replace(effect, influence=effect.influence * inflation),
        _strength(first, (z.T * mass) @ z * np.outer(scale, scale)),
        _slope(y, t, z, sampling, 0.0),
        Estimate(sampling.mean(index * y), index * residuals * inflation, sampling),
        index,
        residuals,
        description,
    )
