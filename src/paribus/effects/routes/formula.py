"""Any identified effect on discrete data, by putting frequencies into its formula."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from paribus.data import Dataset, Floats
from paribus.data.sources import Source
from paribus.effects.overlap import MIN_EFFECTIVE_SIZE
from paribus.effects.question import Question
from paribus.effects.roles import Arms, Outcome
from paribus.effects.routes.missing import completed, data_assumptions
from paribus.effects.routes.population import (
    POPULATION,
    TwoSamples,
    codes_in,
    load_population,
    population_words,
)
from paribus.effects.routes.result import RouteEffect, check_scale, only_contrast, raw_comparison
from paribus.errors import NotEstimable
from paribus.identification import (
    Estimand,
    InterventionalDistribution,
    JointTable,
    columns_of,
    on_table,
)
from paribus.identification.distribution import MOST_VALUES
from paribus.results import Check
from paribus.stats.estimate import Estimate


def estimate_formula(
    question: Question, source: Source, estimand: Estimand, reason: str
) -> RouteEffect:
    question.honour("an effect given by a general formula", "scale", *POPULATION)
    if estimand.strategy == "no effect":
        return _no_effect(question, source, estimand, reason)
    names = [name for name in columns_of(estimand) if name != question.outcome]
    loaded = question.load(source, names)
    dataset = loaded.complete(*names)
    dropped = len(dataset) < len(loaded)
    _require_discrete(dataset, names, estimand)
    if dataset[question.outcome].missing.any():
        dataset = dataset.unfolded()
    arms = Arms.read(dataset[question.treatment], question.treated, question.control)
    outcome = Outcome.read(dataset[question.outcome], question.positive)
    check_scale(question, outcome)
    target = _target(question, estimand, dataset)
    y = completed(question, dataset, outcome.values, names)
    means, sizes = _means(estimand, dataset, names, y, arms, target)
    if target is not None:
        dataset = dataset.noting(*target.notes)
    thinnest = min(sizes, key=sizes.__getitem__)
    if sizes[thinnest] < MIN_EFFECTIVE_SIZE:
        raise NotEstimable(
            f"The outcome under {arms.say(thinnest)} would rest on about {sizes[thinnest]:.1f} "
            "units. Group rare values, or bring more data."
        )
    finding = (
        "Every combination of values that the formula needs occurs. The thinnest mean "
        f"({arms.say(thinnest)}) is worth {sizes[thinnest]:,.0f} units."
    )
    said = [line for line in estimand.assumptions if "own treatment" not in line]
    return RouteEffect(
        question=question,
        dataset=dataset,
        value=only_contrast(question, arms, means),
        method="id",
        reason=reason,
        description="The data's frequencies were put into it, with errors by the delta method.",
        adjusted_for=tuple(sorted(estimand.adjustment)),
        assumptions=(*said, *data_assumptions(question, dataset, names, dropped)),
        population=population_words(question, estimand),
        outcome=outcome,
        arms=arms,
        arm_means=means,
        findings=(
            Check("Overlap", "supports" if sizes[thinnest] >= 30 else "cannot tell", finding),
        ),
        estimand=estimand,
        beside=raw_comparison(question, arms, outcome, dataset.sampling),
    )


def _require_discrete(dataset: Dataset, names: list[str], estimand: Estimand) -> None:
    for name in names:
        if dataset[name].levels is None and dataset[name].n_distinct > MOST_VALUES:
            raise NotEstimable(
                f"The effect is identified {estimand.how}, and that formula is evaluated on "
                f"discrete columns, but {name!r} has {dataset[name].n_distinct:,} different "
                "values. Cut it into a few bands; only the outcome may be continuous."
            )


def _target(question: Question, estimand: Estimand, dataset: Dataset) -> Dataset | None:
    outside = columns_of(estimand, external=True)
    if question.outcome in outside:
        raise NotEstimable(
            f"This formula takes {question.outcome!r} from the target population's own table. "
            "Evaluate it with identify(...).evaluate(data, external=...)."
        )
    return load_population(question, outside, dataset).complete(*outside) if outside else None


def _means(
    estimand: Estimand,
    dataset: Dataset,
    names: list[str],
    y: Floats,
    arms: Arms,
    target: Dataset | None,
) -> tuple[dict[int, Estimate], dict[int, float]]:
    """Each compared arm's mean outcome, and the number of units that it is worth.

    The formula is linear in the outcome's distribution. So an outcome of any kind is rescaled to
    [0, 1], and each row split in that proportion between the two values of a yes-or-no one.
    """
    sampling, (outcome,), (treatment,) = dataset.sampling, estimand.outcomes, estimand.treatments
    low, width = float(y.min()), float(np.ptp(y))
    split = np.array([1 - (y - low) / width, (y - low) / width])
    columns = {**(target.columns if target else {}), **dataset.columns}
    table = JointTable(
        {name: np.tile(dataset[name].codes, 2) for name in names}
        | {outcome: np.repeat([0, 1], len(y))},
        {name: dataset[name].n_distinct for name in names} | {outcome: 2},
        (split * sampling.mass).ravel(),
    )
    external, both = None, None
    if target is not None:
        both = TwoSamples(sampling, target.sampling)
        codes = {name: codes_in(columns[name], target[name]) for name in target.columns}
        external = JointTable(
            codes, {n: columns[n].n_distinct for n in codes}, target.sampling.mass
        )
    evaluation, means, sizes = on_table(estimand, table, external), {}, {}
    for arm in arms.compared:
        pick = np.zeros(evaluation.values.shape)
        cell = (dataset[treatment].labels.index(arms.labels[arm]), 1)
        pick[cell] = width
        if np.isnan(evaluation.values[cell]):
            raise InterventionalDistribution(estimand, dataset, columns, evaluation).unsupported()
        slopes = evaluation.gradient(pick).reshape(2, -1)
        mean = Estimate(
            low + width * float(evaluation.values[cell]), np.sum(split * slopes, axis=0), sampling
        )
        if both is not None:
            outside = Estimate(0.0, evaluation.gradient(pick, external=True), both.target)
            mean = both.lift(mean) + both.lift(outside)
        means[arm], sizes[arm] = mean, sampling.effective_size(np.abs(slopes[1] - slopes[0]))
    return means, sizes


def _no_effect(question: Question, source: Source, estimand: Estimand, reason: str) -> RouteEffect:
    dataset = question.load(source)
    none = Estimate(float(question.scale != "difference"), np.zeros(len(dataset)), dataset.sampling)
    return RouteEffect(
        question=question,
        dataset=dataset,
        value=replace(none, level=question.level, scale="log" if none.estimate else "linear"),
        method="id",
        reason=reason,
        description="Nothing was estimated.",
        adjusted_for=(),
        assumptions=estimand.assumptions[:1],
        population=population_words(question, estimand),
        outcome=Outcome.read(dataset[question.outcome], question.positive),
        findings=(Check("The graph", "cannot tell", "Test it against the data with check_graph."),),
        estimand=estimand,
    )
