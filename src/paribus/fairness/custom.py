"""A user's own metric, with errors from the bootstrap of units or whole clusters."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.data import Floats, Ints, Sampling
from paribus.data.sampling import generator
from paribus.errors import DataError
from paribus.fairness.intervals import Readings
from paribus.fairness.outcomes import Outcomes
from paribus.fairness.tally import PRIOR_UNITS, group_means

# The resamples stand in for rows, so that estimates made from them combine as any others do.
RESAMPLES = Sampling(200)
SCORE_ARGUMENTS = {"y_score", "y_prob", "y_proba", "score"}


@dataclass(frozen=True, eq=False)
class CustomMetric:
    """`function(label, prediction)`, with `sample_weight=` if it takes that."""

    name: str
    function: Callable[..., Any]
    outcomes: Outcomes
    random_state: int

    def _evaluator(self) -> Callable[[Ints, Floats], float]:
        outcomes, sampling = self.outcomes, self.outcomes.dataset.sampling
        arguments = inspect.signature(self.function).parameters
        wants_score = bool(SCORE_ARGUMENTS & arguments.keys()) or outcomes.decision is None
        label, output = outcomes.label, outcomes.score if wants_score else outcomes.decision
        if label is None or output is None:
            needed = "score=" if wants_score else "prediction="
            raise DataError(f"The metric {self.name!r} needs label= and {needed}.")
        weighted = "sample_weight" in arguments
        if sampling.weights is not None and not weighted:
            raise DataError(
                f"The metric {self.name!r} takes no sample_weight, so it would ignore weights=. "
                "Give it that argument."
            )
        weights = np.ones(len(label)) if sampling.weights is None else sampling.weights
        weights = weights * sampling.n_units / np.sum(weights * sampling.units)
        truth = label if outcomes.regression else label.astype(int)
        said = output if wants_score else output.astype(int)
        designed = weighted and not (sampling.weights is None and sampling.counts is None)

        def evaluate(rows: Ints, copies: Floats) -> float:
            if designed:
                rows = rows[copies[rows] > 0]
                weight = (copies * weights)[rows]
                return float(self.function(truth[rows], said[rows], sample_weight=weight))
            rows = np.repeat(rows, copies[rows].astype(np.intp))
            return float(self.function(truth[rows], said[rows]))

        return evaluate

    def read(self, codes: Ints, k: int) -> tuple[Readings, Floats]:
        """The metric in each group, and its deviation in each resample (a row) and group."""
        evaluate, sampling = self._evaluator(), self.outcomes.dataset.sampling
        groups = [np.flatnonzero(codes == code) for code in range(k)]
        rng, size = generator(self.random_state), sampling.n_independent

        def attempt(rows: Ints, copies: Floats) -> float:
            try:
                return evaluate(rows, copies) if copies[rows].any() else np.nan
            except (ValueError, ArithmeticError):  # such as a group with only one outcome
                return np.nan

        def copies() -> Floats:
            if sampling.cluster is None:
                return rng.multinomial(size, sampling.units / size).astype(np.float64)
            drawn = rng.multinomial(size, np.full(size, 1 / size))[sampling.cluster]
            return drawn * sampling.units

        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            try:
                evaluate(np.arange(len(codes)), sampling.units)
            except Exception as error:
                raise DataError(
                    f"The metric {self.name!r} failed ({error}). It must take the labels and "
                    "the predictions, and return one number."
                ) from error
            estimate = np.array([attempt(rows, sampling.units) for rows in groups])
            estimate[np.isinf(estimate)] = np.nan
            samples = (copies() for _ in range(RESAMPLES.n_rows))
            draws = np.array([[attempt(rows, each) for rows in groups] for each in samples])
            draws[np.isinf(draws)] = np.nan
            deviations = np.nan_to_num(draws - np.nanmean(draws, axis=0))
            variance = np.nanvar(draws, axis=0, ddof=1)
            correlation = np.nan_to_num(np.corrcoef(deviations.T).reshape(k, k))
            design = group_means(
                self.outcomes.tally, codes, k, np.zeros(len(codes)), None, "share"
            )[0]
            n, own = design.n, variance * (1 + 1 / design.freedom)
            typical = np.nansum(variance * n**2) / n.sum() / n
            spread = np.maximum(own, (n * own + PRIOR_UNITS * typical) / (n + PRIOR_UNITS))
        # Where the metric often fails or never moves, its resamples say nothing of its error.
        steady = (np.isnan(draws).mean(axis=0) <= 0.1) & (spread > 0) & (n > 1)
        freedom = np.where(steady, np.minimum(design.freedom, RESAMPLES.n_rows - 1), 0)
        link = None if sampling.cluster is None else correlation
        return Readings("signed", estimate, variance, spread, freedom, n, link), deviations
