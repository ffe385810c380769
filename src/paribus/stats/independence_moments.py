"""Linear tests of independence from one correlation matrix, many at a time.

These are the tests for searches that ask millions of questions. A variable is one term of the
matrix or, if it holds labels, a run of indicators.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
import scipy

from paribus.data import Floats, Ints

# Keeps the algebra finite where a subsample makes some terms collinear.
_RIDGE = 1e-12


def critical_z(alpha: float) -> float:
    """The two-sided normal quantile. SciPy's takes longer to import than a linear search to run."""
    return -NormalDist().inv_cdf(alpha / 2)


@dataclass(frozen=True, eq=False)
class Correlations:
    """`widths` counts each variable's terms, and `spread` is each term's standard deviation.

    `size` is the number of independent units that the matrix is worth. Where cells are missing,
    `shares` scales it for each pair of variables.
    """

    matrix: Floats
    spread: Floats
    widths: Ints
    size: float
    shares: Floats | None = None

    @classmethod
    def of(
        cls, covariance: Floats, widths: Ints, size: float, shares: Floats | None = None
    ) -> Correlations:
        spread = np.sqrt(np.maximum(covariance.diagonal(), 0))
        inverse = np.divide(
            1 - _RIDGE / 2, spread, out=np.zeros_like(spread), where=spread > 1e-150
        )
        matrix = np.clip(covariance * np.outer(inverse, inverse), _RIDGE - 1, 1 - _RIDGE)
        np.fill_diagonal(matrix, 1)
        return cls(matrix, spread, widths, size, shares)

    @cached_property
    def starts(self) -> Ints:
        return np.asarray(self.widths.cumsum() - self.widths)

    @property
    def plain(self) -> bool:
        """Whether every variable is one term."""
        return len(self.widths) == len(self.matrix)

    def terms(self, variables: Sequence[int] | Ints) -> Ints:
        chosen = np.asarray(variables, dtype=np.intp)
        if self.plain:
            return chosen
        widths = self.widths[chosen]
        offsets = np.repeat(self.starts[chosen] - widths.cumsum() + widths, widths)
        return np.asarray(offsets + np.arange(widths.sum()))

    def take(self, variables: Ints) -> Correlations:
        terms = self.terms(variables)
        return replace(
            self,
            matrix=self.matrix[terms][:, terms].copy(order="C"),
            spread=self.spread[terms],
            widths=self.widths[variables],
            shares=None if self.shares is None else self.shares[np.ix_(variables, variables)],
        )

    @cached_property
    def strengths(self) -> Floats:
        """The sum of squared correlations between the terms of each pair of variables."""
        squares = self.matrix**2
        if self.plain:
            return squares
        return np.add.reduceat(np.add.reduceat(squares, self.starts, 0), self.starts, 1)

    def log_determinant(self, variables: Sequence[int] | Ints) -> float:
        terms = self.terms(variables)
        return float(np.linalg.slogdet(self.matrix[terms[:, None], terms])[1])

    def partial(self, first: Ints, second: Ints, given: Ints) -> Floats:
        """The partial correlation for each row of `given`, where every variable is one term."""
        index = np.vstack([given.T, first, second])
        flat, n_given = self.matrix.ravel(), given.shape[1]
        upper = [flat.take(row * len(self.matrix) + index[i + 1 :]) for i, row in enumerate(index)]
        left = np.ones(index.shape)
        for k in range(n_given):
            slopes = upper[k] / np.maximum(left[k], _RIDGE) if k else upper[k]
            left[k + 1 :] -= slopes * upper[k]
            for i in range(k + 1, n_given + 1):
                upper[i] -= slopes[i - k - 1] * upper[k][i - k :]
        return np.asarray(upper[n_given][0] / np.sqrt(np.maximum(left[-1] * left[-2], _RIDGE**2)))

    def fisher_ratios(self, first: Ints, second: Ints, given: Ints, alpha: float) -> Floats:
        """Each partial correlation over the largest that Fisher's z-test accepts at `alpha`."""
        size = self.size if self.shares is None else self.size * self.shares[first, second]
        freedom = np.asarray(size - given.shape[1] - 3)
        accepted = np.tanh(critical_z(alpha) / np.sqrt(np.maximum(freedom, 1)))
        ratios = np.abs(self.partial(first, second, given)) / accepted
        return ratios if np.all(freedom >= 1) else np.where(freedom >= 1, ratios, np.inf)

    def wilks_p_value(self, first: int, second: int, given: Sequence[int]) -> float | None:
        """Wilks's test with Bartlett's correction; None where the rows are too few."""
        volume = self.log_determinant
        information = (
            volume([*given, first])
            + volume([*given, second])
            - volume([*given, first, second])
            - volume(given)
        )
        one, other = self.widths[first], self.widths[second]
        size = self.size if self.shares is None else self.size * self.shares[first, second]
        size -= self.widths[list(given)].sum() + 1 + (one + other + 1) / 2
        if size < one + other:
            return None
        return float(scipy.special.chdtrc(one * other, size * max(information, 0)))
