"""The linear and logistic tests for survey weights and clusters, by way of influence values.

They ask the same of the pooled fit as the plain tests do: that its residuals have the same mean,
slopes and (for an amount) variance in every environment.
"""

import numpy as np

from paribus.data import Floats, Ints, Sampling
from paribus.errors import NotEstimable
from paribus.invariance.logistic import Logits
from paribus.invariance.moments import TOLERANCE
from paribus.invariance.problem import Problem
from paribus.invariance.verdicts import Verdicts, reach_of, smallest_of
from paribus.stats.estimate import Estimate, critical_value, joint_p_value

_FEWEST_CLUSTERS = 5
_MANY_ENVIRONMENTS = 5


def require_clusters(problem: Problem) -> None:
    """An environment's difference cannot be told from that of its only cluster or two."""
    if problem.sampling.cluster is None:
        return
    for code, label in enumerate(problem.labels):
        if (n := problem.sampling.independent_among(problem.codes == code)) < _FEWEST_CLUSTERS:
            raise NotEstimable(
                f"The environment {label!r} has {n} cluster{'s' * (n > 1)}, and a test needs "
                f"{_FEWEST_CLUSTERS} in each. Merge small environments or, if the clusters are the "
                "environments themselves, leave out cluster=."
            )


def pooled_fit(problem: Problem, mask: int) -> tuple[Floats, Floats, Floats]:
    """The set's terms with the intercept last, their coefficients, and the fitted values."""
    logits = Logits(problem)
    # A mask of every predictor may have more bits than an array can hold.
    members = np.array([mask >> j & 1 for j in range(len(problem.predictors))], dtype=bool)
    terms = np.append(members[problem.design.owner], True)[None]
    matrix = logits.matrix[:, terms[0]]
    if problem.binary:
        coefficients = logits.fit(terms)
        return matrix, coefficients[terms], logits.probabilities(coefficients)[0]
    root = np.sqrt(problem.sampling.mass)
    solution = np.linalg.lstsq(matrix * root[:, None], problem.y * root, rcond=1e-9)[0]
    return matrix, np.asarray(solution), matrix @ solution


def left_out(columns: Floats, matrix: Floats, curvature: Floats, sampling: Sampling) -> Floats:
    """A row for each column that `matrix` does not reproduce: what is left of it."""
    weighted = matrix.T * curvature
    left = columns - matrix @ (_inverse(weighted @ matrix) @ (weighted @ columns))
    return np.asarray(left.T[sampling.mass @ left**2 > 1e-9 * (sampling.mass @ columns**2)])


def scores(
    columns: Floats, matrix: Floats, residuals: Floats, curvature: Floats, sampling: Sampling
) -> list[Estimate]:
    """The residuals' covariance with each column that a fit on `matrix` left out.

    Taking `matrix` out of the columns allows for the error of that fit.
    """
    left = left_out(columns, matrix, curvature, sampling)
    return [Estimate.mean(column * residuals, sampling) for column in left]


def curvature_of(problem: Problem, fitted: Floats) -> Floats:
    return problem.sampling.mass * (fitted * (1 - fitted) if problem.binary else 1.0)


def _inverse(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.pinv(matrix, rcond=TOLERANCE, hermitian=True))


def sandwich_verdicts(problem: Problem, masks: Ints, alpha: float) -> Verdicts:
    return Verdicts.joined(_judge(problem, int(mask), alpha) for mask in masks)


def _judge(problem: Problem, mask: int, alpha: float) -> Verdicts:
    sampling, design = problem.sampling, problem.design
    matrix, coefficients, fitted = pooled_fit(problem, mask)
    residuals = problem.y - fitted
    curvature = curvature_of(problem, fitted)
    inside = problem.indicators
    families = [scores(inside, matrix, residuals, curvature, sampling)]
    if mask:
        slopes = (inside[:, :, None] * matrix[:, None, :-1]).reshape(len(matrix), -1)
        families.append(scores(slopes, matrix, residuals, curvature, sampling))
    error = sampling.mean(residuals**2)
    if not problem.binary:
        # The spread is measured by absolute values, whose mean settles sooner than a variance.
        spread = np.abs(residuals) - sampling.mean(np.abs(residuals))
        shares = sampling.mass @ inside
        families.append([Estimate.mean(c * spread, sampling) for c in (inside - shares).T])
    exact = error < TOLERANCE * design.scale[-1] ** 2
    families = [family for family in families if family and not exact]
    each = [joint_p_value(family) for family in families] or [1.0]
    if len(problem.labels) > _MANY_ENVIRONMENTS:
        # A joint test of many terms from small environments has no power left; the worst term has.
        singles = [np.array([score.p_value for score in family]) for family in families]
        each += [float(smallest_of(p_values, len(p_values))) for p_values in singles]
    p_value = smallest_of(np.array(each)[:, None], len(each))

    used = design.chosen(mask)
    values, margins = np.zeros((2, 1, len(used)))
    values[0, used] = coefficients[:-1]
    information = (matrix.T * curvature) @ matrix
    bread = _inverse(information)
    aliased = np.diag(bread @ information)[:-1] < 1 - 1e-6
    estimates = [Estimate(0.0, row * residuals, sampling) for row in bread[:-1] @ matrix.T]
    widths = [e.std_error * critical_value(1 - alpha, e.degrees_of_freedom) for e in estimates]
    margins[0, used] = np.where(aliased, np.inf, widths)
    reach = reach_of(values[p_value > alpha], margins[p_value > alpha]) / design.scale[:-1]
    error *= 1 + 2 * len(coefficients) / sampling.effective_size()
    return Verdicts(np.array([mask]), p_value, np.array([error]), -p_value, reach)
