"""The default learner: a penalised smooth model, then boosted trees on what it leaves.

The smooth model is steady on small data and in sparse corners; the trees catch steps and
interactions. The folds' boosters advance together and stop on their pooled held-out loss, so
no rows are set aside for early stopping, and where trees add nothing none are kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit

from paribus.data import Features, Floats, Ints
from paribus.learning.basis import Basis, Categorical, Numeric, Singles
from paribus.learning.smooth import Smooth, fit_smooth
from paribus.learning.task import Fitted, Task
from paribus.runtime.progress import progress
from paribus.runtime.threads import parallel_map, serial_blas

ROUNDS_PER_STEP = 8
MAX_STEPS = 60
# A step must lower the held-out loss by this share to count as progress.
MIN_GAIN = 3e-4
# Below this many rows, threads cost more than they save.
MIN_THREADED_ROWS = 3000

_BINNING = {"max_bin": 255, "min_data_in_bin": 1, "feature_pre_filter": False, "verbose": -1}


class Encoded:
    """Features as the default learner reads them, computed once for all nuisances and folds."""

    def __init__(self, features: Features, basis: Basis | None = None) -> None:
        with serial_blas():
            self.basis = basis or Basis.fit(features)
            self.terms = self.basis.terms(features)
        self.bins = self.basis.bins(features)


@dataclass(eq=False)
class _Fold:
    test: Ints
    smooth: Smooth
    linear: Floats
    booster: Any = None
    n_trees: int = 0


def _settings(task: Task) -> dict[str, Any]:
    n = float(task.train.sum())
    # A leaf needs about ten rows' worth of information, so a rare class cannot be memorised.
    information = 2.5 if task.binary else 10.0
    return _BINNING | {
        "objective": "binary" if task.binary else "regression",
        "metric": "none",
        "learning_rate": 0.1 if n < 20_000 else 0.2,
        "num_leaves": int(np.clip(np.sqrt(n) / 8, 6, 24)),
        "min_data_in_leaf": int(np.clip(np.sqrt(n) / 3, 8, 100)),
        "min_sum_hessian_in_leaf": information / 2,
        "lambda_l2": information,
        "min_data_per_group": 20,
        "boost_from_average": False,
        "num_threads": 1,
        "force_col_wise": n < 20_000,
        "force_row_wise": n >= 20_000,
        "deterministic": True,
    }


class Blend(Fitted):
    description = "penalised splines with early-stopped gradient boosting"

    def __init__(
        self, task: Task, encoded: Encoded, splits: Sequence[Ints], n_jobs: int | None
    ) -> None:
        super().__init__(task)
        self._encoded, self._n_splits = encoded, len(splits)
        self._n_jobs = n_jobs if len(task.target) >= MIN_THREADED_ROWS else 1
        seen, weight = task.target[task.train], task.weight[task.train]
        self._centre, self._scale = 0.0, 1.0
        if not task.binary:
            self._centre = float(np.average(seen, weights=weight))
            self._scale = float(np.sqrt(np.average((seen - self._centre) ** 2, weights=weight)))
        self._y = np.where(task.train, (task.target - self._centre) / (self._scale or 1.0), 0.0)
        self._folds: list[_Fold] = []
        with serial_blas(), progress("Fitting", len(splits)) as advance:
            is_dose = task.treatment is not None and not task.n_arms
            self._dose = Numeric.fit(np.asarray(task.treatment)) if is_dose else None
            parts = encoded.basis.parts
            labelled = [
                j for j, p in enumerate(parts) if isinstance(p, Categorical) and len(p.shares) > 1
            ]
            binned = lightgbm.Dataset(
                self._tree_input(encoded.bins, task.treatment),
                label=self._y,
                categorical_feature=labelled,
                params=_BINNING | {"num_threads": 1, "bin_construct_sample_cnt": 50_000},
            ).construct()
            for split in splits:
                self._folds += self._fit_split(binned, split)
                advance()

    def _tree_input(self, bins: Singles, treatment: Floats | None) -> Singles:
        if treatment is None:
            return bins
        column = treatment if self._dose is None else self._dose.bins(treatment)
        return np.concatenate([bins, column[:, None]], axis=1, dtype=np.float32)

    def _treatment(self, rows: Ints) -> Floats | None:
        return None if self.task.treatment is None else self.task.treatment[rows]

    def _start(self, binned: Any, split: Ints, number: int) -> _Fold:
        task, terms = self.task, self._encoded.terms
        train, test = (
            np.flatnonzero(task.train & (split != number)),
            np.flatnonzero(split == number),
        )
        smooth = fit_smooth(task, self._y, self._encoded.basis, terms, self._dose, train)
        subset = binned.subset(train).construct()
        subset.set_init_score(smooth.predict(terms, train, self._treatment(train)))
        subset.set_weight(task.weight[train])
        booster = lightgbm.Booster(_settings(task), subset)
        return _Fold(test, smooth, smooth.predict(terms, test, self._treatment(test)), booster)

    def _loss(self, fold: _Fold) -> float:
        y, linear = self._y[fold.test], fold.linear
        each = np.logaddexp(0, linear) - y * linear if self.task.binary else (y - linear) ** 2
        return float(np.sum(self.task.weight[fold.test] * each))

    def _advance(self, fold: _Fold) -> None:
        done = fold.booster.current_iteration()
        for _ in range(ROUNDS_PER_STEP):
            fold.booster.update()
        if fold.booster.current_iteration() > done:
            inputs = self._tree_input(self._encoded.bins[fold.test], self._treatment(fold.test))
            added = fold.booster.predict(
                inputs, start_iteration=done, raw_score=True, num_threads=1
            )
            fold.linear = fold.linear + added

    def _fit_split(self, binned: Any, split: Ints) -> list[_Fold]:
        numbers = range(int(split.max()) + 1)
        folds = parallel_map(
            lambda number: self._start(binned, split, number), numbers, self._n_jobs
        )
        best, kept = sum(map(self._loss, folds)), [(0, fold.linear) for fold in folds]
        for _ in range(MAX_STEPS):
            parallel_map(self._advance, folds, self._n_jobs)
            loss = sum(map(self._loss, folds))
            if loss < best:
                kept = [(fold.booster.current_iteration(), fold.linear) for fold in folds]
            if not loss < best * (1 - MIN_GAIN):
                break
            best = loss
        for fold, (n_trees, linear) in zip(folds, kept, strict=True):
            fold.n_trees, fold.linear = n_trees, linear
            # Reloading from text lets go of the training buffers.
            text = fold.booster.model_to_string(n_trees) if n_trees else None
            fold.booster = text and lightgbm.Booster(model_str=text)
        return folds

    def _linear(
        self, fold: _Fold, encoded: Encoded, rows: Ints, treatment: Floats | None
    ) -> Floats:
        linear = fold.smooth.predict(encoded.terms, rows, treatment)
        if fold.n_trees and len(rows):
            inputs = self._tree_input(encoded.bins[rows], treatment)
            linear += fold.booster.predict(inputs, raw_score=True, num_threads=1)
        return linear

    def _response(self, linear: Floats) -> Floats:
        return expit(linear) if self.task.binary else self._centre + self._scale * linear

    def _held_out(self, treatment: Floats | None) -> Floats:
        def one(fold: _Fold) -> Floats:
            linear = fold.linear.copy()
            if treatment is not None:
                changed = treatment[fold.test] != self._treatment(fold.test)
                rows = fold.test[changed]
                linear[changed] = self._linear(fold, self._encoded, rows, treatment[rows])
            return self._response(linear)

        total = np.zeros(len(self._y))
        with serial_blas():
            for fold, values in zip(
                self._folds, parallel_map(one, self._folds, self._n_jobs), strict=True
            ):
                total[fold.test] += values
        return total / self._n_splits

    def _predict(self, features: Features, treatment: Floats | None) -> Floats:
        encoded, rows = Encoded(features, self._encoded.basis), np.arange(len(features))
        with serial_blas():
            each = parallel_map(
                lambda fold: self._response(self._linear(fold, encoded, rows, treatment)),
                self._folds,
                self._n_jobs,
            )
        mean: Floats = np.mean(each, axis=0)
        return mean
