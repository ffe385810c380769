"""The nonlinear test: given the set, the outcome should not depend on the environment.

This is the residual test of Heinze-Deml, Peters and Meinshausen (2018). A learner errs differently
where the environments' predictors differ, which plain residuals would take for a difference in
mechanism. So the environment is regressed on the set too, and the two residuals are compared.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import Column, Floats, Ints
from paribus.invariance.problem import Problem
from paribus.invariance.verdicts import Verdicts, smallest_of
from paribus.learning import CrossFitter
from paribus.learning.task import Fitted
from paribus.stats.estimate import Estimate, joint_p_value
from paribus.stats.independence import independence_test
from paribus.stats.independence_basis import (
    MOST_LEVELS,
    Conditioner,
    centred_ranks,
    indicators,
    is_discrete,
)


@dataclass(frozen=True, eq=False)
class Residuals:
    """`problem` must have been unfolded, so that the units of a row can be held out apart."""

    problem: Problem
    learner: Any
    random_state: int
    n_jobs: int | None

    def fit(self, mask: int) -> Fitted:
        problem = self.problem
        features = problem.dataset.features(problem.named(mask))
        fitter = CrossFitter(
            features, problem.sampling, None, self.learner, self.random_state, self.n_jobs, 1
        )
        return fitter.fit(problem.y)

    def verdicts(self, masks: Ints) -> Verdicts:
        p_values, errors = np.array([self._judge(int(mask)) for mask in masks]).T
        return Verdicts(masks, p_values, errors, -p_values)

    @cached_property
    def _contrasts(self) -> list[Column]:
        """The environment column, in as many parts as it takes for each one to be compared."""
        codes = self.problem.codes
        parts = []
        for first in range(0, len(self.problem.labels) - 1, MOST_LEVELS):
            inside = (codes >= first) & (codes < first + MOST_LEVELS)
            values = np.where(inside, codes - first, MOST_LEVELS) * 1.0
            parts.append(Column("environment", values, tuple(range(MOST_LEVELS + 1))))
        return parts

    def _judge(self, mask: int) -> tuple[float, float]:
        problem, sampling = self.problem, self.problem.sampling
        predictors = [problem.dataset[name] for name in problem.named(mask)]
        prediction = self.fit(mask).held_out
        conditions = list(predictors)
        if not all(map(is_discrete, predictors)):
            conditions.append(Column("prediction", prediction))
        given = {f"given {j:03}": column for j, column in enumerate(conditions)}
        conditioner = Conditioner(conditions, sampling, "flexible")
        left = conditioner.residuals((problem.y - sampling.mean(problem.y))[:, None])[:, 0]
        left = left / np.sqrt(np.maximum(1 - conditioner.leverage, 1e-6))
        each = []
        for contrast in self._contrasts:
            columns = given | {"outcome": Column("outcome", problem.y), "environment": contrast}
            table = replace(problem.dataset, columns=columns)
            test = independence_test(table, "outcome", "environment", list(given))
            each += [test.p_value] * test.testable
            if scores := self._slope_scores(left, contrast, predictors, conditioner):
                each.append(joint_p_value(scores))
        p_value = smallest_of(np.array(each or [1.0]), len(each))
        return float(p_value), sampling.mean((problem.y - prediction) ** 2)

    def _slope_scores(
        self, left: Floats, contrast: Column, predictors: list[Column], conditioner: Conditioner
    ) -> list[Estimate]:
        """Slopes that differ in opposite directions leave the residuals' laws all alike."""
        sampling = self.problem.sampling
        if not predictors or sampling.mean(left**2) < 1e-10 * self.problem.design.scale[-1] ** 2:
            return []
        inside = indicators(contrast, sampling)
        surprises = conditioner.residuals(inside - sampling.mass @ inside)
        trends = [
            trend - sampling.mean(trend)
            for column in predictors
            for trend in (
                [centred_ranks(column.values, sampling.mass)]
                if column.levels is None
                else indicators(column, sampling).T
            )
        ]
        return [
            Estimate.mean(left * surprise * trend, sampling)
            for surprise in surprises.T
            if sampling.mean(surprise**2) > 1e-10
            for trend in trends
        ]
