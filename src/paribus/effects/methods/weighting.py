"""Weighting alone: by inverse propensities, or by entropy balancing."""

import numpy as np
from scipy.special import logsumexp

from paribus.data import Floats
from paribus.effects.linear import LeastSquares, inverse_gram, leverage_inflation, pseudo_inverse
from paribus.effects.methods.fit import Fit
from paribus.effects.scores import doubly_robust_mean, normalised
from paribus.effects.study import Study
from paribus.errors import NotEstimable
from paribus.stats.estimate import Estimate


def ipw(study: Study) -> Fit:
    """Normalised weights, with errors that allow for the propensity being estimated."""
    sampling, assignment, logit = study.sampling, study.linear_assignment, study.treatment_logit
    tilt = study.tilt(assignment)
    # The derivative of each row's log weight in the linear predictors of the treatment model.
    tilting = tilt.elasticity - assignment.propensity * tilt.elasticity.sum(axis=1, keepdims=True)
    slopes = tilting - logit.surprise
    means, weights = {}, {}
    for arm in study.arms.compared:
        weights[arm] = assignment.weights(tilt, arm, study.seen(arm), sampling)
        known = Estimate.mean(study.outcome.values, sampling, weights[arm])
        influence = known.influence + logit.influence(known.influence[:, None] * slopes)
        if arm in study.follow_up_logits:
            follow_up = study.follow_up_logits[arm]
            moved = follow_up.influence(-known.influence[:, None] * follow_up.surprise)
            influence += moved * (study.arms.codes == arm)
        weight = sampling.mass * weights[arm]
        inverse = inverse_gram(study.design, weight)
        inflation = leverage_inflation(study.design, inverse, weight, sampling)
        influence *= np.where(weight > 0, inflation, 1.0)
        means[arm] = Estimate(known.estimate, influence, sampling)
    return Fit(
        means,
        weights,
        {arm: model.prediction for arm, model in study.least_squares.items()},
        "Rows were weighted by their inverse propensity, from a logistic regression.",
        ("A logistic regression on the covariates as given describes who had which treatment.",),
    )


def _balancing(centred: Floats, base: Floats) -> Floats | None:
    """The tilt of `base` nearest to it under which `centred` has mean zero, if there is one."""
    exponent = np.log(base / base.sum())
    for _ in range(100):
        share = np.exp(exponent)
        gap = share @ centred
        if np.abs(gap).max(initial=0) < 1e-9:
            tilt: Floats = share / base
            return tilt
        spread = centred - gap
        change = -centred @ (pseudo_inverse((spread.T * share) @ spread) @ gap)
        for _ in range(30):
            if logsumexp(exponent + change) <= 1e-14:
                break
            change /= 2
        exponent += change - logsumexp(exponent + change)
    return None


def entropy(study: Study) -> Fit:
    """Hainmueller (2012). It is doubly robust (Zhao and Percival 2017), which gives its errors."""
    sampling, design, y = study.sampling, study.design, study.outcome.values
    members = normalised(study.tilt(study.linear_assignment).members, sampling)
    goal = (sampling.mass * members) @ design
    means, weights, predictions = {}, {}, {}
    for arm in study.arms.compared:
        seen = study.seen(arm)
        tilt = _balancing((design[seen] - goal)[:, 1:], sampling.mass[seen])
        if tilt is None:
            raise NotEstimable(
                f"No weights give the rows with {study.arms.say(arm)} the target's covariate "
                "means. Merge rare categories, or use the default method."
            )
        weights[arm] = np.zeros(len(y))
        weights[arm][seen] = tilt
        weight = sampling.mass * weights[arm]
        model = LeastSquares.fit(design, y, weight)
        predictions[arm] = model.prediction
        inflation = leverage_inflation(design, model.inverse, weight, sampling)
        means[arm] = doubly_robust_mean(
            sampling, members, model.prediction, weights[arm], y, inflation
        )
    return Fit(
        means,
        weights,
        predictions,
        "Each arm was weighted to the target's exact covariate means (entropy balancing).",
        ("The outcome, or else the log of the right weight, is linear in the covariates.",),
    )
