"""A continuous treatment: the dose-response curve of Kennedy, Ma, McHugh and Small (2017).

A doubly robust pseudo-outcome is regressed on a cubic spline in the dose, whose influence values
give the band (Semenova and Chernozhukov 2021). Its weights come from the chance of each band of
doses, under a model of the dose's mean and spread.
"""

from dataclasses import replace

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.special import ndtr, ndtri

from paribus.data import Dataset, Floats, Ints, Mask, Sampling
from paribus.effects.covariates import Plan
from paribus.effects.dose_result import Curve, DoseResponse, DoseSlope
from paribus.effects.linear import design_matrix, inverse_gram, leverage_inflation
from paribus.effects.methods.partially_linear import partial_out
from paribus.effects.overlap import MIN_EFFECTIVE_SIZE, tolerated_share, unsupported_rows
from paribus.effects.question import Question
from paribus.effects.roles import Outcome
from paribus.effects.sensitivity import Sensitivity, standardised_e_values
from paribus.effects.targets import TINY
from paribus.errors import DataError, NotEstimable
from paribus.learning import CrossFitter
from paribus.results import Check, number, percent
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import Estimate

N_BANDS = 12
MIN_BANDS = 3
N_NODES = 24
# The curve is not drawn over this share of the doses at each end.
TAIL = 0.05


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
        return (_slope if slope else _curve)(question, dataset, plan, outcome, fitter)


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
    z = (dose - sampling.mean(dose)) / np.sqrt(
        Estimate.mean((dose - sampling.mean(dose)) ** 2, sampling).estimate
    )
    bend = partial_out(np.column_stack([z, z**2]), y, rows, sampling, model).slopes[1]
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
        curvature=bend,
        sensitivity=sensitivity,
    )


def _quantiles(values: Floats, shares: Floats, weights: Floats) -> Floats:
    found: Floats = np.quantile(values, shares + 1e-10, weights=weights, method="inverted_cdf")
    return found


def _band_chances(dose: Floats, edges: Floats, fitter: CrossFitter, name: str) -> Floats:
    """Each row's chance of each band of doses, under a location-scale model."""
    sampling = fitter.sampling
    residual = dose - fitter.fit(dose).held_out
    if sampling.mean(residual**2) < 0.01 * sampling.mean((dose - sampling.mean(dose)) ** 2):
        raise NotEstimable(
            f"The covariates predict over 99% of the variation in {name!r}, so its effect cannot "
            "be told from theirs. Check that none of them copies it or follows from it."
        )
    typical = sampling.mean(np.abs(residual))
    spread = np.maximum(fitter.fit(np.abs(residual)).held_out, 0.25 * typical)
    # The residuals' own distribution, as a smooth map to normal scores with straight tails.
    shares = ndtr(np.linspace(-2.2, 2.2, 12))
    knots, first = np.unique(
        _quantiles(residual / spread, shares, sampling.mass), return_index=True
    )
    score = make_interp_spline(knots, ndtri(shares[first]), k=1)
    below = ndtr(score((edges - (dose - residual)[:, None]) / spread[:, None]))
    return np.diff(below, axis=1, prepend=0.0, append=1.0)


def _supported_run(shares: Floats, sound: Mask, name: str) -> tuple[int, int]:
    """The first band, and one past the last, of the widest run of sound bands."""
    starts, stops = np.flatnonzero(np.diff(np.r_[False, sound, False])).reshape(-1, 2).T
    masses = [shares[a:b].sum() for a, b in zip(starts, stops, strict=True)]
    best = int(np.argmax(masses)) if masses else None
    if best is None or stops[best] - starts[best] < min(MIN_BANDS, len(shares)):
        raise NotEstimable(
            f"These data cannot support a curve: the covariates tie {name!r} down so tightly that "
            "at no range of doses is the whole population represented. They can support one "
            "slope, with method='dml'."
        )
    return int(starts[best]), int(stops[best])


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
    distinct = np.unique(dose)
    tops = np.unique(_quantiles(dose, np.arange(1, N_BANDS) / N_BANDS, sampling.mass))
    tops = tops[tops < distinct[-1]]
    edges = (tops + distinct[np.searchsorted(distinct, tops, side="right")]) / 2
    band = np.searchsorted(edges, dose)
    shares = np.bincount(band, sampling.mass).astype(np.float64)
    chances = np.tile(shares, (len(dose), 1))
    if plan.covariates and not question.randomised:
        chances = _band_chances(dose, edges, fitter, question.treatment)
    followed = 1.0 if observed.all() else fitter.fit(observed, dose=dose, probability=True).held_out
    weights = observed / (chances[np.arange(len(dose)), band] * followed + TINY)
    weights *= (shares / (np.bincount(band, sampling.mass * weights) + TINY))[band]
    gaps, sound = _band_support(band, chances, weights, observed, sampling)
    first, stop = _supported_run(shares, sound, question.treatment)
    inside = (band >= first) & (band < stop)
    low, high = _quantiles(dose, np.array([TAIL, 1 - TAIL]), sampling.mass)
    low, high = max(low, dose[inside].min()), min(high, dose[inside].max())
    if not low < high:
        raise NotEstimable(
            f"Nearly every row has the same {question.treatment!r}, so no curve can be drawn. "
            "Recode it as treated or not, and compare those arms."
        )
    curve, description = _regress(dose, y, weights, inside, fitter)
    curve = replace(curve, low=float(low), high=float(high), level=question.level)
    finding = (
        f"The curve is drawn from {number(low)} to {number(high)}, which holds "
        f"{percent(sampling.mean((dose >= low) & (dose <= high)), 0)} of the doses. There, at most "
        f"{percent(gaps[first:stop].max())} of the population resembles nobody who had such a dose."
    )
    cut = " Beyond that range too few kinds of unit had the dose." * (not sound.all())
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


def _band_support(
    band: Ints, chances: Floats, weights: Floats, observed: Mask, sampling: Sampling
) -> tuple[Floats, Mask]:
    gaps, sound = np.ones(chances.shape[1]), np.zeros(chances.shape[1], dtype=bool)
    for k, chance in enumerate(chances.T):
        seen = observed & (band == k)
        if sampling.independent_among(seen) >= 2:
            gaps[k] = sampling.mean(unsupported_rows(chance, seen, sampling))
            needed = min(MIN_EFFECTIVE_SIZE, sampling.effective_size(seen) / 2)
            size = sampling.effective_size(weights * seen)
            sound[k] = size >= needed and gaps[k] <= tolerated_share(seen, size, sampling)
    return gaps, sound


def _regress(
    dose: Floats, y: Floats, weights: Floats, inside: Mask, fitter: CrossFitter
) -> tuple[Curve, str]:
    sampling = fitter.sampling
    weight, least, most = sampling.mass * inside, dose[inside].min(), dose[inside].max()
    # More knots than would minimise the error, so that bias is small beside the band.
    n = sampling.independent_among(inside)
    n_inner = int(
        np.clip(round(n**0.25) - 3, 0, min(12, len(np.unique(dose[inside])) // 3 - 1) if n else 0)
    )
    inner = np.unique(_quantiles(dose, np.arange(1, n_inner + 1) / (n_inner + 1), weight))
    knots = np.r_[[least] * 4, inner[(inner > least) & (inner < most)], [most] * 4]
    spline = BSpline(knots, np.eye(len(knots) - 4), 3)
    within = np.clip(dose, least, most)
    basis = spline(within)
    inverse = inverse_gram(basis, weight)
    model = fitter.fit(y, dose=dose)
    nodes = np.unique(np.r_[least, _quantiles(dose, np.arange(1, N_NODES) / N_NODES, weight), most])
    # The model's own curve is interpolated between nodes, and the residuals are taken from that
    # same interpolant, so that the weighted residuals correct its error too.
    hats = make_interp_spline(nodes, np.eye(len(nodes)), k=1)(within)
    surface = np.array([model.at(node) for node in nodes]).T
    average = sampling.mass @ surface
    residual = np.where(weights > 0, y - np.sum(hats * surface, axis=1), 0.0)
    pseudo = weights * residual + hats @ average
    coefficients = inverse @ ((weight * pseudo) @ basis)
    inflation = leverage_inflation(basis, inverse, weight, sampling)
    influence = basis * (inside * (pseudo - basis @ coefficients) * inflation)[:, None]
    influence += (surface - average) @ ((hats.T * weight) @ basis)
    description = (
        f"A doubly robust pseudo-outcome, cross-fitted with {model.description}, was regressed on "
        f"a cubic spline in the dose with {len(coefficients)} terms."
    )
    return Curve(spline, coefficients, influence @ inverse, sampling, least, most), description
