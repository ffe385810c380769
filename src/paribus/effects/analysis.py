"""One method run on one study: the arms' means, their contrasts, and how fragile those are."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.data import Floats, Label
from paribus.effects.methods import METHODS, Method
from paribus.effects.methods.fit import Fit
from paribus.effects.overlap import Support, refuse_copies, require_overlap
from paribus.effects.scores import contrast
from paribus.effects.sensitivity import Sensitivity, e_values, standardised_e_values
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
        if question.scale != "difference" and np.nanmin(study.outcome.values) < 0:
            raise DataError(
                f"The outcome {question.outcome!r} has negative values, so a ratio means nothing. "
                "Use scale='difference'."
            )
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
        return {arm: self._finished(arm, mean) for arm, mean in self.fit.means.items()}

    def _finished(self, arm: int, mean: Estimate) -> Estimate:
        study = self.study
        mean, seen = mean.at_level(study.question.level), study.seen(arm)
        if not study.outcome.binary:
            return mean
        if np.ptp(study.outcome.values[seen]) == 0:
            # An arm with no events is not known exactly: it gets the variance that it would have
            # with two more events and two more non-events (Agresti and Caffo 2000).
            sampling, n = study.sampling, study.sampling.independent_among(seen)
            unit = np.cumsum(seen) if sampling.cluster is None else sampling.cluster
            pattern = seen * np.cos(unit * 2.399963 + arm) / np.sqrt(sampling.units)
            error = math.sqrt(2 * (n + 2) / (n + 4) ** 3)
            extra = pattern * (error / Estimate(0.0, pattern, sampling).std_error)
            mean = replace(mean, influence=mean.influence + extra)
        return mean.on_scale("logit")

    def contrast(self, pair: Pair, scale: str | None = None) -> Estimate:
        return contrast(
            self.means[pair[0]], self.means[pair[1]], scale or self.study.question.scale
        )

    def signed_weights(self, pair: Pair) -> Floats:
        """What each row's outcome counts for in the difference."""
        return self.fit.weights[pair[0]] - self.fit.weights[pair[1]]

    def sensitivity(self, pair: Pair) -> Sensitivity:
        study, difference = self.study, self.contrast(pair, "difference")
        weights = self.signed_weights(pair)
        if not self.method.constant_effect and self.fit.matched is None:
            # The bounds need the ideal weights, which are less noisy than those of matching.
            assignment = self.method.assignment(study)
            tilt = study.tilt(assignment)
            treated, control = (
                assignment.weights(tilt, a, study.seen(a), study.sampling) for a in pair
            )
            weights = treated - control
        if study.outcome.binary and min(self.means[arm].estimate for arm in pair) > 1e-12:
            ratio = self.contrast(pair, "risk_ratio")
            e = e_values(ratio.estimate, ratio.interval)
        else:
            e = standardised_e_values(difference, study.outcome.spread(study.sampling))
        return Sensitivity.of(difference, self.fit.residuals(study), weights, e)


def subgroup_effects(study: Study, name: str, by: str) -> dict[Label, dict[Pair, Estimate] | str]:
    """Each subgroup's contrasts, on the whole study's rows so that they can be compared.

    A subgroup whose own rows cannot support the target gets the reason instead.
    """
    column, sampling = study.dataset[by], study.sampling
    if column.n_distinct > MAX_SUBGROUPS:
        raise DataError(
            f"{by!r} has {column.n_distinct:,} different values, and by= takes at most "
            f"{MAX_SUBGROUPS}. Cut it into bands, or use CausalForest."
        )
    found: dict[Label, dict[Pair, Estimate] | str] = {}
    for code in [*range(column.n_distinct), *[-1] * bool(column.missing.any())]:
        rows, label = column.codes == code, column.labels[code] if code >= 0 else "(missing)"
        if sampling.units[rows].sum() < MIN_CELL:  # its label could point to a person
            found[RARE_LABELS] = f"Subgroups of fewer than {MIN_CELL} units are not shown."
            continue
        try:
            part = study.within(rows)
            part.check_sizes(minimum=MIN_CELL)
            analysis = Analysis.run(part, name)
            effects = {pair: analysis.contrast(pair) for pair in study.arms.pairs}
        except NotEstimable as error:
            found[label] = str(error)
            continue
        n, whole = part.sampling.n_independent, sampling.n_independent
        factor = math.sqrt(n / (n - 1) * (whole - 1) / whole) / sampling.mean(rows)
        for pair, effect in effects.items():
            influence = np.zeros(len(rows))
            influence[rows] = effect.influence * factor
            effects[pair] = replace(effect, influence=influence, sampling=sampling)
        found[label] = effects
    return found
