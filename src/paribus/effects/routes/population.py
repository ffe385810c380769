"""The table of a target population, which is a second sample with an error of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.data import Column, Dataset, Floats, Ints, Sampling, open_table
from paribus.data.sources import Source
from paribus.effects.question import Question
from paribus.errors import DataError, NotEstimable, listing
from paribus.identification import Estimand
from paribus.stats.estimate import Estimate

POPULATION = ("population", "differs", "population_counts", "population_weights")
# Shares are taken as exact, by reading them as the counts of a population this large.
_CENSUS = 1e12
_MAX_CELLS = 5000


def population_words(question: Question, estimand: Estimand | None) -> str:
    if question.population is not None:
        return "the target population"
    if estimand is None or not estimand.query.graph.selected:
        return "the whole study population"
    if estimand.query.population == "selected":
        return "the units selected into the study"
    return "the whole population, selected into the study or not"


def load_population(question: Question, names: Sequence[str], study: Dataset) -> Dataset:
    """These columns of the target population, read as the study's are.

    Its counts and weights are the columns named for it or, failing that, those named for the study
    if it has them too. The same goes for the study's clusters.
    """
    source, given = open_table(question.population), question.given()
    for name in names:
        if name not in source.names:
            raise DataError(
                f"The population's table has no column {name!r}; it has {listing(source.names)}. "
                "Add it, or leave it out of differs=."
            )
    design = {}
    for role in ("counts", "weights", "cluster"):
        own = given.get(role)
        shared = own if isinstance(own, str) and own in source.names else None
        design[role] = given.get(f"population_{role}", shared)
    notes = [f"its column {v!r} gives its {k}." for k, v in design.items() if isinstance(v, str)]
    if isinstance(design["counts"], str):
        amounts = source.read(design["counts"]).numbers("population's counts column")
        if np.all(amounts >= 0) and np.any(amounts != np.round(amounts)):
            design["counts"] = np.round(amounts * (_CENSUS / amounts.sum()))
            notes.append("these are shares, and are taken as exact.")
    coded = [n for n in names if n in study.columns and study[n].levels is not None]
    target = Dataset.load(source, names, categorical=coded, **design)
    # A gap that the study never shows can be matched with none of its rows.
    target = target.complete(
        *(n for n in names if n in study.columns and not study[n].missing.any())
    )
    if design["counts"] is None:
        _refuse_cells(source, target)
    said = [*target.notes, *notes, f"{len(target):,} rows were used."]
    return replace(target, notes=tuple(f"Target population: {n[0].lower()}{n[1:]}" for n in said))


def _refuse_cells(source: Source, target: Dataset) -> None:
    """A table with one row for each kind of unit is a census, and must not pass for a sample."""
    spare = [name for name in source.names if name not in target.columns]
    if len(target) > _MAX_CELLS or not spare:
        return
    used = list(target.columns.values())
    if any(c.n_distinct > 20 and np.any(c.values != np.round(c.values)) for c in used):
        return
    # A census may be broken down by more columns than the study has. Totals seldom repeat.
    others = [source.read(name, categorical=True).take(target.rows) for name in spare]
    finer = [column for column in others if column.n_distinct <= len(target) / 2]
    sizes = [column.name for column in others if column not in finer]
    unsized = sizes and target.sampling.weights is None
    if _is_grid(used, 0.5) or (unsized and _is_grid([*used, *finer], 0.75)):
        raise DataError(
            "The population's table has one row for each combination of values, so it looks like "
            "a table of totals. Name the column that holds each row's number or share, as in "
            f"population_counts={(sizes or spare)[-1]!r}, or else keep only the columns that "
            "differ."
        )


def _is_grid(columns: Sequence[Column], share: float) -> bool:
    """Whether no combination of values occurs twice, and at least this `share` of them occur."""
    rows = np.array([column.codes for column in columns])
    grid = math.prod(column.n_distinct for column in columns)
    return bool(grid <= rows.shape[1] / share and np.unique(rows, axis=1).shape == rows.shape)


def codes_in(known: Column, column: Column) -> Ints:
    """The target's values as positions among the study's labels; -1 where they are missing."""
    places = [known.position(label) for label in column.labels]
    if None in places:
        raise NotEstimable(
            f"The target population has {column.name} = {column.labels[places.index(None)]}, which "
            "the study never shows, so the study says nothing of such units. Restrict the "
            "population to values that it does show."
        )
    codes: Ints = np.array([*places, -1])[column.codes]
    return codes


@dataclass(frozen=True, eq=False)
class TwoSamples:
    """Independent samples as one design, so that estimates from either can be combined."""

    study: Sampling
    target: Sampling

    @cached_property
    def _copies(self) -> list[Floats]:
        return [
            part.units if part.cluster is None else np.ones(part.n_independent)
            for part in (self.study, self.target)
        ]

    @cached_property
    def sampling(self) -> Sampling:
        """A row for each independent term of a variance."""
        counts = np.concatenate(self._copies)
        return Sampling(len(counts), counts)

    def lift(self, estimate: Estimate) -> Estimate:
        terms = [np.zeros(len(copies)) for copies in self._copies]
        terms[estimate.sampling is self.target] = estimate.contributions
        unit = self.sampling.contributions(np.ones(self.sampling.n_rows))
        return replace(estimate, influence=np.concatenate(terms) / unit, sampling=self.sampling)
