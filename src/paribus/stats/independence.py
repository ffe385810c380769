"""One test of conditional independence for continuous, discrete and mixed columns.

Both sides are regressed on the conditions, and what is left of them should be uncorrelated: the
generalised covariance measure of Shah and Peters (2020), applied to several functions of each side
so that it sees curves and changes of spread. Discrete columns also get a G-test within strata.
No test is valid against every dependence on continuous conditions; this one needs the regressions
to be about right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from paribus.data import Column, Dataset, Floats, Sampling
from paribus.errors import DataError, check_choice
from paribus.runtime.threads import serial_blas
from paribus.stats.independence_basis import Conditioner, centred_ranks, indicators, is_discrete
from paribus.stats.independence_tables import stratified_g_test

METHODS = ("flexible", "linear", "boosted")
_FEWEST_UNITS = 10
_BOOSTED_LABELS = 3


@dataclass(frozen=True)
class IndependenceTest:
    """`strength` is on the scale of a correlation. Where the data cannot test, `p_value` is 1."""

    p_value: float
    strength: float
    effective_size: float
    testable: bool = True


def independence_test(
    data: Dataset,
    first: str,
    second: str,
    given: Sequence[str] = (),
    *,
    method: str = "flexible",
    random_state: int = 0,
) -> IndependenceTest:
    """Test that two columns are independent given others, on the rows that have them all.

    `"flexible"` conditions by splines and interactions, or exactly within discrete strata.
    `"boosted"` adds the default learner's predictions, which is slower and surer. `"linear"` tests
    the partial correlation only. Counts, weights and clusters come from the dataset.
    """
    check_choice("method", method, METHODS)
    names = [*sorted([first, second]), *sorted(given)]
    if len(set(names)) < len(names):
        raise DataError("The two columns and the conditions must all differ.")
    complete = ~np.any([data[name].missing for name in names], axis=0)
    if data.sampling.independent_among(complete) < _FEWEST_UNITS:
        return IndependenceTest(1.0, 0.0, 0.0, testable=False)
    if not complete.all():
        data = data.take(complete)
    if method == "boosted" and not all(is_discrete(data[name]) for name in given):
        data = data.unfolded()
        conditions = [*map(data.__getitem__, names[2:]), *_predictions(data, names, random_state)]
    else:
        conditions = [data[name] for name in names[2:]]
    sides, sampling = [data[name] for name in names[:2]], data.sampling
    size = sampling.effective_size()
    with serial_blas():
        conditioner = Conditioner(conditions, sampling, method)
        x, y = (_residual_features(side, conditioner, sampling, method) for side in sides)
        if not x.size or not y.size:
            return IndependenceTest(1.0, 0.0, size, testable=False)
        tests = [_covariance_test(x, y, conditioner, sampling)]
        if x.shape[1] * y.shape[1] > 1 and any(side.levels is None for side in sides):
            # A trend is the commonest dependence, so it gets a test that nothing dilutes.
            trend_x, trend_y = (
                f[:, :1] if s.levels is None else f for f, s in zip((x, y), sides, strict=True)
            )
            tests.append(_covariance_test(trend_x, trend_y, conditioner, sampling))
    plain = sampling.weights is None and sampling.cluster is None
    if plain and conditioner.strata is not None and all(is_discrete(data[n]) for n in names):
        table = stratified_g_test(
            sides[0].codes, sides[1].codes, conditioner.strata, sampling.units
        )
        tests += [table] if table else []
    found = [test for test in tests if test is not None]
    if not found:
        return IndependenceTest(1.0, 0.0, size, testable=False)
    p_value, strength = min(found, key=lambda test: (test[0], -test[1]))
    return IndependenceTest(min(1.0, p_value * len(found)), strength, size)


def _predictions(data: Dataset, names: list[str], random_state: int) -> list[Column]:
    """Held-out predictions of both sides from the conditions, to be conditioned on as well."""
    from paribus.learning import CrossFitter

    fitter = CrossFitter(data.features(names[2:]), data.sampling, None, None, random_state, 1, 1)
    targets = []
    for column in map(data.__getitem__, names[:2]):
        many = indicators(column, data.sampling, _BOOSTED_LABELS).T
        targets += list(many) if is_discrete(column) else [column.values]
    return [Column("prediction", fitter.fit(target).held_out) for target in targets]


def _residual_features(
    column: Column, conditioner: Conditioner, sampling: Sampling, method: str
) -> Floats:
    """Uncorrelated functions of a column, less what the conditions predict; a trend comes first."""
    if column.n_distinct < 2:
        return np.empty((0, 0))
    if column.levels is not None:
        features = indicators(column, sampling)
    elif method == "linear":
        features = column.values[:, None]
    elif is_discrete(column):
        features = np.column_stack([column.values, indicators(column, sampling)])
    else:
        left = _orthonormal(column.values[:, None], conditioner, sampling)
        if not left.size:
            return left
        # Rounding keeps ties tied, whatever the order of the arithmetic.
        ranks = centred_ranks(left[:, 0].round(9), sampling.mass)
        features = np.polynomial.legendre.legvander(ranks, 3)[:, 1:].astype(np.float64)
    return _orthonormal(features, conditioner, sampling)


def _orthonormal(features: Floats, conditioner: Conditioner, sampling: Sampling) -> Floats:
    centred = features - sampling.mass @ features
    kept: list[Floats] = []
    for original, column in zip(centred.T, conditioner.residuals(centred).T, strict=True):
        for earlier in kept:
            column = column - earlier * sampling.mean(earlier * column)
        if (variance := sampling.mean(column**2)) > 1e-10 * sampling.mean(original**2):
            kept.append(column / np.sqrt(variance))
    return np.array(kept).T


def _covariance_test(
    x: Floats, y: Floats, conditioner: Conditioner, sampling: Sampling
) -> tuple[float, float] | None:
    """The p-value that all covariances are zero, and the largest canonical correlation.

    The sandwich variance allows for any spread and for clusters, but is too small when two rare
    events never meet; the variance under independence has the opposite faults. The larger p counts.
    """
    products = (x[:, :, None] * y[:, None, :]).reshape(len(x), -1)
    covariances = sampling.mass @ products
    inflation = 1 / np.maximum(1 - conditioner.leverage, 1e-6)
    terms = sampling.contributions(products * np.sqrt(inflation)[:, None])
    statistic, rank = _quadratic_form(covariances, terms.T @ terms)
    n = sampling.n_independent
    if rank == 0 or n < 2 * rank + 2:
        return None
    # Hotelling's law, for a variance that is taken about zero.
    robust = scipy.special.betaincc(rank / 2, (n - rank) / 2, min(statistic / (n - 1), 1.0))

    strata = np.zeros(len(x), dtype=np.intp) if conditioner.strata is None else conditioner.strata
    mass = np.bincount(strata, sampling.mass)
    squares = np.bincount(strata, sampling.mass**2 / sampling.units * inflation)

    def spread(features: Floats) -> Floats:
        pairs = [
            [np.bincount(strata, sampling.mass * a * b) for a in features.T] for b in features.T
        ]
        return np.asarray(np.array(pairs) / mass)

    variance = np.einsum("abs,cds->acbd", spread(x) * squares, spread(y))
    statistic, rank = _quadratic_form(covariances, variance.reshape(len(covariances), -1))
    strength = np.linalg.norm(covariances.reshape(x.shape[1], -1), 2)
    return float(max(robust, scipy.special.chdtrc(max(rank, 1), statistic))), min(
        float(strength), 1.0
    )


def _quadratic_form(vector: Floats, variance: Floats) -> tuple[float, int]:
    sizes, directions = np.linalg.eigh(variance)
    kept = sizes > max(1e-9 * sizes[-1], 1e-24)
    return float(np.sum((vector @ directions[:, kept]) ** 2 / sizes[kept])), int(kept.sum())
