"""An outcome, its candidate causes and the environments, ready for tests of invariance."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from paribus.data import (
    Column,
    Dataset,
    Floats,
    Ints,
    Mask,
    Sampling,
    as_names,
    open_table,
)
from paribus.data.sources import Source, column_of
from paribus.errors import DataError, NotEstimable, listing

# With fewer units than this in a typical environment, the column is no grouping at all.
FEWEST_UNITS = 3


class Rows(NamedTuple):
    """Rows of the design, with each one's environment and units."""

    matrix: Floats
    codes: Ints
    units: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    """`predictors` are sorted, and a set of them is a mask whose bit `j` stands for the `j`-th.

    `event` is the label that `y` indicates, if the outcome has two values.
    """

    dataset: Dataset
    outcome: str
    environment: str
    predictors: tuple[str, ...]
    event: object = None

    @property
    def sampling(self) -> Sampling:
        return self.dataset.sampling

    @property
    def binary(self) -> bool:
        return self.event is not None

    @property
    def plain(self) -> bool:
        """Whether the units are independent and count alike."""
        return self.sampling.weights is None and self.sampling.cluster is None

    @cached_property
    def y(self) -> Floats:
        column = self.dataset[self.outcome]
        if self.binary:
            return np.asarray(column.codes == column.position(self.event), dtype=np.float64)
        return column.numbers("outcome")

    @property
    def codes(self) -> Ints:
        return self.dataset[self.environment].codes

    @cached_property
    def labels(self) -> list[str]:
        return [str(label) for label in self.dataset[self.environment].labels]

    @cached_property
    def members(self) -> list[Ints]:
        """The rows of each environment."""
        order = np.argsort(self.codes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.codes))[:-1])

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(np.bincount(self.codes, self.sampling.units), dtype=np.float64)

    def columns(self) -> tuple[Floats, list[list[str]]]:
        """The predictors' terms and last the outcome, and the names of each predictor's terms."""
        blocks = [self.dataset.features([n]).one_hot(drop_first=True) for n in self.predictors]
        return np.column_stack([*(matrix for matrix, _ in blocks), self.y]), [n for _, n in blocks]

    @cached_property
    def design(self) -> Design:
        raw, names = self.columns()
        owner = np.repeat(np.arange(len(names)), np.array(list(map(len, names)), dtype=np.intp))
        return Design.of(raw, self.sampling.mass, [term for each in names for term in each], owner)

    @property
    def inspected(self) -> Problem:
        """The problem whose rows the checks look at: a sample, where these are only stand-ins."""
        return self

    def real_rows(self) -> Rows:
        return Rows(self.design.matrix, self.codes, self.sampling.units)

    def total(self, function: Callable[[Rows], Any]) -> Any:
        """The sum of `function` over batches of the real rows."""
        return function(self.real_rows())

    @property
    def indicators(self) -> Floats:
        """A column for each environment."""
        return np.asarray(self.codes[:, None] == np.arange(len(self.labels)), dtype=np.float64)

    def named(self, mask: int) -> list[str]:
        return [name for j, name in enumerate(self.predictors) if mask >> j & 1]

    def using(self, predictors: Iterable[str]) -> Problem:
        return replace(self, predictors=tuple(sorted(predictors)))

    def unfolded(self) -> Problem:
        return replace(self, dataset=self.dataset.unfolded())

    def among(self, rows: Mask) -> Problem:
        dataset = self.dataset.take(rows)
        return pose(dataset, self.outcome, self.environment, self.predictors, self.event)


@dataclass(frozen=True, eq=False)
class Design:
    """Standardised columns: the predictors' terms, and last the outcome.

    A predictor with labels has a term for each but the first. `owner` maps terms to predictors.
    """

    matrix: Floats
    centre: Floats
    scale: Floats
    terms: list[str]
    owner: Ints

    @classmethod
    def of(cls, raw: Floats, mass: Floats, terms: list[str], owner: Ints) -> Design:
        # Taking out one row first leaves a constant column exactly zero.
        centred = raw - raw[0]
        shift = np.einsum("i,ij->j", mass, centred)
        centred -= shift
        scale = np.sqrt(np.einsum("i,ij,ij->j", mass, centred, centred))
        scale[scale == 0] = 1.0
        return cls(centred / scale, raw[0] + shift, scale, terms, owner)

    def chosen(self, masks: Ints | int) -> Any:
        """Which terms belong to each set."""
        return (np.asarray(masks)[..., None] >> self.owner & 1).astype(bool)


def read_roles(
    data: Any,
    roles: dict[str, Any],
    columns: str | Iterable[str] | None,
    categorical: Any = None,
    **design: Any,
) -> tuple[Dataset, dict[str, str], list[str]]:
    """The dataset, each role's column in it, and the other columns in the table's order.

    A role is a column's name or an array. Rows that lack a role's value are dropped and counted.
    """
    source = open_table(data)
    called, others, extra = name_roles(source, roles, columns, design)
    named = [name for name in called.values() if name not in extra]
    dataset = Dataset.load(
        source, [*others, *named], categorical=categorical, extra=extra, **design
    )
    return dataset.complete(*called.values()), called, others


def name_roles(
    source: Source,
    roles: dict[str, Any],
    columns: str | Iterable[str] | None,
    design: dict[str, Any],
) -> tuple[dict[str, str], list[str], dict[str, Column]]:
    """Each role's name, the other columns, and the roles that were given as arrays."""
    called, extra = {}, {}
    for role, value in roles.items():
        if value is None:
            raise DataError(f"The {role} is missing. Give a column's name or an array as {role}=.")
        called[role] = value if isinstance(value, str) else _unused(role, source)
        if not isinstance(value, str):
            extra[called[role]] = column_of(called[role], value)
    taken = [*called.values(), *(value for value in design.values() if isinstance(value, str))]
    if len(set(called.values())) < len(called):
        raise DataError(f"The {' and the '.join(called)} are one column. Name one for each.")
    others = [n for n in source.names if n not in taken] if columns is None else as_names(columns)
    if both := [name for name in others if name in taken]:
        raise DataError(f"{listing(both)} already has another role. Leave it out of predictors=.")
    if not others:
        raise DataError("There are no predictors. Give at least one column to predict from.")
    return called, others, extra


def _unused(name: str, source: Source) -> str:
    while name in source.names:
        name += "_"
    return name


def pose(
    dataset: Dataset,
    outcome: str,
    environment: str | None,
    predictors: Sequence[str],
    positive: object,
) -> Problem:
    """Check the columns' roles, and keep the rows on which every set can be tested."""
    dataset = dataset.complete(*sorted(predictors))
    dataset.refuse_codes(outcome, *sorted(predictors))
    if environment is not None:
        check_environments(dataset, environment)
        dataset = _without_strays(dataset, environment)
        check_environments(dataset, environment)
    constant = sorted(name for name in predictors if dataset[name].n_distinct < 2)
    if len(constant) == len(predictors):
        raise DataError(f"No predictor varies: {listing(constant)}. Name others with predictors=.")
    if constant:
        dataset = dataset.noting(f"Left out {listing(constant)}, with one value in every row.")
    varying = tuple(sorted(set(predictors) - set(constant)))
    copies = [n for n in varying if environment and _renames(dataset[n], dataset[environment])]
    if copies and len(copies) < len(varying):
        dataset = dataset.noting(f"Left out {listing(copies)}, which only renames {environment!r}.")
        varying = tuple(name for name in varying if name not in copies)
    event = event_of(dataset[outcome], positive)
    return Problem(dataset, outcome, environment or "", varying, event)


def _without_strays(dataset: Dataset, environment: str) -> Dataset:
    column = dataset[environment]
    small, reason = strays(
        column, np.asarray(np.bincount(column.codes, dataset.sampling.units), float)
    )
    return dataset.drop(small[column.codes], reason)


def strays(column: Column, sizes: Floats) -> tuple[Mask, str]:
    """Which environments of these `sizes` to drop, and why.

    A label on a row or two is a slip or a line of totals, and could reject every set.
    """
    small = sizes < FEWEST_UNITS
    labels = listing(label for label, few in zip(column.labels, small, strict=True) if few)
    return small, f"where {column.name!r} is {labels}: too few for an environment"


def _renames(column: Column, environment: Column) -> bool:
    """Such a column would explain away any difference, and says nothing of a new environment."""
    n = environment.n_distinct
    if column.levels is None or column.n_distinct != n:
        return False
    return len(np.unique(column.codes * n + environment.codes)) == n


def event_of(column: Column, positive: object) -> object:
    """The label that counts as the event; None for an outcome that is an amount."""
    if column.n_distinct < 2:
        raise NotEstimable(
            f"The outcome {column.name!r} has one value in every row, so nothing can explain it. "
            "Check the column."
        )
    if positive is not None:
        return column.labels[column.code_of(positive, "positive")]
    if column.n_distinct == 2:
        yes = column.affirmative()
        return column.labels[1 if yes is None else yes]
    if column.levels is not None:
        raise DataError(
            f"The outcome {column.name!r} holds {listing(column.labels, limit=5)}. Name the value "
            "that counts as the event with positive=, or recode it as numbers."
        )
    return None


def check_environments(dataset: Dataset, environment: str) -> None:
    column = dataset[environment]
    if column.n_distinct < 2:
        raise NotEstimable(
            f"Every row is in one environment, {column.labels[0]!r} of {environment!r}, so there "
            "is nothing to compare. Bring data from at least two sites, times or experiments."
        )
    if np.median(np.bincount(column.codes, dataset.sampling.units)) < FEWEST_UNITS:
        raise DataError(
            f"The environment {environment!r} has {column.n_distinct:,} values, most with fewer "
            f"than {FEWEST_UNITS} rows. Cut it into a few groups, or name another column."
        )
