"""What every estimated effect has, whichever strategy gave it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from paribus.data import Dataset
from paribus.data.streams import extent_of
from paribus.effects.question import Question
from paribus.effects.reproduce import data_section, reproduce_section
from paribus.errors import DataError
from paribus.results import Block, Bullets, Check, Result, Section, Text
from paribus.stats.estimate import Estimate


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Effect(Result):
    """The effect of a treatment on an outcome.

    `value` is the estimate with its influence values, and None where the answer is not one
    number. `reason` says why this strategy was taken and `description` what was computed.
    `n_training_rows` is the size of the sample that trained the models, if the data were streamed.
    """

    question: Question
    dataset: Dataset
    value: Estimate | None
    method: str
    reason: str
    description: str
    adjusted_for: tuple[str, ...]
    assumptions: tuple[str, ...]
    n_training_rows: int | None = None

    @abstractmethod
    def opening(self) -> Sequence[Block]:
        """The first section, led by the answer in one sentence."""

    @property
    @abstractmethod
    def checks(self) -> Sequence[Check]:
        """The checks that were run, each with its verdict."""

    def evidence(self) -> Sequence[Section]:
        """The sections between the answer and the checks."""
        return ()

    def diagnostics(self) -> Sequence[Block]:
        """The figures and tables behind the checks."""
        return ()

    def no_single_number(self) -> str:
        """Why `value` is None, and what to ask for instead."""
        return "This answer is not one number. Print the result to see it."

    def _one(self) -> Estimate:
        if self.value is None:
            raise DataError(self.no_single_number())
        return self.value

    @property
    def estimate(self) -> float:
        """The effect, on the scale that was asked for. An error if it is not one number."""
        return self._one().estimate

    @property
    def std_error(self) -> float:
        return self._one().std_error

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval at `level`, as (low, high)."""
        return self._one().interval

    @property
    def p_value(self) -> float:
        """Two-sided, against no effect."""
        return self._one().p_value

    @property
    def notes(self) -> tuple[str, ...]:
        """What was recoded or dropped."""
        return self.dataset.notes

    @property
    def title(self) -> str:
        return f"What is the effect of {self.question.treatment} on {self.question.outcome}?"

    def sections(self) -> Sequence[Section]:
        return [
            Section("Answer", self.opening()),
            *self.evidence(),
            Section("Checks", [*self.checks, *self.diagnostics()]),
            Section("What this rests on", [Bullets(self.assumptions)]),
            data_section(self.dataset),
            Section("Method", [Text(f"{self.reason} {self.description}")]),
            reproduce_section("estimate_effect", "effect", self.dataset, self.question.given()),
        ]

    def facts(self) -> dict[str, Any]:
        question, extent = self.question, extent_of(self.dataset)
        names = () if self.value is None else ("estimate", "std_error", "interval", "p_value")
        return {name: getattr(self, name) for name in names} | {
            "level": question.level,
            "treatment": question.treatment,
            "outcome": question.outcome,
            "target": question.target,
            "scale": question.scale,
            "method": self.method,
            "reason": self.reason,
            "adjusted_for": self.adjusted_for,
            "answer": next(block.text for block in self.opening() if isinstance(block, Text)),
            "checks": self.checks,
            "assumptions": self.assumptions,
            "n_units": extent.n_units,
            "n_clusters": extent.n_clusters,
            "n_training_rows": self.n_training_rows,
            "notes": self.notes,
            "random_state": question.random_state,
            "fingerprint": self.dataset.fingerprint,
        }
