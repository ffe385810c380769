"""Reading the treatment as arms or a dose, and the outcome as a number or an event."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from paribus.data import Column, Dataset, Floats, Ints, Label, Sampling
from paribus.errors import DataError, NotEstimable, listing
from paribus.results import number, percent
from paribus.stats.estimate import Estimate

# A numeric treatment with more values than this is a dose.
MAX_NUMERIC_ARMS = 10
MAX_ARMS = 30
# In fewer units than this, a column may follow the outcome by chance.
_COINCIDENCE = 30
_CONTROL = re.compile(
    r"0|no|false|none|controls?|placebo|sham|untreated|unexposed|usual care|no [\w-]+"
    r"|(control|placebo) (arm|group)"
)


def is_dose(treatment: Column) -> bool:
    return treatment.levels is None and treatment.n_distinct > MAX_NUMERIC_ARMS


@dataclass(frozen=True, eq=False)
class Arms:
    """A discrete treatment. `pairs` holds the (treated, control) arms that are compared."""

    name: str
    labels: tuple[Label, ...]
    codes: Ints
    pairs: tuple[tuple[int, int], ...]

    @classmethod
    def read(cls, column: Column, treated: object = None, control: object = None) -> Arms:
        """Arms are numbered by first appearance, so that what they are called never matters."""
        labels = column.labels
        if len(labels) < 2:
            raise DataError(
                f"The treatment {column.name!r} is {listing(labels)} in every row, so there is "
                "nothing to compare. Include rows with another treatment."
            )
        if len(labels) > MAX_ARMS:
            raise DataError(
                f"The treatment {column.name!r} has {len(labels):,} different labels, and at most "
                f"{MAX_ARMS} arms can be compared. Group them, or give the dose as a number."
            )
        pairs = _pairs(column, treated, control)
        order = np.argsort([np.argmax(column.codes == code) for code in range(len(labels))])
        rank = np.argsort(order)
        return cls(
            column.name,
            tuple(labels[code] for code in order),
            rank[column.codes],
            tuple((int(rank[a]), int(rank[b])) for a, b in pairs),
        )

    @property
    def compared(self) -> tuple[int, ...]:
        """The arms that some pair holds, treated before control."""
        return tuple(dict.fromkeys(arm for side in zip(*self.pairs, strict=True) for arm in side))

    def say(self, arm: int) -> str:
        """An arm for a sentence: a word stands alone, and a number or yes/no needs its column."""
        label = self.labels[arm]
        wordy = isinstance(label, str) and len(label) > 1 and not label.isdigit()
        bare = wordy and str(label).casefold() not in ("yes", "no", "true", "false")
        return str(label) if bare else f"{self.name} = {label}"

    def versus(self, pair: tuple[int, int]) -> str:
        return f"{self.say(pair[0])} versus {self.say(pair[1])}"


def _pairs(column: Column, treated: object, control: object) -> list[tuple[int, int]]:
    labels = column.labels
    high = None if treated is None else column.code_of(treated, "treated")
    low = None if control is None else column.code_of(control, "control")
    if high is not None and high == low:
        raise DataError(f"treated and control are both {labels[high]!r}. Name two different arms.")
    others = [code for code in range(len(labels)) if code not in (high, low)]
    if low is None:
        words = {code: str(labels[code]).casefold() for code in others}
        plain = [code for code, word in words.items() if _CONTROL.fullmatch(word)]
        yes = column.affirmative()
        if yes is not None and high is None:
            low = 1 - yes
        elif len(plain) == 1:
            low = plain[0]
        elif high is None and not any(isinstance(label, str) for label in labels):
            low = 0
    if low is not None:
        return [(high, low)] if high is not None else [(a, low) for a in others if a != low]
    if high is not None:
        return [(high, other) for other in others]
    if len(labels) == 2:
        raise DataError(
            f"The treatment {column.name!r} is {listing(labels, last='or')}, and which of them is "
            f"the treatment of interest is unclear. Name it, as in treated={labels[0]!r}."
        )
    return [(later, earlier) for earlier, later in combinations(others, 2)]


@dataclass(frozen=True, eq=False)
class Outcome:
    """`values` is NaN where the outcome is missing. `event` is the label that counts as 1."""

    name: str
    values: Floats
    event: Label | None

    @classmethod
    def read(cls, column: Column, positive: object = None) -> Outcome:
        if column.n_distinct < 2:
            held = f"is {column.labels[0]!r}" if column.n_distinct else "is empty"
            raise DataError(
                f"The outcome {column.name!r} {held} in every row, so no effect on it can be "
                "seen. Check the column."
            )
        zero_one = column.n_distinct == 2 and column.affirmative() is not None
        if positive is None and column.levels is None and not zero_one:
            return cls(column.name, column.values, None)
        if positive is None and column.n_distinct > 2 and column.affirmative() is None:
            raise DataError(
                f"The outcome {column.name!r} holds the labels {listing(column.labels)}. Name the "
                "one that counts as the event with positive=, or give the column as numbers."
            )
        values = column.indicator(positive)
        event = column.affirmative() if positive is None else column.position(positive)
        assert event is not None
        return cls(column.name, values, column.labels[event])

    @property
    def binary(self) -> bool:
        return self.event is not None

    @property
    def quantity(self) -> str:
        """What is averaged, for a sentence."""
        if self.event is None:
            return f"the mean of {self.name}"
        if str(self.event).casefold() in ("1", "yes", "true"):
            return f"the probability of {self.name}"
        return f"the probability that {self.name} is {self.event}"

    def spread(self, sampling: Sampling) -> float:
        """The standard deviation of the recorded outcomes."""
        recorded = ~np.isnan(self.values)
        centred = self.values - Estimate.mean(self.values, sampling, recorded).estimate
        return float(np.sqrt(Estimate.mean(centred**2, sampling, recorded).estimate))

    def level(self, value: float) -> str:
        return percent(value) if self.binary else number(value)

    def require_ratio(self, arms: Arms, scale: str) -> None:
        """Refuse a ratio with an arm that has no events: a model's guess would decide it."""
        for arm in arms.compared if scale != "difference" else ():
            own = self.values[(arms.codes == arm) & ~np.isnan(self.values)]
            if not own.any() or (scale == "odds_ratio" and own.all()):
                raise NotEstimable(
                    f"With {arms.say(arm)}, {self.quantity} is {own.mean():g} in these data, where "
                    f"the {scale.replace('_', ' ')} is undefined. Use scale='difference'."
                )


def refuse_coded_ratio(outcome: Column) -> None:
    """The ratio of the means of an event that is coded 1 and 2 would pass for its risk ratio."""
    two_numbers = outcome.levels is None and outcome.n_distinct == 2
    if two_numbers and all(label in range(1, 10) for label in outcome.labels):
        raise DataError(
            f"The outcome {outcome.name!r} is {listing(outcome.labels, last='or')}, and a ratio of "
            "such codes means nothing. Name the one that is the event with positive=."
        )


def refuse_outcome_copies(dataset: Dataset, outcome: str, names: Iterable[str]) -> None:
    """Refuse a column that is the outcome under another name, or in another coding."""
    y = dataset[outcome].values

    def follows(x: Floats, rows: slice) -> bool:
        both = ~np.isnan(x[rows] + y[rows])
        return any(len(np.unique((x[rows] + s * y[rows])[both])) <= 1 for s in (-1, 1))

    for name in names:
        x = dataset[name].values
        # The first rows settle it for nearly every column.
        if follows(x, slice(100)) and follows(x, slice(None)):
            both = ~np.isnan(x + y)
            if dataset.sampling.units[both].sum() >= _COINCIDENCE and np.ptp(y[both]) > 0:
                raise DataError(
                    f"{name!r} is a copy of the outcome {outcome!r}, and would absorb the effect. "
                    "Leave it out."
                )
