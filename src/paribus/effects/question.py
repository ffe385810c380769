"""Everything that the user asked, checked once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

import numpy as np

from paribus.data import Dataset
from paribus.data.codes import is_nines
from paribus.data.sampling import generator
from paribus.data.sources import Source
from paribus.data.streams import Stream, load
from paribus.effects.roles import is_dose, refuse_coded_ratio, refuse_outcome_copies
from paribus.errors import DataError, check_choice
from paribus.graphs import Graph
from paribus.runtime.threads import thread_count
from paribus.stats.estimate import check_level

TARGETS = ("ate", "att", "atc", "overlap")
SCALES = ("difference", "risk_ratio", "odds_ratio")
# The memory that an analysis takes for each row, and for each column of a row.
ROW_BYTES, COLUMN_BYTES = 800, 30
# A stream whose extreme may be a code for "unknown" is judged on this many rows.
_JUDGED_ROWS = 100_000
# The arguments that every strategy honours.
UNIVERSAL = frozenset(
    (
        *("treatment", "outcome", "graph", "adjust", "treated", "control", "positive", "method"),
        *("counts", "weights", "cluster", "categorical", "level", "random_state", "n_jobs"),
    )
)


@dataclass(frozen=True)
class Budgeted(Source):
    """Data that a question loads within the memory budget: `shrink` makes a stream fit."""

    shrink: Callable[[Question, Dataset | Stream], Dataset] = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class Question:
    """The arguments of `estimate_effect`, which documents them."""

    treatment: str
    outcome: str
    graph: Graph | None = None
    adjust: tuple[str, ...] | None = None
    covariates: tuple[str, ...] = ()
    instrument: tuple[str, ...] = ()
    treated: Any = None
    control: Any = None
    positive: Any = None
    target: str = "ate"
    scale: str = "difference"
    by: str | None = None
    method: str = "auto"
    distance: str = "propensity"
    caliper: float | None = None
    population: Any = None
    population_counts: str | None = None
    population_weights: str | None = None
    differs: tuple[str, ...] = ()
    benchmark: tuple[str, ...] = ()
    negative_control: str | None = None
    placebo: bool = False
    stability: bool = False
    counts: Any = None
    weights: Any = None
    cluster: Any = None
    categorical: tuple[str, ...] = ()
    learner: Any = None
    level: float = 0.95
    random_state: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_choice("target", self.target, TARGETS)
        check_choice("scale", self.scale, SCALES)
        check_level(self.level)
        generator(self.random_state)
        thread_count(self.n_jobs)
        if self.treatment == self.outcome:
            raise DataError(f"{self.outcome!r} is both treatment and outcome. Name two columns.")
        for role, name in (("outcome", self.outcome), ("treatment", self.treatment)):
            if name in (*(self.adjust or ()), *self.covariates, self.by):
                raise DataError(
                    f"The {role} {name!r} is also among the covariates, where it would absorb "
                    "the effect. Take it out of them."
                )

    @property
    def randomised(self) -> bool:
        """Whether the user declared an experiment."""
        return self.adjust == () and self.graph is None and not self.instrument

    def given(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {
            field.name: value
            for field, value in values.items()
            if field.default is MISSING
            or not (isinstance(value, type(field.default)) and value == field.default)
        }

    def honour(self, strategy: str, *arguments: str) -> None:
        """Refuse any argument that was given but is neither universal nor one of `arguments`."""
        for name in self.given():
            if name not in UNIVERSAL and name not in arguments:
                raise DataError(f"{name}= does not apply to {strategy}. Leave it out.")

    def columns(self, covariates: Sequence[str]) -> list[str]:
        """What an analysis by adjustment reads, besides the treatment and the outcome."""
        control = self.negative_control
        if control in (self.treatment, self.outcome, *covariates):
            raise DataError(
                f"The negative control {control!r} is already the treatment, the outcome or a "
                "covariate, so it can show nothing. Name another column."
            )
        return [*covariates, *filter(None, [control])]

    def read(self, data: Any, others: Iterable[str]) -> Dataset | Stream:
        """As `load`, but a stream if the analysis would not fit the memory budget."""
        names = [self.treatment, self.outcome, *others]
        # A row with a count is cut into a piece for each fold.
        pieces = 1 if self.counts is None else 3
        loaded = load(
            data,
            names,
            row_bytes=pieces * (ROW_BYTES + COLUMN_BYTES * len(names)),
            complete=[self.treatment],
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            counts=self.counts,
            weights=self.weights,
            cluster=self.cluster,
            categorical=self.categorical,
        )
        if isinstance(loaded, Dataset):
            return self.checked(loaded)
        census = loaded.census
        if any(is_nines(end[n]) for end in (census.lowest, census.highest) for n in names[:2]):
            self.checked(loaded.sample_of(_JUDGED_ROWS))
        return loaded

    def checked(self, dataset: Dataset) -> Dataset:
        """The data, unless codes would be taken for amounts, or a covariate is the outcome."""
        treatment = dataset[self.treatment]
        # Among arms a code is one more arm, and does no harm unless it could be the control.
        lowest = self.control is None and np.any(treatment.values < 0) and not is_dose(treatment)
        dataset.refuse_codes(self.outcome, *[self.treatment] * bool(lowest))
        if self.scale != "difference" and self.positive is None:
            refuse_coded_ratio(dataset[self.outcome])
        listed = (*(self.adjust or ()), *self.covariates)
        refuse_outcome_copies(dataset, self.outcome, (n for n in listed if n in dataset.columns))
        return dataset

    def load(self, data: Any, others: Iterable[str] = ()) -> Dataset:
        """The treatment, the outcome and `others`, in the rows that have a treatment."""
        if isinstance(data, Budgeted):
            return data.shrink(self, self.read(data, others))
        dataset = Dataset.load(
            data,
            [self.treatment, self.outcome, *others],
            counts=self.counts,
            weights=self.weights,
            cluster=self.cluster,
            categorical=self.categorical,
        )
        return self.checked(dataset.complete(self.treatment))
