"""Cross-fitted augmented inverse-probability weighting: the default."""

import numpy as np

from paribus.effects.methods.fit import Fit
from paribus.effects.scores import doubly_robust_mean
from paribus.effects.study import Study


def aipw(study: Study) -> Fit:
    sampling, assignment, model = study.sampling, study.assignment, study.predictions
    tilt = study.tilt(assignment)
    means, weights, predictions = {}, {}, {}
    for arm in study.arms.compared:
        weights[arm] = assignment.weights(tilt, arm, study.seen(arm), sampling)
        predictions[arm] = model.means[:, arm]
        inflation = model.inflation
        if not model.exact:
            # The weights are normalised, so a heavy row pulls its own residual toward zero.
            share = sampling.mass * weights[arm] / sampling.units
            if sampling.cluster is not None:
                share = np.bincount(sampling.cluster, share * sampling.units)[sampling.cluster]
            inflation = 1 / np.maximum(1 - share, 0.1)
        means[arm] = doubly_robust_mean(
            sampling, tilt.members, predictions[arm], weights[arm], study.outcome.values, inflation
        )
    if not study.covariates:
        description = "The arms' means were compared directly, with no model."
    elif model.exact and not study.question.randomised:
        description = "The arms were compared within each stratum and averaged, with no model."
    else:
        description = (
            "Augmented inverse-probability weighting, cross-fitted in five folds. The outcome was "
            f"modelled by {model.description}, and the treatment by {study.assignment_description}."
        )
    return Fit(means, weights, predictions, description)
