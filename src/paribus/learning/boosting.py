"""LightGBM on every fold at once, stopped on the folds' pooled held-out loss.

So no rows are set aside for early stopping, and where trees add nothing none are kept.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from paribus.data import Floats, Ints, Mask
from paribus.learning.basis import Bins
from paribus.learning.task import VAST, Task
from paribus.runtime.cluster import spread
from paribus.runtime.imports import lightgbm
from paribus.runtime.threads import interruptible, parallel_map, thread_count

ROUNDS_PER_STEP = 8
MAX_ROUNDS = 480
# A step must lower the held-out loss by this share to count as progress.
MIN_GAIN = 3e-4
LARGE = 20_000
HUGE = 100_000

_BINNING = {
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "bin_construct_sample_cnt": 20_000,
    "num_threads": 1,  # a process-wide setting in LightGBM, so it must never vary
    "verbose": -1,
}


def _settings(task: Task) -> dict[str, Any]:
    n = float(task.train.sum())
    # A leaf needs about ten rows' worth of information, so a rare class cannot be memorised.
    information = 2.5 if task.binary else 10.0
    return _BINNING | {
        "objective": "binary" if task.binary else "regression",
        "metric": "none",
        "learning_rate": 0.15 if n < LARGE else 0.2,
        "num_leaves": int(np.clip(np.sqrt(n) / 8, 6, 24)),
        "min_data_in_leaf": int(np.clip(np.sqrt(n) / 3, 8, 100)),
        "min_sum_hessian_in_leaf": information / 2,
        "lambda_l2": information,
        "min_data_per_group": 20,
        "boost_from_average": False,
        "force_col_wise": n < LARGE,
        "force_row_wise": n >= LARGE,
        "deterministic": True,
    }


@dataclass(frozen=True, eq=False)
class Trees:
    """One fold's trees, if any, and what they add at its held-out rows."""

    booster: Any
    held_out: Floats

    @classmethod
    def of(cls, booster: Any, rounds: int, held_out: Floats) -> Trees:
        """Keep the first `rounds` trees. Reloading them lets go of the training buffers."""
        if not rounds:
            return cls(None, held_out)
        return cls(lightgbm().Booster(model_str=booster.model_to_string(rounds)), held_out)


class _Grower:
    """The inputs, binned once for all folds and repeats, and once more on each worker."""

    def __init__(self, task: Task, inputs: Bins, y: Floats, categorical: list[int]) -> None:
        self._weight, self._settings = task.weight, _settings(task)
        self._inputs, self._y, self._categorical = inputs, y, categorical
        self._binned = self._bin()
        self.can_split = any(self._binned.feature_num_bin(j) > 1 for j in range(inputs.shape[1]))

    def _bin(self) -> Any:
        dataset = lightgbm().Dataset(
            self._inputs,
            label=self._y,
            categorical_feature=self._categorical,
            params=dict(_BINNING),
        )
        return interruptible(dataset.construct) if self._inputs.size > 5e6 else dataset.construct()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_binned"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._binned = self._bin()

    def begin(self, rows: Mask, start: Floats) -> Any:
        train = np.flatnonzero(rows)
        subset = self._binned.subset(train.tolist()).construct()
        subset.used_indices = None  # a Python list of every row, no longer needed
        subset.set_init_score(start[train])
        if np.any((weight := self._weight[train].astype(np.float32)) != 1):
            subset.set_weight(weight)
        return lightgbm().Booster(self._settings, subset)

    def grow(self, booster: Any, test: Ints, rounds: int) -> Floats:
        """Add trees, and return what they add at the `test` rows."""
        booster.reset_parameter({"verbose": -1})  # LightGBM's log level is kept for each thread
        done = booster.current_iteration()
        for _ in range(rounds):
            booster.update()
        if booster.current_iteration() == done:
            return np.zeros(len(test))
        if len(self._y) > VAST:
            from paribus.learning.lookup import Lookup

            return Lookup.of(booster, done).predict(self._inputs[test])
        options = {"start_iteration": done, "raw_score": True, "num_threads": 1}
        return np.asarray(booster.predict(self._inputs[test], **options))

    def follow(self, rounds: int, fold: tuple[Mask, Ints, Floats]) -> Trees:
        """The trees of a fold whose number of `rounds` is settled."""
        train, test, start = fold
        if not rounds:
            return Trees(None, np.zeros(len(test)))
        booster = self.begin(train, start)
        return Trees.of(booster, rounds, self.grow(booster, test, rounds))


class Booster:
    def __init__(
        self, task: Task, inputs: Bins, y: Floats, categorical: list[int], n_jobs: int | None
    ) -> None:
        self._grower, self._n_jobs = _Grower(task, inputs, y, categorical), n_jobs

    def fit(
        self,
        folds: Sequence[tuple[Mask, Ints]],
        starts: Floats,
        loss: Callable[[Floats], float],
    ) -> list[Trees]:
        """Boost each fold, a pair of training and held-out rows, from its `starts` at all rows.

        `loss` judges the held-out predictions of all the folds, put together.
        """
        grower, n = self._grower, starts.shape[1]
        if not grower.can_split:  # LightGBM would raise an error
            return [Trees(None, np.zeros(len(test))) for _, test in folds]

        def grow(k: int) -> None:
            added[folds[k][1]] += grower.grow(boosters[k], folds[k][1], step)

        # On large data two folds settle the number of trees, and only they are held at once.
        huge = n > HUGE
        leaders, step = range(2 if huge else len(folds)), ROUNDS_PER_STEP // (2 if huge else 1)
        boosters = parallel_map(
            lambda k: grower.begin(folds[k][0], starts[k]), leaders, self._n_jobs
        )
        base, added = np.zeros(n), np.zeros(n)
        for (_, test), start in zip(folds, starts, strict=True):
            base[test] = start[test]
        best, kept, rounds = loss(base), added.copy(), 0
        # Where gains are this small, one step can fail by chance.
        step *= 2 if n > VAST else 1
        gain = MIN_GAIN * min(1.0, VAST / n) * len(leaders) / len(folds)
        for total in range(step, MAX_ROUNDS + 1, step):
            parallel_map(grow, leaders, self._n_jobs)
            current = loss(base + added)
            if current < best:
                kept, rounds = added.copy(), total
            if not current < best * (1 - gain):
                break
            best = current
        trees = [Trees.of(boosters[k], rounds, kept[folds[k][1]]) for k in leaders]
        boosters.clear()
        rest = [(*folds[k], starts[k]) for k in range(len(leaders), len(folds))]
        run = spread if rounds and rest else parallel_map
        # Each fold that is boosted holds buffers for all its rows.
        threads = min(thread_count(self._n_jobs), len(leaders) if n > VAST else len(folds))
        return trees + run(partial(grower.follow, rounds), rest, threads)
