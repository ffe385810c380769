"""What every method of adjustment returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from paribus.data import Floats, Ints, Mask
from paribus.effects.study import Study
from paribus.stats.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Fit:
    """`means` holds the target's mean outcome under each compared arm.

    `weights` holds what each row's outcome counts for in each mean, and `predictions` the
    method's model of the outcome under each arm. `matched` narrows the target to the rows that
    found a match, and `pairs` lists rows beside their matches.
    """

    means: Mapping[int, Estimate]
    weights: Mapping[int, Floats]
    predictions: Mapping[int, Floats]
    description: str
    assumptions: tuple[str, ...] = ()
    matched: Mask | None = None
    pairs: Callable[[], Ints] | None = None

    def residuals(self, study: Study) -> Floats:
        """Each row's outcome less its own arm's prediction; NaN where either is lacking."""
        values = np.full(len(study.dataset), np.nan)
        for arm, prediction in self.predictions.items():
            values = np.where(study.arms.codes == arm, study.outcome.values - prediction, values)
        return values
