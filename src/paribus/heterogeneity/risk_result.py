"""The answer of `risk_under_treatment`. It holds per-row risks, but shows aggregates only."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from paribus.data import Floats, Label, Schema
from paribus.effects.reproduce import data_section, reproduce_section
from paribus.heterogeneity.inputs import by_row, write_rows
from paribus.heterogeneity.learners import Effects
from paribus.heterogeneity.planning import Planned
from paribus.results import (
    Bullets,
    Chart,
    Check,
    Intervals,
    Panel,
    Result,
    Rule,
    Section,
    Table,
    Text,
    number,
    span,
)
from paribus.results.phrases import names
from paribus.stats.estimate import Estimate
from paribus.stats.wording import coverage

Finding = Literal["misleading", "distorted", "none"]
MAX_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Association:
    """How the outcome goes with one term, the others held fixed, ordinarily and under treatment.

    `trigger` is how the chance of any other arm goes with it. Slopes are per standard deviation,
    or from no to yes for a term of two values. A term is "distorted" if it sways the treatment and
    the two slopes differ, and "misleading" if the ordinary slope's direction is due to that.
    """

    feature: str
    term: str
    ordinary: Estimate
    under_treatment: Estimate
    trigger: Estimate
    finding: Finding


@dataclass(frozen=True, repr=False, eq=False)
class RiskUnderTreatment(Result):
    """`mean` is the population's outcome if all had the arm `under`; `observed_mean` is as seen."""

    planned: Planned
    arguments: Mapping[str, Any]
    under: Label
    mean: Estimate
    observed_mean: Estimate
    associations: tuple[Association, ...]
    models: tuple[Effects, Effects]

    @property
    def schema(self) -> Schema:
        """The features that new rows must have, with the labels seen at fit."""
        return self.planned.schema

    @property
    def binary(self) -> bool:
        """Whether the outcome is an event, so that predictions are probabilities."""
        return self.planned.study.outcome.binary

    def _predict(self, model: Effects, data: Any) -> Floats:
        if data is None:
            values = by_row(model(None), self.planned.study.dataset, self.planned.n_rows)
        else:
            values = model(self.schema.encode(data))
        return np.clip(values, 0, 1) if self.binary else values

    def predict(self, data: Any = None) -> Floats:
        """The risk under the chosen treatment for new rows, or cross-fitted for the data's own."""
        return self._predict(self.models[0], data)

    def predict_ordinary(self, data: Any = None) -> Floats:
        """The risk under whatever treatment such rows usually get."""
        return self._predict(self.models[1], data)

    @property
    def risk(self) -> Floats:
        return self.predict()

    @property
    def ordinary(self) -> Floats:
        return self.predict_ordinary()

    def _features(self, finding: Finding) -> tuple[str, ...]:
        return tuple(dict.fromkeys(a.feature for a in self.associations if a.finding == finding))

    @property
    def misleading_features(self) -> tuple[str, ...]:
        """The features whose apparent protection, or harm, comes from the treatment they sway."""
        return self._features("misleading")

    @property
    def distorted_features(self) -> tuple[str, ...]:
        """The other features whose strength the treatment changes."""
        return tuple(f for f in self._features("distorted") if f not in self.misleading_features)

    def predictions(self, data: Any = None) -> dict[str, Floats]:
        """The columns that `paribus predict` writes: both risks."""
        return {"under treatment": self.predict(data), "ordinary": self.predict_ordinary(data)}

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Write both predictions for each row as CSV, in the order of the data."""
        self.provenance.protect(path)
        return write_rows(path, self.predictions())

    @property
    def _arm(self) -> str:
        arms = self.planned.study.arms
        return arms.say(arms.labels.index(self.under))

    @property
    def title(self) -> str:
        return f"What is {self.planned.study.outcome.quantity} under {self._arm}?"

    @property
    def answer(self) -> str:
        outcome, (low, high) = self.planned.study.outcome, self.mean.interval
        if outcome.binary:
            low, high = max(low, 0), min(high, 1)
        text = (
            f"If everyone had {self._arm}, {outcome.quantity} would be "
            f"{outcome.level(self.mean.estimate)} ({coverage(self.mean.level)} interval "
            f"{outcome.level(low)} to {outcome.level(high)}), against "
            f"{outcome.level(self.observed_mean.estimate)} as treated."
        )
        if self.misleading_features:
            text += f" An ordinary prediction misreads {names(self.misleading_features)}."
        return text

    def _check(self, association: Association) -> Check:
        study = self.planned.study
        ordinary, under, trigger = (
            number(slope.estimate, 2, signed=True)
            for slope in (association.ordinary, association.under_treatment, association.trigger)
        )
        lower = association.ordinary.estimate < 0
        verdict = (
            f"The {'fall' if lower else 'rise'} is due to {study.arms.name}, not to the feature."
            if association.finding == "misleading"
            else "An ordinary prediction has its direction right but its strength wrong."
        )
        finding = (
            f"It goes with {ordinary} in {study.outcome.quantity} as treated, but {under} under "
            f"{self._arm}, and with {trigger} in the chance of another treatment. {verdict}"
        )
        return Check(f"Ordinary prediction from {association.term}", "contradicts", finding)

    def sections(self) -> Sequence[Section]:
        study = self.planned.study
        order = sorted(
            self.associations,
            key=lambda a: (
                a.finding != "misleading",
                a.finding == "none",
                -abs(a.ordinary.estimate - a.under_treatment.estimate),
            ),
        )[:MAX_SHOWN]
        checks = [self._check(a) for a in order if a.finding != "none"] or [
            Check(
                "Ordinary prediction",
                "cannot tell",
                "No feature is clearly distorted by the treatment that it triggers.",
            )
        ]
        method = (
            f"{self.planned.plan.reason} Both predictions are cross-fitted. Slopes come from "
            "linear regressions on all the features at once: of the outcome, and of its doubly "
            "robust score under the treatment. A feature is named only if it sways the treatment "
            "and its two slopes differ, after correcting for the number of terms."
        )
        return [
            Section("Answer", [Text(self.answer, lead=True)]),
            Section("What the treatment hides", [*checks, *self._comparison(order)]),
            Section("What this rests on", [Bullets(self.planned.assumptions)]),
            data_section(study.dataset),
            Section("Method", [Text(method)], detail=True),
            reproduce_section("risk_under_treatment", "risk", study.dataset, self.arguments),
        ]

    def _comparison(self, shown: Sequence[Association]) -> list[Table | Chart]:
        if not shown:
            return []
        sides = {
            "As treated": [a.ordinary for a in shown],
            f"Under {self._arm}": [a.under_treatment for a in shown],
        }
        rows = [
            [a.term, *(f"{number(e.estimate, 2)} ({span(e.interval, 2)})" for e in slopes)]
            for a, *slopes in zip(shown, *sides.values(), strict=True)
        ]
        marks = []
        for series, (label, slopes) in enumerate(sides.items()):
            values, low, high = np.array([(e.estimate, *e.interval) for e in slopes]).T
            places = np.arange(len(shown)) + 0.3 * series - 0.15
            marks.append(Intervals(values, low, high, places, label, series))
        change = f"Change in {self.planned.study.outcome.quantity}"
        caption = f"{change}, from no to yes or for one standard deviation more."
        panel = Panel([Rule(x=0), *marks], change, rows=[a.term for a in shown])
        return [Table(["Feature", *sides], rows, caption), Chart([panel], caption)]

    def facts(self) -> dict[str, Any]:
        shown = ["answer", "under", "mean", "observed_mean", "associations"]
        shown += ["misleading_features", "distorted_features"]
        return {name: getattr(self, name) for name in shown} | self.planned.facts()
