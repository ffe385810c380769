"""One method run on one study: the arms' means, their contrasts, and how fragile those are."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.data import Column, Floats, Label, Mask, Sampling
from paribus.data.sampling import totals
from paribus.effects.methods import METHODS, Method
from paribus.effects.methods.fit import Fit
from paribus.effects.overlap import Support, refuse_copies, require_overlap
from paribus.effects.question import Question
from paribus.effects.scores import contrast
from paribus.effects.sensitivity import Sensitivity, e_values, mean_squares, standardised_e_values
from paribus.effects.study import Study
from paribus.errors import DataError, NotEstimable
from paribus.learning.cells import MIN_CELL
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import Estimate

MAX_SUBGROUPS = 30
RARE_LABELS = "(rare values)"
Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Analysis:
    study: Study
    method: Method
    fit: Fit
    supports: list[Support]

    @classmethod
    def run(cls, study: Study, name: str) -> Analysis:
        """Check overlap, then fit. Where rows may go unmatched, the check is on those matched."""
        method, question = METHODS[name], study.question
        refuse_negative_ratio(question, np.nanmin(study.outcome.values))
        if question.scale == "odds_ratio" and not study.outcome.binary:
            raise DataError(
                f"An odds ratio needs a yes-or-no outcome, and {question.outcome!r} is not one. "
                "Name its event with positive=, or use scale='difference'."
            )
        if not question.randomised:
            refuse_copies(study)
        # AIPW uses BLAS only inside its learners, and finding BLAS would slow an exact answer.
        with nullcontext() if name == "aipw" else serial_blas():
            trims = question.caliper is not None or question.distance == "exact"
            fit = method.fit(study) if trims and "caliper" in method.arguments else None
            matched = None if fit is None else fit.matched
            supports = require_overlap(study, method.assignment(study), matched)
            return cls(study, method, fit or method.fit(study), supports)

    @cached_property
    def means(self) -> dict[int, Estimate]:
        """The target's mean outcome under each compared arm."""
        y, seen = self.study.outcome.values, self.study.seen
        return {
            arm: self._finished(arm, mean, seen(arm), np.ptp(y[seen(arm)]) == 0)
            for arm, mean in self.fit.means.items()
        }

    def _finished(self, arm: int, mean: Estimate, seen: Mask, constant: bool) -> Estimate:
        """`constant` says that the arm's outcome is the same in all the rows that are `seen`."""
        mean = mean.at_level(self.study.question.level)
        if not self.study.outcome.binary:
            return mean
        if constant:
            # An arm with no events is not known exactly: it gets the variance that it would have
            # with two more events and two more non-events (Agresti and Caffo 2000).
            sampling, n = mean.sampling, mean.sampling.independent_among(seen)
            unit = np.cumsum(seen) if sampling.cluster is None else sampling.cluster
            pattern = seen * np.cos(unit * 2.399963 + arm) / np.sqrt(sampling.units)
            error = math.sqrt(2 * (n + 2) / (n + 4) ** 3)
            extra = pattern * (error / Estimate(0.0, pattern, sampling).std_error)
            mean = replace(mean, influence=mean.influence + extra)
            if not self.method.constant_effect:
                # What a model leaves beside the arm's 0 or 1 would otherwise decide every ratio.
                mean = replace(mean, estimate=float(mean.estimate > 0.5))
        return mean.on_scale("logit")

    def contrast(self, pair: Pair, scale: str | None = None) -> Estimate:
        return contrast(
            self.means[pair[0]], self.means[pair[1]], scale or self.study.question.scale
        )

    def signed_weights(self, pair: Pair) -> Floats:
        """What each row's outcome counts for in the difference."""
        return self.fit.weights[pair[0]] - self.fit.weights[pair[1]]

    def spread(self) -> float:
        """The standard deviation of the recorded outcomes."""
        return self.study.outcome.spread(self.study.sampling)

    def variances(self, pair: Pair) -> tuple[Estimate, Estimate]:
        """The mean square of the outcome's residuals, and of the weights in the difference."""
        study, weights = self.study, self.signed_weights(pair)
        if not self.method.constant_effect and self.fit.matched is None:
            # The bounds need the ideal weights, which are less noisy than those of matching.
            assignment = self.method.assignment(study)
            tilt = study.tilt(assignment)
            treated, control = (
                assignment.weights(tilt, a, study.seen(a), study.sampling) for a in pair
            )
            weights = treated - control
        return mean_squares(self.fit.residuals(study), weights, study.sampling)

    def sensitivity(self, pair: Pair) -> Sensitivity:
        difference = self.contrast(pair, "difference")
        if self.study.outcome.binary and min(self.means[arm].estimate for arm in pair) > 1e-12:
            ratio = self.contrast(pair, "risk_ratio")
            e = e_values(ratio.estimate, ratio.interval)
        else:
            e = standardised_e_values(difference, self.spread())
        return Sensitivity(difference, *self.variances(pair), *e)

    def subgroups(self, name: str, by: str) -> dict[Label, dict[Pair, Estimate] | str]:
        """Each subgroup's contrasts, on the whole study's rows so that they can be compared.

        A subgroup whose own rows cannot support the target gets the reason instead.
        """
        study, column = self.study, self.study.dataset[by]
        check_subgroups(column)

        def effects(code: int) -> dict[Pair, Estimate]:
            rows = column.codes == code
            part = study.within(rows)
            part.check_sizes(minimum=MIN_CELL)
            analysis = Analysis.run(part, name)
            return {
                p: embedded(analysis.contrast(p), rows, study.sampling) for p in study.arms.pairs
            }

        k = column.n_distinct + 1
        return subgroups_of(column, totals(column.codes % k, study.sampling.units, k), effects)


def refuse_negative_ratio(question: Question, lowest: float) -> None:
    if question.scale != "difference" and lowest < 0:
        raise DataError(
            f"The outcome {question.outcome!r} has negative values, so a ratio means nothing. "
            "Use scale='difference'."
        )


def check_subgroups(column: Column) -> None:
    if column.n_distinct > MAX_SUBGROUPS:
        raise DataError(
            f"{column.name!r} has {column.n_distinct:,} different values, and by= takes at most "
            f"{MAX_SUBGROUPS}. Cut it into bands, or use CausalForest."
        )


def subgroups_of(
    column: Column, sizes: Floats, effects: Callable[[int], dict[Pair, Estimate]]
) -> dict[Label, dict[Pair, Estimate] | str]:
    """The `effects` of each code. `sizes` counts their units, and last those with none."""
    found: dict[Label, dict[Pair, Estimate] | str] = {}
    for code in [*range(column.n_distinct), *[-1] * bool(sizes[-1])]:
        label = column.labels[code] if code >= 0 else "(missing)"
        if sizes[code] < MIN_CELL:  # its label could point to a person
            found[RARE_LABELS] = f"Subgroups of fewer than {MIN_CELL} units are not shown."
            continue
        try:
            found[label] = effects(code)
        except NotEstimable as error:
            found[label] = str(error)
    return found


def embedded(effect: Estimate, rows: Mask, sampling: Sampling) -> Estimate:
    """An estimate from some `rows`, with influence values on them all."""
    n, whole = effect.sampling.n_independent, sampling.n_independent
    factor = math.sqrt(n / (n - 1) * (whole - 1) / whole) / sampling.mean(rows)
    influence = np.zeros(len(rows))
    influence[rows] = effect.influence * factor
    return replace(effect, influence=influence, sampling=sampling)
