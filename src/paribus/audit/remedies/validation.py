"""How a remedy and ordinary training do on held-out patients, weighted to resemble deployment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from paribus.audit.evidence.lens import cross_validated
from paribus.audit.ranking import auc
from paribus.audit.remedies.methods import erm
from paribus.audit.remedies.plan import Plan
from paribus.data import Floats, Label, Mask
from paribus.data.sampling import generator
from paribus.errors import NotEstimable, NotIdentifiable
from paribus.runtime.progress import progress
from paribus.runtime.threads import parallel_map
from paribus.stats.estimate import Estimate

_FOLDS = 5
# With this many rows to judge by, one fold tells enough.
_PLENTY = 20_000
_FEWEST_OF_A_LABEL = 5
_STREAM = 3


@dataclass(frozen=True)
class GroupScores:
    """`excess` is the mean prediction less the share of positives, for each model."""

    attribute: str
    group: Label
    rows: int
    excess: Mapping[str, Estimate]
    auc: Mapping[str, Estimate]


@dataclass(frozen=True)
class Validation:
    """Each measure has the keys `"erm"` and, for any other remedy, `"remedy"` and `"change"`."""

    rows: int
    log_loss: Mapping[str, Estimate]
    auc: Mapping[str, Estimate]
    groups: tuple[GroupScores, ...]


def _standard(plan: Plan) -> tuple[Floats, Floats]:
    """The labels to judge by, and each row's weight in deployment: 0 if it has no such label."""
    study = plan.study
    if not plan.labels_are_wrong:
        return study.label, plan.to_deployment(corrected=False).at(study.label)
    if study.reference is None:
        raise NotIdentifiable(
            "The recorded labels are biased, so no figure can be trusted without reference labels."
        )
    noise, truth = plan.noise, np.nan_to_num(study.reference)
    # The cases to relabel may have been chosen by group and by label.
    done, size = noise.by_stratum(noise.mass * noise.checked), noise.by_stratum(noise.mass)
    stands_for = (size / np.where(done > 0, done, np.inf))[noise.cell, study.label.astype(np.intp)]
    return truth, noise.checked * stands_for * plan.to_deployment(corrected=True).at(truth)


def _held_out(plan: Plan, judged: Mask, n_jobs: int | None) -> dict[str, Floats]:
    """Each model's log odds for the rows of patients that it was not fitted to, or else NaN."""
    problem = plan.problem
    rng = generator(plan.random_state, _STREAM)
    fold = problem.sampling.folds(_FOLDS, rng, problem.label.astype(np.intp))
    fitters = {"erm": erm} if plan.steps == ("erm",) else {"erm": erm, "remedy": plan.fit}
    logits = {name: np.full(len(fold), np.nan) for name in fitters}
    folds = range(1 if judged.sum() >= _PLENTY else _FOLDS)

    def hold_out(number: int) -> None:
        rest, held = problem.take(fold != number), problem.take(fold == number)
        if np.ptp(rest.label) == 0:
            raise NotEstimable("One label is too rare to hold any patients out.")
        for name, fit in fitters.items():
            model = fit(rest)
            codes = [groups.codes for groups in held.groups] if model.terms else []
            logits[name][fold == number] = model.logits(held.features, codes)
        advance()

    # PyTorch's generator is shared, and each fold holds a copy of the features.
    alone = "adversarial" in plan.steps or len(fold) > _PLENTY
    with progress("Validating", len(folds)) as advance:
        parallel_map(hold_out, folds, 1 if alone else n_jobs)
    return logits


def validate(plan: Plan, level: float, n_jobs: int | None) -> Validation:
    """Cross-validate by patient. The intervals take the fitted models and the weights as given."""
    truth, factor = _standard(plan)
    logits = _held_out(plan, factor > 0, n_jobs)
    rows = (factor > 0) & ~np.isnan(logits["erm"])
    truth, logits = truth[rows], {name: values[rows] for name, values in logits.items()}
    weights = (factor * plan.study.sampling.mass)[rows]
    sampling = replace(plan.study.sampling.take(rows), weights=weights / weights.max())

    def has_both(among: Mask) -> bool:
        return bool(min(truth[among].sum(), (1 - truth[among]).sum()) >= _FEWEST_OF_A_LABEL)

    def means(values: dict[str, Floats], among: Mask | None = None) -> dict[str, Estimate]:
        return {k: Estimate.mean(v, sampling, among).at_level(level) for k, v in values.items()}

    def areas(among: Mask | None = None) -> dict[str, Estimate]:
        found = {k: auc(v, truth, sampling, among) for k, v in logits.items()}
        return {k: cross_validated(area).at_level(level) for k, area in found.items()}

    if not has_both(np.ones(len(truth), dtype=bool)):
        raise NotEstimable("Too few cases of one label can be held out to judge the model by.")
    errors = {name: expit(values) - truth for name, values in logits.items()}
    losses = {name: np.logaddexp(0, values) - truth * values for name, values in logits.items()}
    groups = []
    for attribute in plan.study.attributes.values():
        for code, label in enumerate(attribute.labels):
            if plan.shows(among := attribute.codes[rows] == code, sampling):
                scores = (means(errors, among), areas(among) if has_both(among) else {})
                groups.append(GroupScores(attribute.name, label, int(among.sum()), *scores))
    return Validation(len(truth), _with_change(means(losses)), _with_change(areas()), tuple(groups))


def _with_change(scores: dict[str, Estimate]) -> dict[str, Estimate]:
    return scores | {"change": scores["remedy"] - scores["erm"]} if "remedy" in scores else scores
