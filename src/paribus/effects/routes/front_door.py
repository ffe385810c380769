"""The effect through a front door (Pearl 1995), by the score of Fulcher et al. (2020).

Among those who had one arm, the outcome under another is the nested mean with only the mediators
changed: the arm that they had stands in for the hidden causes.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from paribus.data import Dataset
from paribus.data.sources import Source
from paribus.effects.question import Question
from paribus.effects.roles import Outcome, is_dose
from paribus.effects.routes import products
from paribus.effects.routes.fragility import hidden_cause_check, sensitivity_of
from paribus.effects.routes.missing import data_assumptions
from paribus.effects.routes.nested import NestedMeans, load_mediators
from paribus.effects.routes.result import RouteEffect, check_scale, only_contrast, raw_comparison
from paribus.effects.routes.weighting import support_check
from paribus.effects.study import Study
from paribus.effects.targets import anchor, describe
from paribus.errors import DataError
from paribus.identification import Estimand
from paribus.results.phrases import GRAPH_IS_RIGHT, names
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import Estimate


def estimate_front_door(
    question: Question, source: Source, estimand: Estimand, reason: str
) -> RouteEffect:
    question.honour("the front door", "target", "scale", "learner")
    if question.target == "overlap":
        raise DataError("The front door gives target='ate', 'att' or 'atc'. Choose one of them.")
    mediators, covariates = tuple(sorted(estimand.mediators)), tuple(sorted(estimand.adjustment))
    dataset, dropped = load_mediators(question, source, mediators, covariates)
    treatment, outcome, door = question.treatment, question.outcome, names(mediators)
    apart = f"Apart from {names(covariates)}, nothing" if covariates else "Nothing"
    assumptions = (
        GRAPH_IS_RIGHT,
        f"All of {treatment}'s effect on {outcome} runs through {door}, measured without error.",
        f"{apart} affects {door} together with {treatment} or with {outcome}.",
        *data_assumptions(question, dataset, [treatment, *mediators, *covariates], dropped),
    )
    linear = question.method == "dml" or is_dose(dataset[treatment])
    with serial_blas():
        return (_by_products if linear else _by_nested_means)(
            question,
            dataset,
            mediators,
            covariates,
            assumptions,
            partial(
                RouteEffect,
                question=question,
                dataset=dataset,
                method="front_door",
                reason=reason,
                adjusted_for=covariates,
                estimand=estimand,
            ),
        )


def _by_nested_means(
    question: Question,
    dataset: Dataset,
    mediators: tuple[str, ...],
    covariates: tuple[str, ...],
    assumptions: tuple[str, ...],
    result: partial[RouteEffect],
) -> RouteEffect:
    study = Study.of(question, dataset, covariates)
    check_scale(question, study.outcome)
    arms, nested, sampling = study.arms, NestedMeans.of(study, mediators), study.sampling
    only = anchor(question.target, arms)
    shares: dict[int, Estimate | float] = (
        {only: 1.0}
        if only is not None
        else {had: Estimate.mean(arms.codes == had, sampling) for had in range(len(arms.labels))}
    )
    means, weights = {}, {}
    for arm in arms.compared:
        parts = [nested.mean(had, arm, had) * share for had, share in shares.items()]
        means[arm] = sum(parts[1:], parts[0])
        each = [nested.weights(had, arm, had)[0] * float(share) for had, share in shares.items()]
        weights[arm] = np.sum(each, axis=0)
    supports = [
        s for arm in arms.compared for had in shares for s in nested.supports(had, arm, had)
    ]
    value, checks, sensitivity = (
        only_contrast(question, arms, means),
        [support_check(supports)],
        None,
    )
    for a, b in arms.pairs:
        difference = (means[a] - means[b]).at_level(question.level)
        sensitivity = sensitivity_of(
            difference, means[b], study.outcome, nested.residuals, weights[a] - weights[b]
        )
        name = "Hidden confounding" + f", {arms.versus((a, b))}" * (value is None)
        between = f"{names(mediators)} and {question.outcome}"
        checks.append(hidden_cause_check(name, sensitivity, between))
    return result(
        value=value,
        description=f"The front-door formula. {nested.description}",
        assumptions=assumptions,
        population=describe(question.target, arms),
        outcome=study.outcome,
        arms=arms,
        arm_means=means,
        findings=tuple(checks),
        sensitivity=None if value is None else sensitivity,
        beside=raw_comparison(question, arms, study.outcome, sampling),
    )


def _by_products(
    question: Question,
    dataset: Dataset,
    mediators: tuple[str, ...],
    covariates: tuple[str, ...],
    assumptions: tuple[str, ...],
    result: partial[RouteEffect],
) -> RouteEffect:
    outcome, sampling = Outcome.read(dataset[question.outcome], question.positive), dataset.sampling
    treatment, arms = products.read_treatment(question, dataset)
    paths = products.fit_paths(
        question, dataset, treatment, outcome, mediators, covariates, front_door=True
    )
    sensitivity, between = paths.sensitivities["indirect"], f"{names(mediators)} and {outcome.name}"
    means = {}
    if arms is not None:
        base = paths.outcome - paths.indirect * Estimate.mean(treatment, sampling)
        means = dict(zip(arms.pairs[0], (base + paths.indirect, base), strict=True))
    return result(
        value=paths.indirect,
        description=products.DESCRIPTION,
        assumptions=(*assumptions, paths.assumption),
        population="the whole study population",
        outcome=outcome,
        arms=arms,
        arm_means=means,
        findings=(
            paths.check,
            hidden_cause_check("Hidden confounding", sensitivity, between),
        ),
        sensitivity=sensitivity,
        beside=raw_comparison(question, arms, outcome, sampling) if arms else {},
    )
