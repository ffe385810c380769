"""The linear tests on a stream: each environment's rows give way to a few stand-ins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import Dataset, Floats, Ints, Sampling
from paribus.data.streams import Stream
from paribus.data.streams.clouds import Cloud, clouds, gathered
from paribus.invariance.moments import MOST_TERMS
from paribus.invariance.problem import Design, Problem, Rows, pose, strays
from paribus.runtime.threads import serial_blas

# The sample is only for checks. Every environment gives it this many rows, or all that it has.
MOST_SAMPLED, FEWEST_SAMPLED = 500_000, 100


@dataclass(frozen=True, eq=False)
class Summarised(Problem):
    """Its `dataset` is a sample, and its rows are stand-ins with each environment's count, means
    and covariances, so that every least-squares fit on them is the fit on the whole table."""

    stream: Stream = field(kw_only=True)

    @cached_property
    def inspected(self) -> Problem:
        return Problem(**{f.name: getattr(self, f.name) for f in fields(Problem)})

    def _on_batches(self, function: Callable[[Problem], Any]) -> Callable[[Dataset], Any]:
        """What is sent to the batches holds none of the sample's rows."""
        roles = self.outcome, self.environment, self.predictors, self.event

        def apply(batch: Dataset) -> Any:
            with serial_blas():
                return function(Problem(batch, *roles))

        return apply

    @cached_property
    def _stand_ins(self) -> Rows:
        def summary(part: Problem) -> dict[int, Cloud]:
            return clouds(part.columns()[0], part.sampling.units, part.codes, keep=0)

        found = gathered(self.stream.map(self._on_batches(summary), "Summing"))
        points, counts = zip(*(cloud.units() for cloud in found.values()), strict=True)
        codes = np.repeat(list(found), list(map(len, counts)))
        return Rows(np.concatenate(points), codes, np.concatenate(counts))

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(len(self._stand_ins.units), self._stand_ins.units)

    @property
    def codes(self) -> Ints:
        return self._stand_ins.codes

    @cached_property
    def y(self) -> Floats:
        return self._stand_ins.matrix[:, -1]

    @cached_property
    def sizes(self) -> Floats:
        return self.stream.census.values[self.environment].units

    @cached_property
    def design(self) -> Design:
        named = self.inspected.design
        return Design.of(self._stand_ins.matrix, self.sampling.mass, named.terms, named.owner)

    def real_rows(self) -> Rows:
        """The sample, standing for the whole table."""
        sample, design = self.inspected, self.design
        units = sample.sampling.units * (self.sizes / sample.sizes)[sample.codes]
        return Rows((sample.columns()[0] - design.centre) / design.scale, sample.codes, units)

    def total(self, function: Callable[[Rows], Any]) -> Any:
        centre, scale = self.design.centre, self.design.scale

        def apply(part: Problem) -> Any:
            return function(
                Rows((part.columns()[0] - centre) / scale, part.codes, part.sampling.units)
            )

        return self.stream.total(self._on_batches(apply))

    def using(self, predictors: Iterable[str]) -> Problem:
        fewer, (matrix, codes, units) = super().using(predictors), self._stand_ins
        kept = np.isin(self.predictors, fewer.predictors)[self.design.owner]
        vars(fewer)["_stand_ins"] = Rows(matrix[:, np.append(kept, True)], codes, units)
        return fewer


def pose_stream(
    stream: Stream, outcome: str, environment: str, predictors: Sequence[str], positive: object
) -> Problem | None:
    """As `pose`, or None where the test needs more than sums."""
    values, plain = (
        stream.census.values,
        not stream.extent.weighted and not stream.extent.n_clusters,
    )
    two_valued = outcome in values and len(values[outcome].distinct) <= 2
    if not plain or two_valued or positive is not None or environment not in values:
        return None
    held, column = values[environment], stream.outline[environment]
    small, reason = strays(replace(column, values=held.distinct), held.units)
    if small.mean() >= 0.5:
        return None
    if small.any():
        stream = stream.drop(
            lambda batch: np.isin(batch[environment].values, held.distinct[small]), reason
        )
    units = stream.census.values[environment].units
    chances = np.maximum(min(stream.capacity, MOST_SAMPLED) / units.sum(), FEWEST_SAMPLED / units)
    sample = stream.draw(lambda batch: chances[batch[environment].codes])
    problem = pose(sample, outcome, environment, predictors, positive)
    tails = " and the allowance for heavy tails" * (len(problem.design.terms) >= MOST_TERMS)
    note = (
        f"All {stream.extent.n_rows:,} rows were summed, in batches. The checks{tails} used "
        f"{stream.portion(sample)}."
    )
    problem = replace(problem, dataset=problem.dataset.noting(note))
    return Summarised(**{f.name: getattr(problem, f.name) for f in fields(Problem)}, stream=stream)
