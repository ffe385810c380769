"""The one cross-fitter (Chernozhukov et al. 2018): every row is predicted without itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import Features, Floats, Ints, Mask, Sampling
from paribus.data.sampling import generator, lots
from paribus.errors import DataError, NotEstimable
from paribus.learning.basis import Basis, Compiled, Encoded
from paribus.learning.cells import MAX_STRATA, CellMeans, well_filled
from paribus.learning.task import VAST, Fitted, Task, Thinning
from paribus.runtime.threads import serial_blas, thread_count

N_FOLDS = 5
MAX_REPEATS = 4
# The split is repeated until the smallest stratum has been held out about this many times over.
STEADY_UNITS = 800
# With more rows than this, the learner spends more on them, since the error to beat is smaller.
MANY_ROWS = 100_000


def as_probabilities(each: Sequence[Floats]) -> Floats:
    """A column for every arm, from the predictions of the models of `fit_arms`."""
    matrix = np.array([1 - each[0], each[0]] if len(each) == 1 else each).T
    probabilities: Floats = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    return probabilities


@dataclass(frozen=True, eq=False)
class CrossFitter:
    """Fits any number of nuisance functions of `features` on the same folds.

    `sampling` should come from `Dataset.unfolded()`. `strata`, usually the treatment arm, is
    spread evenly over the folds. On small data the split is repeated and each row's held-out
    predictions are averaged, so that the seed hardly matters. A few well-filled discrete strata
    get exact means instead, unless a `learner` is given. `rows` holds each row's position in the
    user's table, and `n_whole` the size of the data that these rows are a sample of.
    """

    features: Features
    sampling: Sampling
    strata: Ints | None = None
    learner: Any = None
    random_state: int = 0
    n_jobs: int | None = None
    repeats: int | None = None
    rows: Ints | None = None
    n_whole: int | None = None

    def __post_init__(self) -> None:
        generator(self.random_state)
        thread_count(self.n_jobs)

    @cached_property
    def splits(self) -> list[Ints]:
        """For each repeat, every row's fold."""
        strata = np.zeros(len(self.features), dtype=np.intp) if self.strata is None else self.strata
        smallest = min(self.sampling.independent_among(strata == s) for s in np.unique(strata))
        affordable = max(1, 100_000 // len(strata))
        repeats = self.repeats or min(-(-STEADY_UNITS // smallest), MAX_REPEATS, affordable)
        return [
            self.sampling.folds(N_FOLDS, generator(self.random_state, repeat), strata)
            for repeat in range(repeats)
        ]

    @cached_property
    def cells(self) -> Ints | None:
        """Each row's combination of feature values, if there are only a few."""
        return self.features.strata(MAX_STRATA)

    @cached_property
    def _encoded(self) -> Encoded:
        if (self.n_whole or len(self.features)) <= VAST:
            return Encoded(self.features)
        with serial_blas():
            basis = Basis.fit(self.features, fine=True)
        return Encoded(self.features, basis, Compiled(basis))

    @cached_property
    def _thinning(self) -> Thinning | None:
        if (n_rows := self.n_whole or len(self.features)) <= MANY_ROWS:
            return None
        rows = self.rows
        if rows is None or not np.diff(rows).all():  # the pieces of a row must be free to part
            rows = np.arange(len(self.features))
        return Thinning(lots(rows, self.random_state), n_rows)

    @cached_property
    def _uses(self) -> list[Any]:
        return []

    def check_learner_used(self) -> None:
        """After fitting, refuse a `learner` that suited none of the nuisance functions."""
        if self.learner is not None and not self._uses:
            raise DataError(
                "learner= has nothing to model here: a regressor needs covariates, and a "
                "classifier also a yes-or-no target that is not randomised. Leave it out."
            )

    def using(self, features: Features) -> CrossFitter:
        """A cross-fitter with the same folds, for other features of the same rows."""
        return replace(self, features=features)

    def fit(
        self,
        target: Floats | Mask,
        *,
        rows: Mask | None = None,
        arms: Ints | None = None,
        dose: Floats | None = None,
        probability: bool = False,
    ) -> Fitted:
        """Learn the mean of `target` from `rows`, leaving out those where it is missing.

        With `arms` (numbered from 0) or a `dose`, the mean depends on that treatment too, and
        `at` gives it under any other. `probability` says that the answer will be divided by, so
        that no plain regressor is used for it.
        """
        values = np.asarray(target, dtype=np.float64)
        train = ~np.isnan(values) if rows is None else rows & ~np.isnan(values)
        n_arms = 0 if arms is None else int(arms.max()) + 1
        treatment = dose if arms is None else arms.astype(np.float64)
        task = Task(values, train, self.sampling, treatment, n_arms, self._thinning)
        if np.bincount(task.arms[train], minlength=max(n_arms, 1)).min() == 0:
            raise NotEstimable("A group has no rows to learn from. Check its missing values.")
        bare = not self.features.schema.names
        if (
            (bare or self.learner is None)
            and self.cells is not None
            and well_filled(task, self.cells)
        ):
            return CellMeans(task, self.features, self.cells)
        self._check_spread(task)
        if self.learner is not None:
            from paribus.learning import plugin

            estimator = plugin.choose(self.learner, task, probability)
            if estimator is not None:
                self._uses.append(estimator)
                return plugin.Plugin(
                    task, self.features, estimator, self.splits, self.random_state, self.n_jobs
                )
        from paribus.learning.blend import Blend

        return Blend(task, self._encoded, self.splits, self.n_jobs)

    def probabilities(self, arms: Ints) -> tuple[Floats, Fitted]:
        """Each row's held-out probability of every arm, and the model of the last arm."""
        models = self.fit_arms(arms)
        return as_probabilities([model.held_out for model in models]), models[-1]

    def fit_arms(self, arms: Ints) -> list[Fitted]:
        """A model of each arm's probability or, of two arms, only of the second's."""
        n_arms = int(arms.max()) + 1
        first = 1 if n_arms == 2 else 0
        return [self.fit(arms == arm, probability=True) for arm in range(first, n_arms)]

    def _check_spread(self, task: Task) -> None:
        for split in self.splits:
            for arm in range(max(task.n_arms, 1)):
                if np.ptp(split[task.train & (task.arms == arm)]) == 0:
                    raise NotEstimable(
                        "A group has too few rows or clusters to hold some out while fitting. "
                        "Bring more data, or merge small groups."
                    )
