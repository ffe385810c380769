"""Standardisation: a regression in each arm, averaged over the target."""

import numpy as np

from paribus.effects.linear import Logit, check_room, leverage_inflation
from paribus.effects.methods.fit import Fit
from paribus.effects.scores import doubly_robust_mean, normalised
from paribus.effects.study import Study


def regression(study: Study) -> Fit:
    sampling, design, y = study.sampling, study.design, study.outcome.values
    members = normalised(study.tilt(study.linear_assignment).members, sampling)
    means, weights, predictions = {}, {}, {}
    for arm in study.arms.compared:
        seen = study.seen(arm)
        check_room(design, int(sampling.units[seen].sum()), study.arms.say(arm))
        weight, slope = sampling.mass * seen, np.ones(len(y))
        if study.outcome.binary:
            logit = Logit.fit(design, (y == 1).astype(np.intp), weight)
            predictions[arm], inverse = logit.probabilities[:, 1], logit.inverse
            slope = predictions[arm] * (1 - predictions[arm])
        else:
            model = study.least_squares[arm]
            predictions[arm], inverse = model.prediction, model.inverse
        # The weights that the regression implies. Its residuals sum to zero under them, so they
        # leave the estimate alone and supply the influence of the coefficients.
        weights[arm] = seen * (design @ (inverse @ ((sampling.mass * members * slope) @ design)))
        inflation = leverage_inflation(design, inverse, weight * slope, sampling)
        means[arm] = doubly_robust_mean(
            sampling, members, predictions[arm], weights[arm], y, inflation
        )
    kind = "logistic" if study.outcome.binary else "linear"
    return Fit(
        means,
        weights,
        predictions,
        f"A {kind} regression was fitted in each arm and averaged over the target.",
        (f"In each arm, a {kind} regression on the covariates as given describes the outcome.",),
    )
