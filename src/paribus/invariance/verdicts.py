"""What a test of invariance says about many sets at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from paribus.data import Floats, Ints

# A confidence set, as the ends of its intervals.
Pieces = list[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Verdicts:
    """For each set that was tested, its p-value and the pooled fit's error.

    `misfit` orders sets from the most to the least invariant where p-values have run out of
    digits. `reach` has two rows: the lowest and the highest value of each term's coefficient in
    the intervals of the accepted sets.
    """

    masks: Ints
    p_values: Floats
    errors: Floats
    misfit: Floats
    reach: Floats | None = None

    @classmethod
    def joined(cls, parts: Iterable[Verdicts]) -> Verdicts:
        every = list(parts)
        reaches = np.array([part.reach for part in every if part.reach is not None])
        return cls(
            np.concatenate([part.masks for part in every]),
            np.concatenate([part.p_values for part in every]),
            np.concatenate([part.errors for part in every]),
            np.concatenate([part.misfit for part in every]),
            np.array([reaches[:, 0].min(0), reaches[:, 1].max(0)]) if len(reaches) else None,
        )


@dataclass(frozen=True, eq=False)
class Findings:
    """A finished search: `fitted` predicts from any set; `pieces` has an entry for each term."""

    verdicts: Verdicts
    fitted: Callable[[int], Floats]
    pieces: list[Pieces]


def reach_of(coefficients: Floats, margins: Floats) -> Floats:
    """The ends of the union of intervals, given a row for each accepted set."""
    low, high = coefficients - margins, coefficients + margins
    return np.array([low.min(axis=0, initial=np.inf), high.max(axis=0, initial=-np.inf)])


def smallest_of(p_values: Floats, tested: Floats | int) -> Floats:
    """Šidák's p-value for the smallest of `tested` p-values, which lie along the first axis."""
    smallest = p_values.min(axis=0)
    combined = -special.expm1(np.maximum(tested, 1) * special.log1p(-smallest))
    return np.asarray(combined, dtype=np.float64)
