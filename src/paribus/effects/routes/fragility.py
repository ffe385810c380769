"""Sensitivity to a hidden cause, for routes that fear one elsewhere than behind the treatment."""

import numpy as np

from paribus.data import Floats, Sampling
from paribus.effects.roles import Outcome
from paribus.effects.sensitivity import Sensitivity, e_values, standardised_e_values
from paribus.results import Check, number, percent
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


def hidden_cause_check(name: str, sensitivity: Sensitivity, between: str, what: str) -> Check:
    """`between` names the two things that the cause would move, and `what` the estimate."""
    finding = (
        f"An unmeasured cause that explained {percent(sensitivity.robustness_value)} of the "
        f"remaining variation in both {between} could bring {what} to zero"
    )
    if sensitivity.robustness_value_interval > 0:
        finding += f", and {percent(sensitivity.robustness_value_interval)} its interval."
    else:
        finding += "; its interval is there already."
    return Check(name, "cannot tell", f"{finding} The E-value is {number(sensitivity.e_value, 3)}.")
