"""Paths through mediators as products of slopes, each slope by double machine learning.

This needs no overlap in the mediators, and serves a dose too. The price is a partially linear
model, so what the data can show of a curve or an interaction is tested.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from paribus.data import Dataset, Floats, Sampling
from paribus.effects.linear import LeastSquares, inverse_gram
from paribus.effects.methods.partially_linear import Slopes, partial_out
from paribus.effects.question import Question
from paribus.effects.roles import Arms, Outcome, is_dose
from paribus.effects.routes.fragility import sensitivity_of
from paribus.effects.routes.missing import completed, cross_fitter
from paribus.effects.sensitivity import Sensitivity
from paribus.errors import DataError, NotEstimable
from paribus.results import Check
from paribus.results.phrases import names
from paribus.stats.estimate import Estimate
from paribus.stats.wording import p_text

DESCRIPTION = (
    "Partially linear double machine learning: the treatment's slope on each mediator was "
    "multiplied by that mediator's slope on the outcome."
)
# A bend is refused if it is this unlikely by chance and is this large beside the straight part.
BEND_P_VALUE = 0.001
BEND_SHARE = 0.05
# A curve leaves the slope a fair average, but an interaction moves effect between the two paths.
INTERACTION_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Paths:
    """Effects of one unit of the treatment. `direct` is None behind a front door, and
    `outcome` is the mean outcome as things are."""

    direct: Estimate | None
    indirect: Estimate
    outcome: Estimate
    sensitivities: dict[str, Sensitivity]
    check: Check
    assumption: str


def read_treatment(question: Question, dataset: Dataset) -> tuple[Floats, Arms | None]:
    column = dataset[question.treatment]
    dataset.refuse_codes(column.name)
    if question.scale != "difference" or question.target != "ate":
        raise DataError(
            "A dose, or method='dml', gives one slope for everyone. Leave scale= and target= out."
        )
    if is_dose(column) and question.treated is None and question.control is None:
        return column.values, None
    if column.n_distinct > 2:
        raise DataError(
            f"The treatment {column.name!r} has {column.n_distinct:,} values. Products of slopes "
            "are for two arms, or for each unit of a dose with no treated= or control=."
        )
    arms = Arms.read(column, question.treated, question.control)
    return (arms.codes == arms.pairs[0][0]).astype(np.float64), arms


def fit_paths(
    question: Question,
    dataset: Dataset,
    treatment: Floats,
    outcome: Outcome,
    mediators: tuple[str, ...],
    covariates: tuple[str, ...],
    *,
    front_door: bool,
) -> Paths:
    sampling, everyone = dataset.sampling, np.ones(len(dataset), dtype=bool)
    y = completed(question, dataset, outcome.values, [question.treatment, *mediators, *covariates])
    middle, terms = dataset.features(mediators).one_hot(drop_first=True)
    spread, unit = _spread(middle, sampling), float(_spread(treatment, sampling))
    middle, dose = middle / spread, treatment[:, None] / unit
    before = after = cross_fitter(question, dataset, covariates)
    causes = np.hstack([middle, dose])
    if front_door:  # the treatment stands in for its hidden causes, in any shape
        after, causes = before.using(dataset.features([question.treatment, *covariates])), middle
    into = [partial_out(dose, m, everyone, sampling, before) for m in middle.T]
    onto = partial_out(causes, y, everyone, sampling, after)
    gram = (onto.weights.T * sampling.mass) @ onto.weights
    if np.linalg.matrix_rank(gram, 1e-8) < len(gram):
        raise NotEstimable(
            f"Among {names([question.treatment, *mediators])}, one follows exactly from the rest, "
            "so their effects cannot be told apart. Leave out a mediator that is a copy or a sum."
        )
    moves = [fit.slopes[0] * (1 / unit) for fit in into]
    parts = [move * slope for move, slope in zip(moves, onto.slopes, strict=False)]
    effects = {"indirect": sum(parts[1:], parts[0]).at_level(question.level)}
    weights = {"indirect": onto.weights[:, : len(moves)] @ [move.estimate for move in moves]}
    if not front_door:
        effects["direct"] = (onto.slopes[-1] * (1 / unit)).at_level(question.level)
        weights["direct"] = onto.weights[:, -1] / unit
    # An E-value is for a contrast, which for a dose is taken to be one standard deviation.
    step = unit if is_dose(dataset[question.treatment]) else 1.0
    mean, left = Estimate.mean(y, sampling), _residuals(y, causes, onto)
    sensitivities = {
        name: sensitivity_of(e * step, mean - e * (step / 2), outcome, left, weights[name] * step)
        for name, e in effects.items()
    }
    labels = [*terms, question.treatment][: causes.shape[1]]
    bends = _bends(outcome.name, y, causes, labels, onto, sampling, crossed=not front_door)
    for term, m, fit in zip(terms, middle.T, into, strict=True):
        bends += _bends(term, m, dose, [question.treatment], fit, sampling, crossed=False)
    return Paths(
        effects.get("direct"),
        effects["indirect"],
        mean,
        sensitivities,
        _straightness(bends),
        f"The effects of {question.treatment} and of {names(mediators)} are straight lines, with "
        "the same slopes for everyone.",
    )


def _spread(values: Floats, sampling: Sampling) -> Floats:
    spread: Floats = np.sqrt(sampling.mass @ (values - sampling.mass @ values) ** 2)
    return spread


def _residuals(y: Floats, causes: Floats, fit: Slopes) -> Floats:
    slopes: Floats = np.array([slope.estimate for slope in fit.slopes])
    return y - fit.baseline - causes @ slopes


@dataclass(frozen=True)
class _Bend:
    """A departure from the model, and whether it is large enough to matter."""

    finding: str
    p_value: float
    large: bool


def _bends(
    name: str,
    y: Floats,
    causes: Floats,
    labels: list[str],
    fit: Slopes,
    sampling: Sampling,
    *,
    crossed: bool,
) -> list[_Bend]:
    """Score tests for each cause's square and, if `crossed`, its product with the last cause."""
    mass, left = sampling.mass, _residuals(y, causes, fit)
    free = fit.weights @ inverse_gram(fit.weights, mass)
    straight = sampling.mean((free @ [slope.estimate for slope in fit.slopes]) ** 2)
    terms = {
        f"{name} is not a straight line in {label}": column**2
        for label, column, raw in zip(labels, free.T, causes.T, strict=True)
        if np.any((raw != raw.min()) & (raw != raw.max()))
    }
    curves = set(terms)
    for label, column in zip(labels[:-1] * crossed, free.T, strict=False):
        terms[f"the effect of {label} on {name} depends on {labels[-1]}"] = column * free[:, -1]
    known, bends = np.column_stack([np.ones(len(y)), free]), []
    for finding, term in terms.items():
        new = term - LeastSquares.fit(known, term, mass).prediction
        if (variance := sampling.mean(new**2)) > 1e-12:
            score = Estimate.mean(new * left, sampling)
            limit = straight * (BEND_SHARE if finding in curves else INTERACTION_SHARE)
            bends.append(_Bend(finding, score.p_value, score.estimate**2 / variance > limit))
    return bends


def _straightness(bends: list[_Bend]) -> Check:
    for bend in bends:
        if bend.p_value * len(bends) < BEND_P_VALUE and bend.large:
            raise NotEstimable(
                f"In these data {bend.finding} ({p_text(bend.p_value)}), so a product of "
                "slopes would mislead. The default method for a treatment of a few arms assumes "
                "no shape: leave method= out and, if the treatment is a dose, cut it into bands."
            )
    worst = min(bends, key=lambda bend: bend.p_value, default=None)
    if worst is None:
        return Check("Straight lines", "supports", "Every cause has two values, so none can bend.")
    if worst.p_value * len(bends) < 0.05:
        finding = f"There are signs that {worst.finding} ({p_text(worst.p_value)})."
        return Check("Straight lines", "cannot tell", finding)
    return Check("Straight lines", "supports", "No curve or interaction was found.")
