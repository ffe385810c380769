"""The methods of adjustment. Each turns a `Study` into a `Fit`."""

from collections.abc import Callable
from dataclasses import dataclass

from paribus.effects.methods.aipw import aipw
from paribus.effects.methods.fit import Fit
from paribus.effects.methods.matching import matching, stratification
from paribus.effects.methods.partially_linear import dml, ols
from paribus.effects.methods.regression import regression
from paribus.effects.methods.weighting import entropy, ipw
from paribus.effects.scores import Assignment
from paribus.effects.study import Study


@dataclass(frozen=True)
class Method:
    """`arguments` are those of `estimate_effect` that only some methods honour."""

    title: str
    fit: Callable[[Study], Fit]
    arguments: tuple[str, ...] = ("scale",)
    constant_effect: bool = False

    def assignment(self, study: Study) -> Assignment:
        """The propensities on which overlap is judged."""
        return study.assignment if "learner" in self.arguments else study.linear_assignment


METHODS = {
    "aipw": Method("AIPW", aipw, ("scale", "learner")),
    "dml": Method("Partially linear DML", dml, ("learner",), constant_effect=True),
    "regression": Method("Standardisation", regression),
    "ols": Method("Linear regression", ols, (), constant_effect=True),
    "stratification": Method("Stratification", stratification),
    "ipw": Method("Inverse-propensity weighting", ipw),
    "entropy": Method("Entropy balancing", entropy),
    "matching": Method("Matching", matching, ("scale", "distance", "caliper")),
}
