"""An analysis whose estimates come from every row, and whose checks from the training sample."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from paribus.data import Floats, Label, Sampling
from paribus.data.sampling import lots, thinned
from paribus.data.streams import Stream
from paribus.effects.analysis import Analysis, Pair, embedded, subgroups_of
from paribus.effects.overlap import MIN_EFFECTIVE_SIZE
from paribus.effects.scores import contrast, corrected_mean, normalised, self_weight_inflation
from paribus.effects.streamed import terms as t
from paribus.effects.streamed.terms import Scored, place, score
from paribus.effects.streamed.training import Training
from paribus.effects.study import Study
from paribus.errors import NotEstimable
from paribus.learning.cells import MIN_CELL
from paribus.stats.estimate import Estimate

# Balance is checked with a column for every label, on at most so many rows and cells.
INSPECTED_ROWS, INSPECTED_CELLS = 200_000, 20_000_000


def _inspected(study: Training) -> Study:
    """The part of the sample that the figures and the check of balance look at."""
    width = sum(len(levels or [0]) for levels in study.features.schema.levels)
    most = min(INSPECTED_ROWS, INSPECTED_CELLS // max(width, 1)) / len(study.arms.labels)
    codes, drawn = study.arms.codes, study.sampling
    shares = np.minimum(most / np.bincount(codes, drawn.units), 1)
    # Lots of their own: those by which these rows were drawn are all low.
    turns = lots(np.arange(len(codes)), study.question.random_state + 1)
    units = thinned(drawn.units, shares[codes], turns)
    part = study.within(units > 0)
    weights = part.sampling.mass / part.sampling.units / shares[part.arms.codes]
    counts = None if drawn.counts is None else units[units > 0]
    sampling = replace(part.sampling, counts=counts, weights=weights / weights.max())
    return replace(part, dataset=replace(part.dataset, sampling=sampling))


def _per(total: Floats, among: Floats) -> Floats:
    """A unit's mean, from its terms: `Estimate.mean` weighs it by `among` again."""
    return np.divide(total, among, out=np.zeros(len(total)), where=among != 0)


@dataclass(frozen=True, eq=False)
class Whole(Analysis):
    scored: Scored = field(kw_only=True)

    @classmethod
    def of(cls, stream: Stream, sampled: Analysis) -> Whole:
        assert isinstance(sampled.study, Training)
        scored, study = score(stream, sampled.study), _inspected(sampled.study)
        whole = cls(study, sampled.method, sampled.method.fit(study), [], scored=scored)
        # The study's raw means are to be the whole table's.
        vars(study)["raw_means"] = {}
        sums = scored.units.sampling.units @ whole._terms
        for k, (arm, support) in enumerate(
            zip(sampled.study.arms.compared, sampled.supports, strict=True)
        ):
            effective = float(sums[place(k, t.RATIO)] ** 2 / scored.squares[k])
            size = float(scored.sizes[:, k].sum())
            if effective < min(MIN_EFFECTIVE_SIZE, size / 2):
                raise NotEstimable(
                    f"The outcome under {support.arm} would rest on about {effective:.1f} of its "
                    f"{size:,.0f} units. Restrict the data to units that could have had either "
                    "treatment, or use target='overlap'."
                )
            whole.supports.append(replace(support, effective_size=effective, size=size))
            whole.study.raw_means[arm] = (
                whole._mean(place(k, t.OUTCOME), place(k, t.SEEN)) + scored.centre
            )
        return whole

    @cached_property
    def _terms(self) -> Floats:
        return self.scored.units.within(None)

    def _mean(self, term: int, among: int | list[int]) -> Estimate:
        weight = self._terms[:, np.atleast_1d(among)].sum(axis=1)
        return Estimate.mean(_per(self._terms[:, term], weight), self.scored.units.sampling, weight)

    def _means(self, terms: Floats, sampling: Sampling) -> dict[int, Estimate]:
        means, members = {}, terms[:, t.MEMBERS]
        for k, arm in enumerate(self.study.arms.compared):
            own = terms[:, place(k, 0) :].T
            weights = normalised(own[t.RATIO], sampling)
            mean = corrected_mean(
                sampling,
                members,
                _per(own[t.PREDICTED], members),
                weights,
                _per(own[t.CORRECTION], own[t.RATIO]),
                self_weight_inflation(weights, sampling),
            )
            constant = not own[t.OUTCOME].any() or np.allclose(
                own[t.OUTCOME], own[t.SEEN], 1e-12, 0
            )
            means[arm] = self._finished(arm, mean + self.scored.centre, own[t.SEEN] != 0, constant)
        return means

    @cached_property
    def means(self) -> dict[int, Estimate]:
        return self._means(self._terms, self.scored.units.sampling)

    def spread(self) -> float:
        total, first, second = self.scored.outcomes
        return math.sqrt(second / total - (first / total) ** 2)

    def variances(self, pair: Pair) -> tuple[Estimate, Estimate]:
        compared = self.study.arms.compared
        seen = [place(k, t.SEEN) for k in range(len(compared))]
        treated, control = (
            self._mean(place(k, t.SQUARED_RATIO), t.ONE)
            / self._mean(place(k, t.RATIO), t.ONE).estimate ** 2
            for k in map(compared.index, pair)
        )
        return self._mean(t.SQUARED_RESIDUAL, seen), treated + control

    def subgroups(self, name: str, by: str) -> dict[Label, dict[Pair, Estimate] | str]:
        assert self.study.parent is not None
        scored, study = self.scored, self.study.parent[0]
        column = study.dataset[by]
        sampling = scored.units.sampling

        def effects(code: int) -> dict[Pair, Estimate]:
            terms = scored.units.within(code % len(scored.everyone))
            rows, sampled = np.asarray(terms.any(axis=1)), column.codes == code
            part = sampling.take(rows)
            for k, arm in enumerate(study.arms.compared):
                study.require_size(
                    arm, part.independent_among(terms[rows, place(k, t.SEEN)] != 0), MIN_CELL
                )
                if study.sampling.independent_among(study.seen(arm) & sampled) < MIN_CELL:
                    raise NotEstimable(
                        f"Too few of its rows with {study.arms.say(arm)} are in the sample for "
                        "their overlap to be checked. Raise memory=, or analyse it apart."
                    )
            Analysis.run(study.within(sampled), name)
            means = self._means(terms[rows], part)
            return {
                pair: embedded(
                    contrast(means[pair[0]], means[pair[1]], study.question.scale), rows, sampling
                )
                for pair in study.arms.pairs
            }

        return subgroups_of(column, scored.everyone, effects)
