"""One effect for everyone: the outcome's residual regressed on the treatment's (Robinson 1988)."""

from dataclasses import dataclass

import numpy as np

from paribus.data import Floats, Mask, Sampling
from paribus.effects.linear import LeastSquares, check_room, inverse_gram, leverage_inflation
from paribus.effects.methods.fit import Fit
from paribus.effects.study import Study
from paribus.errors import NotEstimable
from paribus.learning import CrossFitter
from paribus.stats.estimate import Estimate

CONSTANT_EFFECT = (
    "The effect is the same for everyone. If it is not, this is an average that leans on the "
    "units whose treatment the covariates predict least."
)


@dataclass(frozen=True, eq=False)
class Slopes:
    """A slope for each column of the treatment, and what each row's outcome counts for in it.

    `baseline` predicts each row's outcome with every column at zero.
    """

    slopes: list[Estimate]
    weights: Floats
    baseline: Floats
    description: str


def partial_out(
    doses: Floats, y: Floats, rows: Mask, sampling: Sampling, model: CrossFitter | Floats
) -> Slopes:
    """Regress on `doses` in `rows`, after a cross-fitter or a design matrix has had its say."""
    weight, columns = sampling.mass * rows, [y, *doses.T]
    inflation: Floats | float
    if isinstance(model, CrossFitter):
        fits = [model.fit(column, rows=rows) for column in columns]
        expected, inflation = np.array([fit.held_out for fit in fits]).T, fits[0].inflation
        description = (
            "Partially linear double machine learning: outcome and treatment were each predicted "
            f"by {fits[0].description}, and one residual was regressed on the other."
        )
    else:
        full = np.hstack([model, doses])
        check_room(full, int(sampling.units[rows].sum()), "the sample")
        expected = np.array([LeastSquares.fit(model, c, weight).prediction for c in columns]).T
        scaled = full / np.sqrt(np.mean(full**2, axis=0))
        inflation = leverage_inflation(scaled, inverse_gram(scaled, weight), weight, sampling)
        description = "One linear regression on the treatment and the covariates."
    left = np.where(rows[:, None], np.array(columns).T - expected, 0.0)
    outcome, treatment = left[:, 0], left[:, 1:]
    spread = weight @ (doses - weight @ doses / weight.sum()) ** 2
    if np.any(weight @ treatment**2 < 0.01 * spread):
        raise NotEstimable(
            "The covariates predict over 99% of the treatment's variation, so its effect cannot "
            "be told from theirs. Check that none of them copies the treatment or follows from it."
        )
    weights = treatment @ inverse_gram(treatment, weight)
    slopes = (weight * outcome) @ weights
    influence = weights.T * ((outcome - treatment @ slopes) * inflation)
    return Slopes(
        [Estimate(float(s), values, sampling) for s, values in zip(slopes, influence, strict=True)],
        weights,
        expected[:, 0] - expected[:, 1:] @ slopes,
        description,
    )


def _constant_effect(study: Study, model: CrossFitter | Floats, members: Floats) -> Fit:
    *others, reference = study.arms.compared
    sampling, y = study.sampling, study.outcome.values
    flags = (study.arms.codes[:, None] == np.array(others)).astype(np.float64)
    rows = study.observed & np.isin(study.arms.codes, study.arms.compared)
    found = partial_out(flags, y, rows, sampling, model)
    untreated = y - flags @ np.array([slope.estimate for slope in found.slopes])
    base = Estimate.mean(np.where(rows, untreated, found.baseline), sampling, members)
    for flag, slope in zip(flags.T, found.slopes, strict=True):
        base -= (slope - slope.estimate) * Estimate.mean(flag, sampling, members).estimate
    means, weights = {reference: base}, {reference: np.zeros(len(y))}
    predictions = {reference: found.baseline}
    for arm, slope, weight in zip(others, found.slopes, found.weights.T, strict=True):
        means[arm], weights[arm] = base + slope, weight
        predictions[arm] = found.baseline + slope.estimate
    linear = () if isinstance(model, CrossFitter) else ("The outcome is linear in the covariates.",)
    constant = () if study.question.target == "overlap" and not others[1:] else (CONSTANT_EFFECT,)
    return Fit(means, weights, predictions, found.description, (*constant, *linear))


def dml(study: Study) -> Fit:
    return _constant_effect(study, study.fitter, study.tilt(study.assignment).members)


def ols(study: Study) -> Fit:
    return _constant_effect(study, study.design, study.tilt(study.linear_assignment).members)
