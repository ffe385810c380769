"""An effect reweighted to a target population, by the score of Dahabreh et al. (2020).

The effect's dependence on what differs between the populations is learned in the study and averaged
over the target. The study's residuals, weighted by their odds of being in the target, correct it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.data import Dataset, Features, Floats, Sampling
from paribus.data.sources import Source
from paribus.effects.overlap import Support, refuse_copies
from paribus.effects.question import Question
from paribus.effects.roles import is_dose
from paribus.effects.routes.fragility import hidden_cause_check, sensitivity_of
from paribus.effects.routes.population import POPULATION, TwoSamples, codes_in, load_population
from paribus.effects.routes.result import RouteEffect, check_scale, compare, only_contrast
from paribus.effects.routes.weighting import (
    correction,
    inverse_weights,
    require_support,
    support,
    support_check,
)
from paribus.effects.scores import doubly_robust_mean
from paribus.effects.sensitivity import Sensitivity
from paribus.effects.study import Study
from paribus.effects.wording import adjustment_assumptions
from paribus.errors import DataError
from paribus.identification import Estimand
from paribus.results.phrases import names
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import Estimate


@dataclass(frozen=True, eq=False)
class _Target:
    """The target's `features`, and the `odds` weights that make the study's rows resemble them."""

    features: Features
    sampling: Sampling
    odds: Floats
    supports: list[Support]


def estimate_transported(
    question: Question,
    source: Source,
    covariates: tuple[str, ...],
    differs: tuple[str, ...],
    reason: str,
    estimand: Estimand | None = None,
) -> RouteEffect:
    """`differs` is the part of the `covariates` that is given the target's distribution."""
    question.honour("reweighting to a population", *POPULATION, "scale", "covariates", "learner")
    dataset = question.load(source, covariates)
    if is_dose(dataset[question.treatment]):
        raise DataError(
            f"Reweighting to a population compares arms, and {question.treatment!r} is a dose. Cut "
            "it into a few bands."
        )
    study = Study.of(question, dataset, covariates)
    check_scale(question, study.outcome)
    arms, outcome = study.arms, study.outcome
    outcome.require_ratio(arms, question.scale)
    if not question.randomised:
        refuse_copies(study)
    table = load_population(question, differs, study.dataset) if differs else None
    with serial_blas():
        target = _target(study, table, differs)
        both = TwoSamples(study.sampling, target.sampling)
        fits = {arm: _mean(study, target, both, arm) for arm in arms.compared}
    means = {arm: fit[0] for arm, fit in fits.items()}
    value = only_contrast(question, arms, means)
    checks, sensitivity = [support_check([*target.supports, *(f[2] for f in fits.values())])], None
    for a, b in arms.pairs:
        difference = (means[a] - means[b]).at_level(question.level)
        sensitivity = _sensitivity(study, both, difference, means[b], fits[a][1] - fits[b][1])
        name = "Hidden differences" + f", {arms.versus((a, b))}" * (value is None)
        chosen = "being in the study" + " or being treated" * (not question.randomised)
        between = f"{outcome.name} and {chosen}"
        checks.append(hidden_cause_check(name, sensitivity, between))
    return RouteEffect(
        question=question,
        dataset=study.dataset.noting(*(table.notes if table else ())),
        value=value,
        method="aipw",
        reason=reason,
        description=(
            "A doubly robust score, with the outcome modelled by "
            f"{study.predictions.model.description}. The interval allows for the sampling error "
            "of the population's table too."
        ),
        adjusted_for=covariates,
        assumptions=_assumptions(question, dataset, covariates, differs),
        population="the target population",
        outcome=outcome,
        arms=arms,
        arm_means=means,
        findings=tuple(checks),
        sensitivity=None if value is None else sensitivity,
        estimand=estimand,
        beside=_in_study(study),
    )


def _target(study: Study, table: Dataset | None, differs: tuple[str, ...]) -> _Target:
    own, sampling, n = study.dataset.features(differs), study.sampling, len(study.dataset)
    if table is None:
        return _Target(own, replace(sampling), np.ones(n), [])
    table = table.unfolded()
    columns = []
    for name in own.schema.names:
        if study.dataset[name].levels is None:
            columns.append(table[name].numbers("population's column"))
        else:
            codes = codes_in(study.dataset[name], table[name])
            columns.append(np.where(codes < 0, np.nan, codes))
    features = Features(np.array(columns).T, own.schema)
    inside, stacked = np.arange(n + len(table)) < n, _stacked(sampling, table.sampling)
    fitter = replace(
        study.fitter,
        features=Features(np.asfortranarray(np.vstack([own.matrix, features.matrix])), own.schema),
        sampling=stacked,
        strata=inside.astype(np.intp),
    )
    chance = fitter.fit(inside, probability=True).held_out
    odds = inverse_weights(inside, 1 - chance, chance, stacked)
    cover = support(
        "a place in the study", (~inside).astype(np.float64), chance, inside, odds, stacked
    )
    require_support(
        [cover],
        "the effect in the target population",
        f"Restrict the population to values of {names(differs)} that the study covers.",
    )
    return _Target(features, table.sampling, odds[:n] / sampling.mean(odds[:n]), [cover])


def _stacked(study: Sampling, target: Sampling) -> Sampling:
    """Both samples as one, for learning which a row is from. A huge target counts for no more
    than ten studies, so that the chance of being in the study is not lost in rounding."""
    most = 10 * study.n_units
    size, cluster = min(target.n_units, most), None
    units = target.units if target.n_units <= most else np.ones(target.n_rows)
    counts = np.concatenate([study.units, units])
    weights = np.concatenate([study.mass * study.n_units, target.mass * size]) / counts
    if study.cluster is not None or target.cluster is not None:
        first, second = (
            np.arange(s.n_rows) if s.cluster is None else s.cluster for s in (study, target)
        )
        cluster = np.concatenate([first, second + first.max() + 1])
    return Sampling(len(counts), counts, weights, cluster)


def _mean(
    study: Study, target: _Target, both: TwoSamples, arm: int
) -> tuple[Estimate, Floats, Support]:
    """The target's mean outcome under an arm, each study row's weight in it, and their cover."""
    sampling, seen, chance = study.sampling, study.seen(arm), study.assignment.chance(arm)
    weights = inverse_weights(seen, target.odds, chance, sampling)
    cover = support(study.arms.say(arm), target.odds, chance, seen, weights, sampling)
    require_support(
        [cover],
        "the effect in the target population",
        "Restrict the population to the kinds of unit that had each treatment in the study.",
    )
    model, inner = study.predictions.model, study.predictions.means[:, arm]
    inside = correction(study.outcome.values - inner, weights, model, sampling)
    if target.features.schema == study.features.schema:
        predicted = model.predict(target.features, sorted(study.arms.compared).index(arm))
    else:
        outer = study.fitter.using(study.dataset.features(target.features.schema.names)).fit(inner)
        predicted = outer.predict(target.features)
        inside += correction(inner - outer.held_out, target.odds, outer, sampling)
    return both.lift(Estimate.mean(predicted, target.sampling)) + both.lift(inside), weights, cover


def _sensitivity(
    study: Study, both: TwoSamples, difference: Estimate, base: Estimate, weights: Floats
) -> Sensitivity:
    y, sampling = study.outcome.values, study.sampling
    fitted = study.predictions.means[np.arange(len(y)), study.arms.codes]
    residuals = np.where(np.isin(study.arms.codes, study.arms.compared), y - fitted, np.nan)
    found = sensitivity_of(difference, base, study.outcome, residuals, weights, sampling)
    return replace(
        found,
        outcome_variance=both.lift(found.outcome_variance),
        weight_variance=both.lift(found.weight_variance),
    )


def _in_study(study: Study) -> dict[str, Estimate]:
    """The same contrast without reweighting, where the study can support it."""
    sampling, everyone, means = study.sampling, np.ones(len(study.dataset)), []
    for arm in study.arms.pairs[0]:
        seen, chance = study.seen(arm), study.assignment.chance(arm)
        weights = inverse_weights(seen, 1.0, chance, sampling)
        prediction, y = study.predictions.means[:, arm], study.outcome.values
        means.append(doubly_robust_mean(sampling, everyone, prediction, weights, y))
        undefined = study.question.scale != "difference" and np.ptp(y[seen]) == 0
        if undefined or not support("", everyone, chance, seen, weights, sampling).sound:
            return {}
    return {"In the study itself": compare(study.question, *means)}


def _assumptions(
    question: Question, dataset: Dataset, covariates: Sequence[str], differs: Sequence[str]
) -> tuple[str, ...]:
    alike = f"Among units with the same {names(differs)}, the" if differs else "The"
    said = [
        f"{alike} effect is the same in the target population as in the study. No data here can "
        "confirm this."
    ]
    if question.graph is None:
        said.append(f"{question.treatment} does not affect {' or '.join(differs)}.")
    return (*said, *adjustment_assumptions(question, dataset, covariates))
