"""Sensitivity to a hidden cause, for routes that fear one elsewhere than behind the treatment."""

import numpy as np

from paribus.data import Floats, Sampling
from paribus.effects.roles import Outcome
from paribus.effects.sensitivity import Sensitivity, e_values, standardised_e_values
from paribus.results import Check
from paribus.stats.estimate import Estimate


def sensitivity_of(
    difference: Estimate,
    base: Estimate,
    outcome: Outcome,
    residuals: Floats,
    weights: Floats,
    sampling: Sampling | None = None,
) -> Sensitivity:
    """For a `difference` from the mean `base`, in which each outcome counts for its `weights`.

    `sampling` is that of the rows, where the difference draws on another sample too.
    """
    sampling = sampling or difference.sampling
    if outcome.binary and min(base.estimate, base.estimate + difference.estimate) > 1e-12:
        ratio = (difference / base + 1.0).on_scale("log")
        e = e_values(ratio.estimate, ratio.interval)
    else:
        e = standardised_e_values(difference, outcome.spread(sampling))
    unexplained = Estimate.mean(residuals**2, sampling, ~np.isnan(residuals))
    return Sensitivity(difference, unexplained, Estimate.mean(weights**2, sampling), *e)


def hidden_cause_check(
    name: str, sensitivity: Sensitivity, between: str, what: str = "the estimate"
) -> Check:
    return Check(name, "cannot tell", sensitivity.finding(between, what))
