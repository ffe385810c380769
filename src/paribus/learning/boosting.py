"""LightGBM on every fold at once, stopped on the folds' pooled held-out loss.

So no rows are set aside for early stopping, and where trees add nothing none are kept.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from paribus.data import Floats, Ints
from paribus.learning.basis import Singles
from paribus.learning.task import Task
from paribus.runtime.threads import parallel_map, thread_count

ROUNDS_PER_STEP = 8
MAX_STEPS = 60
# A step must lower the held-out loss by this share to count as progress.
MIN_GAIN = 3e-4
LARGE = 20_000

_BINNING = {
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "bin_construct_sample_cnt": 20_000,
    "num_threads": 1,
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

    def predict(self, inputs: Singles) -> Floats:
        if self.booster is None or not len(inputs):
            return np.zeros(len(inputs))
        return np.asarray(self.booster.predict(inputs, raw_score=True, num_threads=1))


class Booster:
    """Bins the inputs once, for all folds and repeats."""

    def __init__(
        self, task: Task, inputs: Singles, y: Floats, categorical: list[int], n_jobs: int | None
    ) -> None:
        self._task, self._inputs, self._n_jobs = task, inputs, n_jobs
        self._binned = lightgbm.Dataset(
            inputs,
            label=y,
            categorical_feature=categorical,
            params=_BINNING | {"num_threads": thread_count(n_jobs)},
        ).construct()

    def fit(
        self,
        folds: Sequence[tuple[Ints, Ints]],
        starts: Sequence[Floats],
        loss: Callable[[Floats], float],
    ) -> list[Trees]:
        """Boost each fold, a pair of training and held-out rows, from its `starts` at all rows.

        `loss` judges the held-out predictions of all the folds, put together.
        """
        weight, settings = self._task.weight, _settings(self._task)

        def begin(k: int) -> Any:
            train = folds[k][0]
            subset = self._binned.subset(train).construct()
            subset.set_init_score(starts[k][train]).set_weight(weight[train])
            return lightgbm.Booster(settings, subset)

        def advance(k: int) -> None:
            booster, test = boosters[k], folds[k][1]
            done = booster.current_iteration()
            for _ in range(ROUNDS_PER_STEP // (2 if len(weight) > 5 * LARGE else 1)):
                booster.update()
            if booster.current_iteration() > done:
                added[test] += booster.predict(
                    self._inputs[test], start_iteration=done, raw_score=True, num_threads=1
                )

        numbers = range(len(folds))
        boosters = parallel_map(begin, numbers, self._n_jobs)
        base, added = np.zeros(len(weight)), np.zeros(len(weight))
        for (_, test), start in zip(folds, starts, strict=True):
            base[test] = start[test]
        best, kept, sizes = loss(base), added.copy(), [0] * len(folds)
        for _ in range(MAX_STEPS):
            parallel_map(advance, numbers, self._n_jobs)
            current = loss(base + added)
            if current < best:
                kept, sizes = added.copy(), [booster.current_iteration() for booster in boosters]
            if not current < best * (1 - MIN_GAIN):
                break
            best = current
        # Reloading from text lets go of the training buffers.
        texts = [b.model_to_string(n) if n else None for b, n in zip(boosters, sizes, strict=True)]
        return [
            Trees(text and lightgbm.Booster(model_str=text), kept[test])
            for text, (_, test) in zip(texts, folds, strict=True)
        ]
