"""The default learner: a penalised smooth model, blended with boosted trees.

The smooth model is steady on small data and in sparse corners. Trees are boosted on what it
leaves, to catch steps and interactions. Where they do catch something and rows are too few for
them to undo the smooth model's ripples, trees are also grown from nothing, and the two
predictions are mixed in the proportion that does best on held-out rows.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from paribus.data import Floats, Ints, Mask
from paribus.learning.basis import Categorical, Encoded, Numeric
from paribus.learning.boosting import HUGE, LARGE, Booster, Trees
from paribus.learning.predictor import BlendPredictor, FoldModel, smoothed, tree_input
from paribus.learning.ridge import softplus
from paribus.learning.smooth import Lesson, Smooth, fit_smooth
from paribus.learning.task import VAST, Fitted, Task
from paribus.runtime.cluster import active_client, spread_each
from paribus.runtime.progress import progress
from paribus.runtime.threads import parallel_map, serial_blas

# Below this many rows, threads cost more than they save.
MIN_THREADED_ROWS = 3000
MAX_STRETCH = 1.3
# Trees alone flatten out in the tails, where weights are heaviest, so they are mixed in only if
# they lower the loss by this share.
CLEAR_GAIN = 0.01


def _best(loss: Callable[[float], float], low: float, high: float) -> float:
    """The minimum of a convex loss on a grid of 0.02, where rounding errors cannot move it."""
    grid = np.arange(low, high + 0.01, 0.02).tolist()
    return float(
        grid[
            bisect_left(
                range(len(grid) - 1), True, key=lambda i: loss(grid[i + 1]) >= loss(grid[i])
            )
        ]
    )


def _fit_serially(lesson: Lesson) -> Smooth:
    with serial_blas():
        return fit_smooth(lesson)


@dataclass(frozen=True, eq=False)
class _Fold:
    """A model, with the rows that it did not see and its linear predictor at them."""

    test: Ints
    held_out: Floats
    model: FoldModel


class Blend(Fitted):
    description = "penalised splines with early-stopped gradient boosting"
    predictor: BlendPredictor

    def __init__(
        self, task: Task, encoded: Encoded, splits: Sequence[Ints], n_jobs: int | None
    ) -> None:
        super().__init__(task)
        self._encoded, self._n_splits = encoded, len(splits)
        self._n_jobs = n_jobs if len(task.target) >= MIN_THREADED_ROWS else 1
        seen, weight = task.target[task.train], task.weight[task.train]
        mean = float(np.average(seen, weights=weight))
        centre, scale, self._base = 0.0, 1.0, float(logit(np.clip(mean, 1e-9, 1 - 1e-9)))
        if not task.binary:
            centre, self._base = mean, 0.0
            scale = float(np.sqrt(np.average((seen - mean) ** 2, weights=weight)))
        self._y = np.where(task.train, (task.target - centre) / (scale or 1.0), 0.0)
        self._folds: list[_Fold] = []
        with serial_blas(), progress("Fitting", len(splits)) as advance:
            is_dose = task.treatment is not None and not task.n_arms
            self._dose = Numeric.fit(np.asarray(task.treatment)) if is_dose else None
            labelled = [
                j
                for j, part in enumerate(encoded.basis.parts)
                if isinstance(part, Categorical) and len(part.shares) > 1
            ]
            inputs = tree_input(encoded.bins, task.treatment, self._dose)
            booster = Booster(task, inputs, self._y, labelled, self._n_jobs)
            for split in splits:
                self._folds += self._fit_split(booster, split)
                advance()
        models = tuple(fold.model for fold in self._folds)
        self.predictor = BlendPredictor(
            encoded.basis, self._dose, task.binary, centre, scale, models, self._n_jobs
        )

    def _loss(self, linear: Floats) -> float:
        y = self._y
        each = softplus(linear) - y * linear if self.task.binary else (y - linear) ** 2
        return float(np.sum(self.task.weight * each))

    def _fit_split(self, booster: Booster, split: Ints) -> list[_Fold]:
        task, encoded, everyone = self.task, self._encoded, np.arange(len(split))
        rows = [
            (task.train & (split != k), np.flatnonzero(split == k))
            for k in range(int(split.max()) + 1)
        ]

        def lesson(pair: tuple[Mask, Ints]) -> Lesson:
            return Lesson.of(task, self._y, encoded, self._dose, np.flatnonzero(pair[0]))

        def boosted(starts: Floats) -> tuple[list[Trees], Floats]:
            trees, held_out = (
                booster.fit(rows, starts, self._loss),
                np.empty(len(split)),
            )
            for (_, test), start, part in zip(rows, starts, trees, strict=True):
                held_out[test] = start[test] + part.held_out
            return trees, held_out

        if len(split) >= LARGE and active_client() is not None:
            smooths = list(spread_each(_fit_serially, map(lesson, rows)))
        else:
            # On large data these fits are the peak of the memory.
            n_jobs = 1 if len(split) > HUGE else self._n_jobs
            smooths = parallel_map(lambda pair: fit_smooth(lesson(pair)), rows, n_jobs)
        starts = smoothed(smooths, encoded, everyone, task.treatment, self._n_jobs)
        on_top, held_out = boosted(starts)
        share, alone = 1.0, on_top
        smooth_loss = self._loss(starts[split, everyone])
        if len(split) < LARGE and self._loss(held_out) < (1 - CLEAR_GAIN) * smooth_loss:
            alone, other = boosted(np.full_like(starts, self._base))
            best = _best(lambda s: self._loss(s * held_out + (1 - s) * other), 0, 1)
            mixed = best * held_out + (1 - best) * other
            if self._loss(mixed) < (1 - CLEAR_GAIN) * self._loss(held_out):
                share, held_out = best, mixed
        # Early stopping leaves predictions too timid, and few clusters leave them too bold.
        least = 0.0 if task.binary and task.treatment is None else 1.0
        centred = held_out - self._base
        stretch = _best(lambda s: self._loss(self._base + s * centred), least, MAX_STRETCH)
        first, second = stretch * share, stretch * (1 - share)
        folds = []
        for (_, test), smooth, a, b in zip(rows, smooths, on_top, alone, strict=True):
            parts = ((first, a.booster), (second, b.booster))
            trees = tuple(part for part in parts if part[0] and part[1] is not None)
            model = FoldModel((1 - first) * self._base, first, smooth, trees)
            folds.append(_Fold(test, self._base + stretch * centred[test], model))
        return folds

    def _held_out(self, treatment: Floats | None) -> Floats:
        def one(fold: _Fold) -> Floats:
            linear = fold.held_out.copy()
            if treatment is not None:
                changed = (treatment != self.task.treatment)[fold.test]
                rows = fold.test[changed]
                model = fold.model.hastened() if len(self._y) > VAST else fold.model
                [linear[changed]] = self.predictor.linear(
                    [model], self._encoded, rows, treatment[rows]
                )
            return self.predictor.response(linear)

        total = np.zeros(len(self._y))
        with serial_blas():
            each = parallel_map(one, self._folds, self._n_jobs)
        for fold, values in zip(self._folds, each, strict=True):
            total[fold.test] += values
        return total / self._n_splits
