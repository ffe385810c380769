"""The effect among those whose treatment an instrument changes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from paribus.data import Column, Dataset, Floats
from paribus.data.sources import Source
from paribus.effects.linear import design_matrix
from paribus.effects.question import Question
from paribus.effects.roles import Arms, Outcome
from paribus.effects.routes.instrument_result import FALLBACK, InstrumentEffect
from paribus.effects.routes.missing import completed, cross_fitter, data_assumptions
from paribus.effects.routes.stages import Stages, by_arms, by_slopes
from paribus.errors import DataError, NotEstimable, NotIdentifiable, listing
from paribus.graphs import Graph
from paribus.results.phrases import GRAPH_IS_RIGHT, names
from paribus.runtime.threads import serial_blas

METHODS = ("auto", "wald", "2sls", "dml")
MAX_TERMS = 100


def estimate_by_instrument(
    question: Question, source: Source, instruments: tuple[str, ...], fallback: bool = False
) -> InstrumentEffect:
    """`fallback` says that the user asked for an effect which the graph does not identify."""
    instruments = tuple(sorted(instruments))
    covariates, why = _covariates(question, instruments)
    method = _method(question, instruments, covariates)
    loaded = question.load(source, [*instruments, *covariates])
    # Two-stage least squares, asked for by name, is expected to match other programs.
    dataset = loaded.complete(*instruments, *[question.outcome] * (question.method == "2sls"))
    dropped, dataset = len(dataset) < len(loaded), dataset.unfolded()
    dataset.refuse_codes(question.treatment)
    outcome = Outcome.read(dataset[question.outcome], question.positive)
    treatment, arms = _treatment(question, dataset[question.treatment])
    given = [question.treatment, *instruments, *covariates]
    with serial_blas():
        y = completed(question, dataset, outcome.values, given)
        stages = _fit(question, dataset, y, treatment, instruments, covariates, method)
    if method == "wald" and len(stages.terms) > 1:  # an instrument of several labels
        method = "2sls"
    if question.method == "auto" and covariates:
        why += " The default method assumes no shape for the covariates' effects."
    assumptions = _assumptions(question, instruments, covariates, arms, method)
    effect = InstrumentEffect(
        question=question,
        dataset=dataset,
        value=stages.effect.at_level(question.level),
        method=method,
        reason=f"{FALLBACK} {why}" if fallback else why,
        description=stages.description,
        adjusted_for=covariates,
        assumptions=(*assumptions, *data_assumptions(question, dataset, given, dropped)),
        instruments=instruments,
        stages=stages,
        arms=arms,
        outcome=outcome,
        fallback=fallback,
    )
    if arms is not None and outcome.binary and abs(effect.estimate) > 1:
        _require_possible(effect)
    return effect


def _require_possible(effect: InstrumentEffect) -> None:
    """A probability cannot change by more than one, so a ratio clearly beyond that is no effect."""
    if effect.tests.p_values(np.linspace(-1, 1, 21), conditional=True).max() < 0.001:
        question = effect.question
        raise NotEstimable(
            f"The data contradict {listing(effect.instruments)} as an instrument: it moves "
            f"{question.outcome!r} by more than it moves {question.treatment!r}, so it must reach "
            "the outcome some other way too. Adjust for what confounds it, or use another."
        )


def _method(question: Question, instruments: tuple[str, ...], covariates: tuple[str, ...]) -> str:
    method, plain = question.method, len(instruments) == 1 and not covariates
    if method not in METHODS:
        raise DataError(
            f"The method {method!r} does not use an instrument. Choose from "
            f"{listing(METHODS, last='or')}, or leave instrument= out."
        )
    if method == "wald" and not plain:
        raise DataError(
            "Wald's ratio takes one instrument and no covariates. Use method='dml' or '2sls'."
        )
    if method == "auto":
        method = "dml" if covariates else "wald" if plain else "2sls"
    learns = ["learner"] * (method == "dml")
    question.honour(f"an instrument, with the method {method!r}", "instrument", *learns)
    return method


def _covariates(question: Question, instruments: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    for name in instruments:
        if name in (question.treatment, question.outcome, *(question.adjust or ())):
            raise DataError(
                f"The instrument {name!r} is also the treatment, the outcome or a covariate. "
                "Give each column one role."
            )
    graph, said = question.graph, names(instruments)
    if graph is None:
        covariates = tuple(sorted(question.adjust or ()))
        return covariates, f"It was instrumented by {said}{_given(covariates)}, as asked."
    graph.known(instruments)
    covariates = _valid_given(question, graph, instruments)
    kind = "is an instrument" if len(instruments) == 1 else "are instruments"
    return covariates, f"In the graph, {said} {kind}{_given(covariates)}."


def _given(covariates: tuple[str, ...]) -> str:
    return f" given {names(covariates)}" if covariates else ""


def _valid_given(question: Question, graph: Graph, instruments: tuple[str, ...]) -> tuple[str, ...]:
    treatment, outcome = question.treatment, question.outcome
    found = list(graph.instruments(treatment, outcome, among=instruments))
    given = tuple(sorted({n for each in found for n in each.given}.difference(instruments)))
    if question.adjust is not None:
        given = tuple(sorted(question.adjust))
    if graph.is_instrument(instruments, treatment, outcome, given):
        return given
    cut = graph.without_arrows(out_of=treatment)
    if affected := graph.descendants(treatment).intersection([*instruments, *given]):
        obstacle = f"{treatment!r} affects {listing(sorted(affected))}"
    elif path := next(cut.paths(instruments, outcome, given, only_open=True), None):
        obstacle = f"the path {path} reaches {outcome!r} other than through {treatment!r}"
    elif graph.selected & graph.descendants(treatment):
        obstacle = f"{treatment!r} affects who is selected into the data"
    else:
        obstacle = f"nothing links it to {treatment!r}"
    valid = next(graph.instruments(treatment, outcome), None)
    way_out = f"The graph does allow {valid}." if valid else "The graph allows no instrument."
    raise NotIdentifiable(
        f"In the graph, {listing(instruments)} cannot serve as an instrument{_given(given)}: "
        f"{obstacle}. {way_out}"
    )


def _treatment(question: Question, column: Column) -> tuple[Floats, Arms | None]:
    """The treatment as numbers, with its arms if it has two."""
    if column.n_distinct <= 2:
        arms = Arms.read(column, question.treated, question.control)
        return (arms.codes == arms.pairs[0][0]).astype(np.float64), arms
    if column.levels is not None or question.treated is not None or question.control is not None:
        raise DataError(
            f"The treatment {column.name!r} has {column.n_distinct:,} values. An instrument gives "
            "the effect of a two-valued treatment, or the effect of each unit of a numeric one, "
            "and cannot single out two arms among several. Recode it as one or the other, and "
            "leave treated= and control= out for a number."
        )
    return column.values, None


def _fit(
    question: Question,
    dataset: Dataset,
    y: Floats,
    treatment: Floats,
    instruments: tuple[str, ...],
    covariates: tuple[str, ...],
    method: str,
) -> Stages:
    for name in instruments:
        if dataset[name].n_distinct < 2:
            raise DataError(
                f"The instrument {name!r} is the same in every row, so it moves nothing. Check it."
            )
    column, sampling = dataset[instruments[0]], dataset.sampling
    two_valued = len(instruments) == 1 and column.n_distinct == 2
    # A treatment of many values has no one group of compliers to average over, so with covariates
    # nothing is gained by inverse weights, which are the noisier.
    weighted = not covariates or dataset[question.treatment].n_distinct == 2
    if method != "2sls" and two_valued and weighted:
        yes = 1 if column.affirmative() is None else column.affirmative()
        arms = (column.codes == yes).astype(np.intp)
        off, on = (f"{column.name} = {column.labels[column.codes[arms == a][0]]}" for a in (0, 1))
        for arm, label in enumerate((off, on)):
            if sampling.independent_among(arms == arm) < 2:
                raise NotEstimable(f"Only one unit or cluster has {label}. Bring more data.")
        return by_arms(
            y, treatment, arms, (off, on), cross_fitter(question, dataset, covariates, arms)
        )
    z, terms = dataset.features(instruments).one_hot(drop_first=True)
    if len(terms) > MAX_TERMS:
        raise DataError(
            f"The instruments make {len(terms):,} terms, and with over {MAX_TERMS} the first stage "
            "would mostly fit noise. Group their labels, or sum them into one score."
        )
    if method == "dml":
        return by_slopes(
            y, treatment, z, terms, sampling, cross_fitter(question, dataset, covariates)
        )
    stages = by_slopes(
        y, treatment, z, terms, sampling, design_matrix(dataset.features(covariates))
    )
    if method == "wald" and len(terms) == 1:
        return replace(stages, description="Wald's ratio of the instrument's two covariances.")
    return stages


def _assumptions(
    question: Question,
    instruments: tuple[str, ...],
    covariates: tuple[str, ...],
    arms: Arms | None,
    method: str,
) -> list[str]:
    z, treatment, outcome = names(instruments), question.treatment, question.outcome
    apart = f"Apart from {names(covariates)}, nothing" if covariates else "Nothing"
    said = [
        f"{apart} affects both {z} and {outcome}. No data can confirm this.",
        f"The only way from {z} to {outcome} is through {treatment}.",
        f"A change in {' or in '.join(instruments)} never pushes {treatment} one way for some "
        "units and the other way for others (no defiers).",
    ]
    if question.graph is not None:
        said.insert(0, GRAPH_IS_RIGHT)
    elif covariates:
        said.append(f"None of the covariates is itself affected by {z} or {treatment}.")
    if arms is None:
        said.append(
            f"If the effect of {treatment} is not a straight line, this is its average slope over "
            "the range in which the instrument moves it."
        )
    if method == "2sls" and covariates:
        said.append("The instrument's mean is linear in the covariates.")
    return said
