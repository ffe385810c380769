"""Cross-fitted augmented inverse-probability weighting: the default."""

from paribus.effects.methods.fit import Fit
from paribus.effects.scores import doubly_robust_mean, self_weight_inflation
from paribus.effects.study import Study


def aipw(study: Study) -> Fit:
    sampling, assignment, predicted = study.sampling, study.assignment, study.predictions
    tilt, exact = study.tilt(assignment), predicted.model.exact
    means, weights, predictions = {}, {}, {}
    for arm in study.arms.compared:
        weights[arm] = assignment.weights(tilt, arm, study.seen(arm), sampling)
        predictions[arm] = predicted.means[:, arm]
        inflation = predicted.inflation if exact else self_weight_inflation(weights[arm], sampling)
        means[arm] = doubly_robust_mean(
            sampling, tilt.members, predictions[arm], weights[arm], study.outcome.values, inflation
        )
    if not study.covariates:
        description = "The arms' means were compared directly, with no model."
    elif exact:
        description = "The arms were compared within each stratum and averaged, with no model."
    else:
        outcome, treatment = predicted.model.description, study.assignment_model
        description = (
            "Augmented inverse-probability weighting, cross-fitted in five folds. The outcome was "
            f"modelled by {outcome}"
        )
        if treatment is None or treatment.description != outcome:
            description += f", and the treatment by {treatment.description}." if treatment else "."
        else:
            description += ", as was the treatment."
    return Fit(means, weights, predictions, description)
