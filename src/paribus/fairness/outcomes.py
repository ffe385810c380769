"""What happened, what the model said and what was decided, read from the user's columns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from paribus.data import Column, Dataset, Floats, Ints, Label, Mask, open_table
from paribus.data.sources import Source
from paribus.errors import DataError, listing
from paribus.fairness.tally import Tally


def load(
    data: Any, roles: Mapping[str, Any], columns: Iterable[str], **design: Any
) -> tuple[Dataset, dict[str, str]]:
    """Read `columns` and the `roles`, each a column's name or an array, and name every role.

    Rows that lack a role are dropped and counted.
    """
    source = open_table(data)
    names, named, arrays = name_roles(source, roles)
    dataset = Dataset.load(source, [*columns, *named], extra=arrays, **design)
    return dataset.complete(*names.values()), names


def name_roles(
    source: Source, roles: Mapping[str, Any]
) -> tuple[dict[str, str], list[str], dict[str, Any]]:
    """The name of each role, those of the names that are columns, and the others' arrays."""
    names, arrays = {}, {}
    for role, given in roles.items():
        if isinstance(given, str):
            names[role] = given
        elif given is not None:
            names[role] = f"{role} (given)" if role in source.names else role
            arrays[names[role]] = given
    return names, [name for name in names.values() if name not in arrays], arrays


def as_table(dataset: Dataset) -> Source:
    """The rows that were kept, as a table that any entry point can read."""
    return Source(list(dataset.columns), lambda name, _: dataset[name])


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`label` and `decision` are 0 or 1. In a regression, `score` predicts a numeric `label`.

    Where a row pools many, `terms` holds its exact mean of each metric that varies among them.
    """

    dataset: Dataset
    label: Floats | None
    decision: Floats | None
    score: Floats | None
    regression: bool
    description: str
    terms: Mapping[str, Floats] = field(default_factory=dict)

    def take(self, rows: Mask) -> Outcomes:
        if rows.all():
            return self
        y, d, s = (None if x is None else x[rows] for x in (self.label, self.decision, self.score))
        dataset, terms = self.dataset.take(rows), {n: x[rows] for n, x in self.terms.items()}
        return replace(self, dataset=dataset, label=y, decision=d, score=s, terms=terms)

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.dataset.sampling)

    @cached_property
    def ascending(self) -> Ints:
        assert self.score is not None
        return np.argsort(self.score)

    @cached_property
    def has(self) -> frozenset[str]:
        """The ingredients at hand, from which the metrics on offer follow."""
        if self.regression:
            return frozenset({"amounts"})
        given = {"label": self.label, "decision": self.decision, "score": self.score}
        found = {name for name, values in given.items() if values is not None}
        if self.score is not None and self.score.min() >= 0 and self.score.max() <= 1:
            found.add("probability")
        return frozenset(found)


def yes_or_no(column: Column, positive: Label | None) -> tuple[Floats, str]:
    """A label as 0 and 1, and in words the event that 1 stands for."""
    if positive is None and column.n_distinct > 2:
        raise DataError(
            f"The label {column.name!r} holds {listing(column.labels, limit=5)}, but a yes-or-no "
            "outcome is needed. Name the value that counts as yes with positive=."
        )
    values = column.indicator(positive)
    word = column.labels[column.codes[values.argmax()]] if values.any() else "yes"
    return values, f"{column.name} = {word}"


def holds_scores(prediction: Column, label: Column | None) -> bool:
    """Whether a prediction's numbers are no classes, though one of them may equal `positive`."""
    if prediction.levels is not None or prediction.n_distinct <= 2:
        return False
    values = prediction.values
    return bool((label is not None and label.n_distinct <= 2) or np.any(values % 1 > 0))


def _decisions(column: Column, label: Column | None, positive: Label | None) -> Floats:
    if holds_scores(column, label):
        raise DataError(
            f"The prediction {column.name!r} holds {listing(column.labels[:4])}, not yes or no. "
            "If these are scores, pass them as score= with a threshold=; otherwise recode them."
        )
    if positive is not None and column.position(positive) is not None:
        return column.indicator(positive)
    if positive is not None and label is not None:
        if all(label.position(value) is not None for value in column.labels[:50]):
            return np.zeros(len(column))  # the label's own words, and never the positive one
        positive = None
    if column.levels is None and not set(column.labels[:3]) <= {0, 1}:
        raise DataError(
            f"The prediction {column.name!r} holds {listing(column.labels[:4])}, not yes or no. "
            "If these are scores, pass them as score= with a threshold=; if they are classes, "
            "name the one that counts as yes with positive=."
        )
    return column.indicator(positive)


def read_outcomes(
    dataset: Dataset, names: Mapping[str, str], threshold: float | None, positive: Label | None
) -> Outcomes:
    """The outcomes, from the columns that `names` gives for label, prediction and score."""
    label, prediction, score = (
        dataset[names[role]] if role in names else None for role in ("label", "prediction", "score")
    )
    if not names:
        raise DataError("Nothing to measure. Give label=, and prediction= or score=.")
    if threshold is not None and (score is None or prediction is not None):
        raise DataError("threshold= turns scores into decisions. Use it with score= alone.")
    if threshold is not None and not (isinstance(threshold, Real) and not math.isnan(threshold)):
        raise DataError(f"threshold is {threshold!r}. Give one number.")
    dataset.refuse_codes(*(name for role, name in names.items() if role != "prediction"))
    output = score if prediction is None else prediction
    numeric = label is not None and label.levels is None and label.n_distinct > 2
    if label is not None and output is not None and numeric and positive is threshold is None:
        if output.n_distinct == 2 and output.affirmative() is not None:
            raise DataError(
                f"{output.name!r} is yes or no, but the label {label.name!r} holds "
                f"{listing(label.labels, limit=5)}. Name the value that counts as yes with "
                "positive=, or list those that mean unknown in read_table(..., missing=)."
            )
        dataset.refuse_codes(output.name)
        about = f"{output.name!r} is read as a numeric prediction of {label.name!r}."
        return Outcomes(dataset, label.values, None, output.numbers("prediction"), True, about)
    truth = decision = None
    scores = None if score is None else score.numbers("score")
    sentences = []
    if label is not None:
        truth, event = yes_or_no(label, positive)
        sentences.append(f"A positive is a row with {event}.")
    if prediction is not None:
        decision = _decisions(prediction, label, positive)
        if decision.any():
            word = prediction.labels[prediction.codes[decision.argmax()]]
            sentences.append(f"A row is selected when {prediction.name} = {word}.")
    elif score is not None and scores is not None and threshold is not None:
        decision = (scores >= threshold).astype(np.float64)
        sentences.append(f"A row is selected when {score.name} is {threshold:g} or more.")
    if decision is not None and decision.min() == decision.max():
        sentences.append(f"{'Every' if decision[0] else 'No'} row is selected: check the rule.")
    return Outcomes(dataset, truth, decision, scores, False, " ".join(sentences))
