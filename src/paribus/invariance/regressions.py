"""Fitted regressions that predict for new rows: on a set of predictors, anchored, or a lasso."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from paribus.data import Features, Floats, Schema
from paribus.data.sampling import generator
from paribus.invariance.problem import Problem
from paribus.invariance.sandwich import pooled_fit
from paribus.runtime.threads import serial_blas
from paribus.stats.kclass import k_class


class Regression(Protocol):
    @property
    def schema(self) -> Schema: ...

    def predict(self, features: Features) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Linear:
    """Coefficients in the user's units. A missing value counts as its terms' `centre`."""

    schema: Schema
    terms: list[str]
    coefficients: Floats
    intercept: float
    centre: Floats
    logistic: bool = False

    @classmethod
    def of(cls, problem: Problem, slopes: Floats, level: float, logistic: bool = False) -> Linear:
        """From the slopes on the standardised terms, and the prediction at their centre."""
        design, schema = problem.design, problem.dataset.features(problem.predictors).schema
        coefficients, centre = slopes / design.scale[:-1], design.centre[:-1]
        intercept = float(level - coefficients @ centre)
        return cls(schema, design.terms, coefficients, intercept, centre, logistic)

    def predict(self, features: Features) -> Floats:
        columns = []
        for values, levels in zip(features.matrix.T, self.schema.levels, strict=True):
            terms = [values] if levels is None else [values == k for k in range(1, len(levels))]
            columns += [np.where(np.isnan(values), np.nan, term) for term in terms]
        line = np.full(len(features), self.intercept)
        for column, coefficient, centre in zip(
            columns, self.coefficients, self.centre, strict=True
        ):
            line += coefficient * np.where(np.isnan(column), centre, column)
        return special.expit(line) if self.logistic else line


@dataclass(frozen=True, eq=False)
class Learned:
    schema: Schema
    fitted: Any

    def predict(self, features: Features) -> Floats:
        return np.asarray(self.fitted.predict(features))


def on_set(problem: Problem, predictors: Iterable[str]) -> Linear:
    """Least squares or, for an outcome with two values, logistic regression."""
    problem = problem.using(predictors)
    with serial_blas():
        coefficients = pooled_fit(problem, 2 ** len(problem.predictors) - 1)[1]
    return Linear.of(problem, coefficients[:-1], coefficients[-1], problem.binary)


def learned_on_set(
    problem: Problem, predictors: Iterable[str], learner: Any, seed: int, n_jobs: int | None
) -> Learned:
    from paribus.learning import CrossFitter

    problem = problem.unfolded()
    features = problem.dataset.features(predictors)
    fitter = CrossFitter(features, problem.sampling, None, learner, seed, n_jobs)
    return Learned(features.schema, fitter.fit(problem.y))


def anchored(problem: Problem, anchors: Floats, gamma: float) -> Linear:
    """Least squares in which the part of the residual that anchors explain counts `gamma` times."""
    design, mass = problem.design, problem.sampling.mass
    with serial_blas():
        anchors = anchors - mass @ anchors
        anchors = anchors / np.maximum(np.sqrt(mass @ anchors**2), 1e-300)
        # Stopping just short of either limit settles whatever the limit itself would leave open.
        kappa = 1 - 1 / min(max(gamma, 1e-8), 1e8)
        slopes, _ = k_class(design.matrix[:, -1], design.matrix[:, :-1], anchors, mass, kappa)
    return Linear.of(problem, slopes * design.scale[-1], design.centre[-1])


def lasso(problem: Problem, random_state: int) -> Linear:
    """The lasso on standardised terms, with its penalty chosen by five-fold cross-validation."""
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit

    problem = problem.unfolded()
    design, sampling = problem.design, problem.sampling
    folds = PredefinedSplit(sampling.folds(5, generator(random_state)))
    with serial_blas():
        fit = LassoCV(cv=folds, max_iter=20_000, tol=1e-3)
        fit.fit(design.matrix[:, :-1], design.matrix[:, -1], sample_weight=sampling.mass)
    level = design.centre[-1] + design.scale[-1] * fit.intercept_
    return Linear.of(problem, fit.coef_ * design.scale[-1], level)
