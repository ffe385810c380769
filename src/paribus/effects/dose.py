"""The effect of a continuous treatment: a curve, or on request one slope."""

import numpy as np

from paribus.data import Dataset
from paribus.data.codes import missing_codes
from paribus.effects.covariates import Plan
from paribus.effects.dose_curve import UNFITTED, fit_curve
from paribus.effects.dose_result import DoseResponse, DoseSlope
from paribus.effects.dose_weights import dose_weights, spike_of
from paribus.effects.linear import design_matrix
from paribus.effects.methods.partially_linear import partial_out
from paribus.effects.question import Question
from paribus.effects.roles import Outcome
from paribus.effects.sensitivity import Sensitivity, standardised_e_values
from paribus.errors import DataError
from paribus.learning import CrossFitter
from paribus.results import Check, number, percent
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import joint_p_value


def estimate_dose(question: Question, dataset: Dataset, plan: Plan) -> DoseResponse | DoseSlope:
    if question.method not in ("auto", "aipw", "dml", "ols"):
        raise DataError(
            f"The method {question.method!r} compares arms, but {question.treatment!r} is a dose, "
            f"with {dataset[question.treatment].n_distinct:,} values. Use the default for a curve "
            "or 'dml' for a slope; if the numbers are arms, list the column in categorical=."
        )
    slope = question.method in ("dml", "ols")
    optional = ["covariates", *["learner"] * (question.method != "ols"), *["scale"] * (not slope)]
    question.honour("a continuous dose", *optional)
    column = dataset[question.treatment]
    coded = np.isin(column.values, missing_codes(column, dataset.sampling.counts))
    # A curve is not fitted to the outermost doses, so a few codes there do it no harm.
    if slope or dataset.sampling.mean(coded) >= UNFITTED:
        dataset.refuse_codes(column.name)
    dataset = dataset.unfolded()
    outcome = Outcome.read(dataset[question.outcome], question.positive)
    fitter = CrossFitter(
        dataset.features(plan.covariates),
        dataset.sampling,
        None,
        question.learner,
        question.random_state,
        question.n_jobs,
    )
    with serial_blas():
        effect = (_slope if slope else _curve)(question, dataset, plan, outcome, fitter)
    fitter.check_learner_used()
    return effect


def _named_doses(question: Question) -> tuple[float, float] | None:
    if question.treated is None and question.control is None:
        return None
    try:
        return float(question.treated), float(question.control)
    except (TypeError, ValueError):
        raise DataError(
            f"{question.treatment!r} is a dose, so give both treated= and control= as numbers, or "
            "neither. If its numbers are arms, list it in categorical=."
        ) from None


def _slope(
    question: Question, dataset: Dataset, plan: Plan, outcome: Outcome, fitter: CrossFitter
) -> DoseSlope:
    sampling, y, dose = dataset.sampling, outcome.values, dataset[question.treatment].values
    rows, model = (
        ~np.isnan(y),
        fitter if question.method == "dml" else design_matrix(fitter.features),
    )
    found = partial_out(dose[:, None], y, rows, sampling, model)
    high, low = _named_doses(question) or (1.0, 0.0)
    slope = found.slopes[0].at_level(question.level)
    residuals, weights = y - found.baseline - slope.estimate * dose, found.weights[:, 0]
    centred = dose - sampling.mean(dose)
    z = centred / np.sqrt(sampling.mean(centred**2))
    bends = partial_out(np.column_stack([z, z**2, z**3]), y, rows, sampling, model).slopes[1:]
    value, sensitivity = slope * (high - low), None
    if not question.randomised:
        e = standardised_e_values(value, outcome.spread(sampling))
        sensitivity = Sensitivity.of(value, residuals, weights * (high - low), e)
    linear = ["The outcome is linear in the covariates."] * (question.method == "ols")
    return DoseSlope(
        question=question,
        dataset=dataset,
        value=value,
        method=question.method,
        reason=plan.reason,
        description=found.description,
        adjusted_for=plan.covariates,
        assumptions=(
            *plan.assumptions(question, dataset),
            "Each extra unit of the dose has the same effect, at every dose and for everyone.",
            *linear,
        ),
        outcome=outcome,
        step=high - low,
        straight_p_value=joint_p_value(bends),
        sensitivity=sensitivity,
    )


def _curve(
    question: Question, dataset: Dataset, plan: Plan, outcome: Outcome, fitter: CrossFitter
) -> DoseResponse:
    sampling, y, dose = dataset.sampling, outcome.values, dataset[question.treatment].values
    doses, observed = _named_doses(question), ~np.isnan(y)
    if question.scale != "difference" and doses is None:
        raise DataError("A ratio compares two doses. Name them with treated= and control=.")
    if question.scale != "difference" and not outcome.binary:
        raise DataError(
            f"With a dose, a ratio needs a yes-or-no outcome, and {outcome.name!r} is not one."
        )
    spiked = dose == spike_of(dose, sampling.mass)
    confounded = bool(plan.covariates) and not question.randomised
    found = dose_weights(dose, spiked, observed, fitter, confounded, question.treatment)
    model = fitter.fit(y, dose=dose)
    curve = fit_curve(dose, spiked, found, model, question.level)
    drawn = ((dose >= curve.low) & (dose <= curve.high)) | np.isin(dose, list(curve.apart))
    finding = (
        f"The curve is drawn from {number(curve.low)} to {number(curve.high)}"
        + "".join(f" and at {spike:g}" for spike in curve.apart)
        + f", which holds {percent(sampling.mean(drawn), 0)} of the doses. There, "
        + ("under 0.1%" if found.unsupported < 0.001 else f"at most {percent(found.unsupported)}")
        + " of the population resembles nobody who had such a dose."
    )
    cut = "" if found.complete else " At other doses, too few kinds of unit were seen."
    description = (
        f"A doubly robust pseudo-outcome, cross-fitted by {model.description}, was regressed on "
        f"a cubic spline in the dose with {len(curve.coefficients)} terms."
    )
    return DoseResponse(
        question=question,
        dataset=dataset,
        value=None if doses is None else curve.contrast(*doses, question.scale),
        method="aipw",
        reason=plan.reason,
        description=description,
        adjusted_for=plan.covariates,
        assumptions=(*plan.assumptions(question, dataset), "The curve is smooth."),
        outcome=outcome,
        curve=curve,
        overlap=Check("Overlap", "supports", finding + cut),
    )
