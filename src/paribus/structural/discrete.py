"""Mechanisms for nodes with a few possible values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from paribus.data import Floats, Label
from paribus.errors import DataError, NotEstimable, listing
from paribus.results import number
from paribus.structural.mechanisms import (
    Array,
    Linear,
    Mechanism,
    Values,
    codes_in,
    label_array,
    parents_of,
)


class Categorical(Mechanism):
    """One of `levels`, with probabilities that are fixed or a function of the parents.

    The function returns a probability, or an array of them, for each level. Probabilities do not
    say how one unit's value would change with its parents, so counterfactuals need a convention.
    Numbers and pairs of labels are cut from a hidden scale on which a unit keeps its rank; other
    labels compete with noise that a unit keeps (Gumbel-max; Oberst and Sontag 2019).
    """

    levels: tuple[Label, ...]

    def __init__(
        self,
        levels: Sequence[Label],
        probabilities: Sequence[float] | Callable[..., Any],
        *,
        parents: Sequence[str] | None = None,
    ) -> None:
        self.levels = tuple(levels)
        if not self.levels or len(set(self.levels)) < len(self.levels):
            raise DataError(f"The levels {self.levels!r} must be one or more different values.")
        self.function = probabilities
        self.parents = parents_of(probabilities, parents) if callable(probabilities) else ()
        self.ordered = len(levels) <= 2 or not any(isinstance(level, str) for level in levels)
        self.form = (
            "comes from thresholds on a hidden scale where each unit keeps its rank"
            if self.ordered
            else "changes only to a label that has gained in probability on the present one"
        )
        if not self.parents:
            self.probabilities({}, 1)

    def table(self, values: Values, n: int) -> Floats:
        """Each unit's probability of each level; NaN where nothing is known."""
        function = self.function
        given = function(*(values[p] for p in self.parents)) if callable(function) else function
        if len(given) != len(self.levels):
            raise DataError(f"Give one probability for each of {listing(self.levels)}.")
        table = np.stack([np.broadcast_to(np.asarray(p, dtype=float), n) for p in given], axis=1)
        wrong = (table < -1e-12).any(axis=1) | (np.abs(table.sum(axis=1) - 1) > 1e-6)
        if wrong.any():
            raise DataError(
                f"The probabilities of {listing(self.levels)} are {table[wrong][0].tolist()}. They "
                "must be 0 or more and add up to 1."
            )
        return np.asarray(np.maximum(table, 0))

    def probabilities(self, values: Values, n: int) -> Floats:
        """The `table`, with an error where nothing is known."""
        table = self.table(values, n)
        if (unknown := np.isnan(table[:, 0])).any():
            where = ", ".join(f"{name} = {values[name][unknown][0]}" for name in self.parents)
            raise NotEstimable(
                f"Nothing is known of units with {where}. Give their probabilities or, when "
                'fitting, use mechanisms="linear".'
            )
        return table

    def noise(self, rng: np.random.Generator, n: int) -> Array:
        return rng.random(n) if self.ordered else rng.exponential(size=(n, len(self.levels)))

    def apply(self, values: Values, noise: Array) -> Array:
        table = self.probabilities(values, len(noise))
        if self.ordered:
            rank = self._rank()
            cuts = table[:, rank].cumsum(axis=1)
            codes = rank[(noise[:, None] * cuts[:, -1:] >= cuts[:, :-1]).sum(axis=1)]
        else:  # Gumbel-max, as a race of exponential clocks.
            codes = (table / noise).argmax(axis=1)
        return np.asarray(label_array(self.levels)[codes])

    def abduct(self, values: Values, own: Array, rng: np.random.Generator) -> Array:
        n, codes = len(own), codes_in(own, self.levels, "A value")
        table, rows = self.probabilities(values, n), np.arange(n)
        chance = table[rows, codes]
        if not chance.all():
            row = int(chance.argmin())
            where = ", ".join(f"{name} = {values[name][row]}" for name in self.parents)
            raise DataError(f"The model rules out {own[row]} with {where}, yet a unit has it.")
        if self.ordered:
            rank = self._rank()
            upper = table[:, rank].cumsum(axis=1)[rows, np.argsort(rank)[codes]]
            return np.asarray(upper - chance * rng.uniform(1e-9, 1 - 1e-9, n))
        # Clocks have no memory: the winner rings at an exponential time, the others later.
        later = rng.exponential(size=table.shape)
        later[rows, codes] = 0
        return np.asarray(table * rng.exponential(size=(n, 1)) + later)

    def likelihood(self, values: Values, own: Array) -> Floats:
        codes = codes_in(own, self.levels, "A value")
        return np.asarray(self.probabilities(values, len(own))[np.arange(len(own)), codes])

    def describe(self) -> str:
        if self.parents:
            return f"{listing(self.levels, last='or')}, by chances set by {', '.join(self.parents)}"
        chances = zip(self.levels[:8], self.probabilities({}, 1)[0], strict=False)
        shown = ", ".join(f"{level} ({number(p, 3)})" for level, p in chances)
        return shown + ", ..." * (len(self.levels) > 8)

    def _rank(self) -> Array:
        return np.argsort(self.levels) if len(self.levels) > 2 else np.arange(len(self.levels))


class Bernoulli(Categorical):
    """1 with a probability that is fixed or a function of the parents, and otherwise 0."""

    def __init__(
        self, probability: float | Callable[..., Any], *, parents: Sequence[str] | None = None
    ) -> None:
        self.probability = probability
        names = parents_of(probability, parents) if callable(probability) else ()
        super().__init__((0, 1), self._both, parents=names)

    def _both(self, *columns: Array) -> tuple[Array, Array]:
        given = self.probability
        chance = np.asarray(given(*columns) if callable(given) else given, dtype=float)
        return 1 - chance, chance


class Logistic(Bernoulli):
    """1 with log odds that are linear in the parents."""

    def __init__(
        self, coefficients: Mapping[str, float | Mapping[Label, float]], intercept: float = 0.0
    ) -> None:
        self.linear = Linear(coefficients, intercept)
        super().__init__(self._chance, parents=self.linear.parents)

    def _chance(self, *columns: Array) -> Any:
        return 0.5 + 0.5 * np.tanh(self.linear.function(*columns) / 2)

    def describe(self) -> str:
        return f"1 with log odds {self.linear.terms()}"


class Table(Categorical):
    """A conditional probability table: for each tuple of the parents' values, a row of chances.

    >>> Table(["smokes"], {0: [0.9, 0.1], 1: [0.6, 0.4]}, levels=["well", "ill"]).parents
    ('smokes',)
    """

    def __init__(
        self,
        parents: Sequence[str],
        rows: Mapping[Any, Sequence[float]],
        levels: Sequence[Label] | None = None,
    ) -> None:
        parents = [parents] if isinstance(parents, str) else list(parents)
        keyed = {key if isinstance(key, tuple) else (key,): row for key, row in rows.items()}
        widths = {len(row) for row in keyed.values()}
        if len(widths) != 1 or any(len(key) != len(parents) for key in keyed):
            raise DataError(
                f"A table on {listing(parents)} needs a value of each in every key, and rows of "
                "one length."
            )
        self._labels = [tuple(dict.fromkeys(key[i] for key in keyed)) for i in range(len(parents))]
        unknown = [np.nan] * widths.pop()
        self._rows = np.array([keyed.get(key, unknown) for key in product(*self._labels)]).T
        super().__init__(levels or range(len(unknown)), self._look_up, parents=parents)

    def _look_up(self, *columns: Array) -> Floats:
        cell: Any = 0
        for name, labels, column in zip(self.parents, self._labels, columns, strict=True):
            cell = cell * len(labels) + codes_in(column, labels, repr(name))
        return np.asarray(self._rows[:, cell])
