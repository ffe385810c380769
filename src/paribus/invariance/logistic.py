"""The test for a yes-or-no outcome: one logistic model in every environment.

The pooled fit's scores should be zero within each environment. Rao's score test asks that of the
intercepts alone, where shifts most often show, and of all the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from paribus.data import Floats, Ints, Mask
from paribus.invariance.problem import Problem
from paribus.invariance.verdicts import Verdicts, reach_of, smallest_of

_MOST_STEPS = 30
_PAIR_CELLS = 2**25


@dataclass(frozen=True, eq=False)
class Logits:
    """Pooled logistic regressions on many sets at once, a row of each array for each set."""

    problem: Problem

    @cached_property
    def matrix(self) -> Floats:
        """The standardised terms, and last the intercept."""
        terms = self.problem.design.matrix[:, :-1]
        return np.column_stack([terms, np.ones(len(terms))])

    @cached_property
    def weight(self) -> Floats:
        return self.problem.sampling.mass * self.problem.sampling.n_units

    @cached_property
    def _pairs(self) -> Floats | None:
        """Products of terms, which turn every set's information into one matrix product."""
        first, second = np.triu_indices(self.matrix.shape[1])
        if len(first) * len(self.matrix) > _PAIR_CELLS:
            return None
        return np.ascontiguousarray(self.matrix[:, first] * self.matrix[:, second])

    def terms(self, masks: Ints) -> Mask:
        return np.column_stack([self.problem.design.chosen(masks), np.ones(len(masks), bool)])

    def information(self, curvature: Floats, terms: Mask, rows: Ints | slice) -> Floats:
        """Each set's information from these rows: zero for the terms that it lacks."""
        width = terms.shape[1]
        matrices = np.zeros((len(terms), width, width))
        if self._pairs is None:
            for matrix, weight, used in zip(matrices, curvature, terms, strict=True):
                columns = self.matrix[rows][:, used]
                matrix[np.ix_(used, used)] = (columns.T * weight[rows]) @ columns
            return matrices
        first, second = np.triu_indices(width)
        products = curvature[:, rows] @ self._pairs[rows]
        matrices[:, first, second] = matrices[:, second, first] = products
        return matrices * (terms[:, :, None] & terms[:, None])

    def probabilities(self, coefficients: Floats) -> Floats:
        odds_against = np.exp(np.clip(-coefficients @ self.matrix.T, -30, 30))
        return np.asarray(1 / (1 + odds_against))

    def fit(self, terms: Mask) -> Floats:
        """Newton's method. Under separation it stops with probabilities all but 0 and 1."""
        coefficients = np.zeros(terms.shape)
        coefficients[:, -1] = special.logit(self.problem.sampling.mean(self.problem.y))
        spread = (self.matrix.T * self.problem.sampling.mass) @ self.matrix
        moving = np.arange(len(terms))
        for _ in range(_MOST_STEPS):
            p = self.probabilities(coefficients[moving])
            scores = (self.problem.y - p) * self.weight @ self.matrix * terms[moving]
            information = self.information(p * (1 - p) * self.weight, terms[moving], slice(None))
            step = _solve(information, scores[..., None])[..., 0]
            # A long step can overshoot into a worse fit, from which Newton's method diverges.
            length = np.sqrt(np.maximum(np.sum(step @ spread * step, axis=1), 0))
            typical = np.sum(coefficients[moving] @ spread * coefficients[moving], axis=1)
            longest = 2 + np.sqrt(np.maximum(typical, 0)) / 2
            coefficients[moving] += step * (longest / np.maximum(length, longest))[:, None]
            moving = moving[np.sum(step * scores, axis=1) > 1e-3]
            if not len(moving):
                break
        return coefficients

    def verdicts(self, masks: Ints, alpha: float) -> Verdicts:
        problem, terms = self.problem, self.terms(masks)
        coefficients = self.fit(terms)
        p = self.probabilities(coefficients)
        surprise, curvature = (problem.y - p) * self.weight, p * (1 - p) * self.weight
        scores = np.array([surprise[:, r] @ self.matrix[r] * terms for r in problem.members])
        informations = np.array([self.information(curvature, terms, r) for r in problem.members])
        information = informations.sum(axis=0)
        inverse = _solve(information, np.eye(terms.shape[1]) * terms[:, None])

        each, ranks = _quadratic_forms(scores, informations)
        pooled, rank = _quadratic_forms(scores.sum(axis=0), information)
        statistic, freedom = np.maximum(each.sum(axis=0) - pooled, 0), ranks.sum(axis=0) - rank
        # The intercepts' scores, less the share of their variance that the pooled fit takes up.
        links = informations[..., -1].transpose(1, 0, 2)
        variance = links[..., -1:] * np.eye(len(scores)) - links @ inverse @ links.mT
        shift, shifts = _quadratic_forms(scores[..., -1].T, variance, links[..., -1])
        each_p = [_chi_squared(shift, shifts), _chi_squared(statistic, freedom)]
        p_values = smallest_of(np.array(each_p), (shifts > 0) * 1.0 + (freedom > shifts))

        accepted = p_values > alpha
        margins = special.ndtri(1 - alpha / 2) * np.sqrt(np.einsum("sjj->sj", inverse[accepted]))
        reach = reach_of(coefficients[accepted], margins)[:, :-1] / problem.design.scale[:-1]
        losses = -np.log(np.where(problem.y == 1, p, 1 - p)) @ self.weight
        return Verdicts(masks, p_values, losses + rank, statistic - freedom, reach)


def _solve(matrices: Floats, right: Floats) -> Floats:
    """The ridge is far below any information in the data, and lets aliased terms through."""
    ridge = 1e-12 * np.einsum("...jj->...", matrices) + 1e-12
    return np.linalg.solve(matrices + ridge[..., None, None] * np.eye(right.shape[-2]), right)


def _quadratic_forms(
    scores: Floats, variances: Floats, scales: Floats | None = None
) -> tuple[Floats, Floats]:
    """Score statistics and their degrees of freedom, for variances that may be singular."""
    scales = np.einsum("...jj->...j", variances) if scales is None else scales
    # A term with next to no information, as under separation, has nothing to test.
    root = np.where(scales > 1e-3, 1 / np.sqrt(np.maximum(scales, 1e-3)), 0.0)
    sizes, directions = np.linalg.eigh(variances * root[..., None] * root[..., None, :])
    kept = sizes > 1e-9
    along = np.einsum("...j,...jk->...k", scores * root, directions)
    return np.sum(kept * along**2 / np.maximum(sizes, 1e-9), axis=-1), kept.sum(axis=-1) * 1.0


def _chi_squared(statistic: Floats, freedom: Floats) -> Floats:
    return np.where(freedom > 0, special.chdtrc(np.maximum(freedom, 1), statistic), 1.0)
