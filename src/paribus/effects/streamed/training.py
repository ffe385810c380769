"""The sample that trains a streamed analysis, and its models as they are sent to the batches."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from paribus.data import Dataset, Floats, Ints, Sampling
from paribus.data.sampling import HASHED_ROWS, Keys, draws, generator, totals
from paribus.data.streams import Stream
from paribus.effects.question import Question
from paribus.effects.roles import Arms, Outcome
from paribus.effects.scores import Assignment
from paribus.effects.study import Study
from paribus.learning import CrossFitter
from paribus.learning.cells import MIN_CELL
from paribus.learning.crossfit import N_FOLDS, as_probabilities
from paribus.learning.scoring import Scorer


@dataclass(frozen=True, eq=False)
class Folds:
    """A hash of each row's position or cluster, as in memory.

    A few clusters would fall unevenly that way, so those in the sample are dealt out as in memory,
    and listed in `keys`.
    """

    random_state: int
    keys: Keys | None = None
    dealt: Ints | None = None

    @classmethod
    def of(cls, sampling: Sampling, arms: Ints, random_state: int) -> Folds:
        if sampling.cluster is None:
            return cls(random_state)
        fold = sampling.folds(N_FOLDS, generator(random_state, 0), arms)
        keys, first = np.unique(sampling.stable_keys, return_index=True)
        hashed = cls(random_state)
        if len(keys) > HASHED_ROWS and np.array_equal(hashed(sampling), fold):
            return hashed
        return cls(random_state, keys, fold[first])

    def __call__(self, sampling: Sampling) -> Ints:
        keys = sampling.stable_keys
        fold = (draws(keys, generator(self.random_state, 0)) * N_FOLDS).astype(np.intp)
        if self.keys is not None and self.dealt is not None:
            place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            return np.where(self.keys[place] == keys, self.dealt[place], fold)
        if sampling.cluster is None:
            # The pieces of a row go to folds one after another.
            fold = (fold + np.arange(len(keys)) - np.searchsorted(keys, keys)) % N_FOLDS
        return fold


def in_pieces(dataset: Dataset) -> Dataset:
    """Each row's units cut into a piece for each fold, since they are independent."""
    counts = dataset.sampling.counts
    if counts is None or dataset.sampling.cluster is not None:
        return dataset
    return dataset.cut(np.minimum(counts, N_FOLDS))


def _chances(sizes: Floats, room: float) -> Floats:
    """Each arm's chance of being sampled: equal, but that no arm gets under half an equal share."""
    least = np.minimum(room / (2 * len(sizes)) / sizes, 1)
    common = min(room / sizes.sum(), 1.0)
    for _ in sizes:
        raised = least > common
        if not raised.all():
            common = min((room - np.sum(least * sizes * raised)) / np.sum(sizes * ~raised), 1.0)
    return np.asarray(np.maximum(least, common))


@dataclass(frozen=True, eq=False)
class SampleFitter(CrossFitter):
    fold: Ints | None = None

    @cached_property
    def splits(self) -> list[Ints]:
        assert self.fold is not None
        return [self.fold]

    @cached_property
    def cells(self) -> Ints | None:
        """A stratum that lacks an arm in the sample may have it in the table, at no chance."""
        cells, arms = super().cells, self.strata
        if cells is None or arms is None:
            return cells
        n_arms = int(arms.max()) + 1
        sizes = np.bincount(cells * n_arms + arms, minlength=(int(cells.max()) + 1) * n_arms)
        return cells if sizes.min() >= MIN_CELL or not cells.any() else None


@dataclass(frozen=True, eq=False)
class Training(Study):
    """A study of the sample, in which arm `a` was drawn with `chances[a]`.

    Its weights undo that. Its models are fitted without them, to make full use of a rare arm: the
    mean outcomes in each arm need no correction, and Bayes' rule corrects the propensities.
    """

    chances: Floats = field(kw_only=True)
    drawn: Sampling = field(kw_only=True)
    folds: Folds = field(kw_only=True)
    n_whole: int = field(kw_only=True)

    @classmethod
    def drawn_from(
        cls, question: Question, stream: Stream, covariates: tuple[str, ...]
    ) -> Training:
        name, held = question.treatment, stream.census.values[question.treatment]
        sizes = held.units
        # Each further arm has its own predictions and scores.
        chances = _chances(sizes, stream.capacity / (1 + max(len(sizes) - 2, 0) / 8))
        sample = in_pieces(stream.draw(lambda batch: chances[batch[name].codes]))
        arms = Arms.read(sample[name], question.treated, question.control)
        outcome, drawn = Outcome.read(sample[question.outcome], question.positive), sample.sampling
        chances = chances[[sample[name].labels.index(label) for label in arms.labels]]
        if np.ptp(chances):
            weights = (chances.min() / chances)[arms.codes] * (
                1 if drawn.weights is None else drawn.weights
            )
            sample = replace(sample, sampling=replace(drawn, weights=weights))
        folds = Folds.of(drawn, arms.codes, question.random_state)
        return cls(
            question,
            sample,
            covariates,
            arms,
            outcome,
            chances=chances,
            drawn=drawn,
            folds=folds,
            n_whole=stream.extent.n_rows,
        )

    @cached_property
    def fitter(self) -> CrossFitter:
        usual = {f.name: getattr(super(Training, self).fitter, f.name) for f in fields(CrossFitter)}
        own = {"sampling": self.drawn, "n_whole": self.n_whole, "fold": self.folds(self.drawn)}
        usual.update(own)
        return SampleFitter(**usual)

    def _propensity(self) -> Floats:
        return _undrawn(super()._propensity(), self.chances)

    def enrichment(self, arm: int) -> float:
        return float(self.chances[arm] / self.sampling.mean(self.chances[self.arms.codes]))


def _undrawn(propensity: Floats, chances: Floats) -> Floats:
    """The propensities in the table, from those in a sample that drew the arms with `chances`."""
    if not np.ptp(chances):
        return propensity
    odds = propensity / chances
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Models:
    """What it takes to score any row. The `scorer` holds the model of the outcome, then that of
    its being recorded if it is `censored`, then those of the arms unless `shares` is their chance.
    """

    covariates: tuple[str, ...]
    scorer: Scorer
    folds: Folds
    compared: list[int]
    censored: bool
    chances: Floats
    shares: Floats | None

    @classmethod
    def of(cls, study: Training) -> Models:
        recorded = [] if study.follow_up is None else [study.follow_up.model]
        scorer = Scorer.of([study.predictions.model, *recorded, *study.arm_models])
        shares = None if study.arm_models else totals(study.arms.codes, study.sampling.mass)
        compared = sorted(study.arms.compared)
        return cls(
            study.covariates, scorer, study.folds, compared, bool(recorded), study.chances, shares
        )

    def __call__(self, batch: Dataset) -> tuple[Assignment, Floats]:
        """Each row's chances, and its mean outcome under each arm, by models that never saw it."""
        outcome, *others = self.scorer(batch.features(self.covariates), self.folds(batch.sampling))
        means, followed = (np.ones((len(batch), len(self.chances)), order="F") for _ in range(2))
        means[:, self.compared] = outcome.T
        if self.censored:
            followed[:, self.compared] = others.pop(0).T
        if self.shares is not None:
            return Assignment(np.tile(self.shares, (len(batch), 1)), followed), means
        propensity = as_probabilities([each[0] for each in others])
        return Assignment(_undrawn(propensity, self.chances), followed), means
