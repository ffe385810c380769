"""Mechanisms learnt from data, one regression of each node on its parents."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from paribus.data import Column, Dataset, Features, Floats, Label, Schema
from paribus.errors import (
    DataError,
    GraphError,
    NotEstimable,
    NotIdentifiable,
    check_choice,
    listing,
)
from paribus.graphs import Graph
from paribus.graphs.search import SIBLINGS
from paribus.learning import CrossFitter
from paribus.learning.cells import MIN_CELL
from paribus.learning.task import Predictor
from paribus.runtime.threads import serial_blas
from paribus.stats.independence_basis import is_discrete
from paribus.structural.discrete import Categorical, Table
from paribus.structural.mechanisms import (
    Additive,
    Array,
    Linear,
    Mechanism,
    Values,
    codes_in,
    label_array,
)
from paribus.structural.pool import MIN_SHARING, Pool, blurred, noise_pool, pool_of

KINDS = ("auto", "linear", "boosted", "discrete")
_MOST_TABLE_ROWS = 100_000


def values_of(column: Column) -> Array:
    """A complete column as mechanisms take it: numbers, or the labels themselves."""
    return column.values if column.levels is None else label_array(column.labels)[column.codes]


def fittable(graph: Graph) -> Graph:
    """The graph of observed nodes, if their regressions on their parents are their mechanisms."""
    if graph.kind != "dag":
        raise GraphError("A model needs a graph in which every edge has a direction.")
    if graph.selected:
        raise NotIdentifiable(
            f"The data are selected on {listing(sorted(graph.selected))}, which can bias every "
            "mechanism fitted to them. identify() tells which effects can still be recovered."
        )
    shown = graph.latent_projection()
    for a, b in sorted(shown.bidirected_edges):
        if shown.parents(a) or shown.parents(b):
            raise NotIdentifiable(
                f"{a!r} and {b!r} have a hidden common cause, so regressions do not give their "
                "mechanisms. identify() tells which effects can still be estimated."
            )
    return shown


class Observed(Mechanism):
    """A node without parents, drawn from the data. Nodes of one `stream` come from the same row.

    `personal` says that some of those rows are shared by so few units as to be someone's own.
    """

    def __init__(
        self, pool: Pool, levels: tuple[Label, ...] | None, personal: bool = False
    ) -> None:
        self.pool, self.levels, self.personal = pool, levels, personal

    @classmethod
    def of(cls, data: Dataset, name: str, together: Sequence[str]) -> Observed:
        column, sampling = data[name], data.sampling
        levels = column.labels if is_discrete(column) else None
        if len(together) == 1:
            return cls(pool_of(column.numbers("node"), sampling), levels)
        codes = np.column_stack([data[each].codes for each in together])
        _, first, cell = np.unique(codes, axis=0, return_index=True, return_inverse=True)
        values = values_of(column) if levels else blurred(column.values, sampling)
        pool = Pool(values[first], np.bincount(cell, sampling.mass).astype(float))
        mechanism = cls(pool, levels, bool(np.bincount(cell, sampling.units).min() < MIN_SHARING))
        mechanism.stream = together[0]
        return mechanism

    def noise(self, rng: np.random.Generator, n: int) -> Array:
        return self.pool(rng, n)

    def apply(self, values: Values, noise: Array) -> Array:
        return noise

    def abduct(self, values: Values, own: Array, rng: np.random.Generator) -> Array:
        return own

    def describe(self) -> str:
        return "as in the data"


def _features(schema: Schema, columns: Sequence[Array]) -> Features:
    coded = [
        column if levels is None else codes_in(column, levels, repr(name))
        for name, levels, column in zip(schema.names, schema.levels, columns, strict=True)
    ]
    return Features(np.array(coded, dtype=np.float64).T, schema)


def _predicted(predictors: Sequence[Predictor], features: Features) -> Floats:
    """Each predictor's values, computed once for rows that repeat, as a unit's draws mostly do."""
    rows = features.matrix
    with serial_blas():
        key = rows @ np.cos(np.arange(rows.shape[1]))
    distinct, cell = np.unique(key, return_inverse=True)
    chosen = np.empty(len(distinct), dtype=np.intp)
    chosen[cell] = np.arange(len(rows))
    if not np.array_equal(rows[chosen][cell], rows):  # Different rows share a key.
        chosen = cell = np.arange(len(rows))
    once = Features(rows[chosen], features.schema)
    return np.array([predictor.predict(once, None)[cell] for predictor in predictors])


@dataclass(frozen=True, eq=False)
class LearnedMean:
    """A node's mean, as a function of its parents' values."""

    schema: Schema
    predictor: Predictor

    def __call__(self, *columns: Array) -> Floats:
        return np.asarray(_predicted([self.predictor], _features(self.schema, columns))[0])


@dataclass(frozen=True, eq=False)
class LearnedChances:
    """Each label's chance, from a predictor for each or, of two labels, for the second."""

    schema: Schema
    predictors: Sequence[Predictor]

    def __call__(self, *columns: Array) -> Floats:
        features = _features(self.schema, columns)
        each = np.clip(_predicted(self.predictors, features), 1e-9, 1 - 1e-9)
        each = np.array([1 - each[0], each[0]]) if len(each) == 1 else each
        return np.asarray(each / each.sum(axis=0))


@dataclass(frozen=True, eq=False)
class LogisticChances:
    """Each label's chance, from its row of `slopes` on the parents' terms."""

    schema: Schema
    slopes: Floats
    intercepts: Floats

    def __call__(self, *columns: Array) -> Floats:
        design, _ = _features(self.schema, columns).one_hot(drop_first=True)
        with serial_blas():
            return np.asarray(softmax(self.slopes @ design.T + self.intercepts[:, None], axis=0))


def fit_mechanisms(
    graph: Graph, data: Dataset, choice: Any, random_state: int, n_jobs: int | None
) -> tuple[dict[str, Mechanism], list[str]]:
    """A mechanism for each node of a `fittable` graph, and notes on the rows left out."""
    if isinstance(choice, Mapping):
        graph.known(choice)
    data.refuse_codes(*(name for name in graph.nodes if not is_discrete(data[name])))
    mechanisms, notes = {}, list(data.notes)
    for name in graph.nodes:
        kind = choice.get(name, "auto") if isinstance(choice, Mapping) else choice
        parents = sorted(graph.parents(name))
        if isinstance(kind, Mechanism):
            if sorted(kind.parents) != parents:
                raise GraphError(
                    f"The mechanism of {name!r} must have the parents {listing(parents)}."
                )
            mechanisms[name] = kind
            continue
        if not hasattr(kind, "fit"):
            check_choice("kind of mechanism", kind, KINDS)
        index = graph.index
        together = sorted(index.names(index.reach(index.set_of([name]), SIBLINGS)))
        rows = data.complete(*together, *parents)
        if len(rows) < len(data):
            notes.append(
                f"The mechanism of {name!r} was fitted without {len(data) - len(rows):,} rows that "
                "lack it or a parent, which are assumed to be like the rest."
            )
        column, mass = rows[name], rows.sampling.mass
        mechanism: Mechanism
        if len(together) > 1 or not (parents or is_discrete(column)):
            mechanism = Observed.of(rows, name, together)
        elif not parents or column.n_distinct == 1:
            rows.features([name])  # Refuses identifiers.
            mechanism = Categorical(column.labels, np.bincount(column.codes, mass).tolist())
        else:
            mechanism = _regress(rows, name, parents, kind, random_state, n_jobs)
            mechanism.extrapolates = kind == "linear"
        if column.levels is None:
            mechanism.span = (float(column.values.min()), float(column.values.max()))
        mechanisms[name] = mechanism
    return mechanisms, notes


def _regress(
    data: Dataset, name: str, parents: list[str], kind: Any, random_state: int, n_jobs: int | None
) -> Mechanism:
    discrete = is_discrete(data[name])
    data.features([name])  # Refuses identifiers.
    for parent in parents:
        if data[parent].n_distinct == 1:
            raise NotEstimable(
                f"{parent!r} has one value in the data, so they cannot show what it does to "
                f"{name!r}. Remove it from the graph."
            )
    if kind in ("auto", "discrete"):
        if table := _table(data, name, parents, 1 if kind == "discrete" else MIN_CELL):
            return table
        if kind == "discrete":
            raise DataError(
                f"A table for {name!r} needs it and its parents to have few values. List coded "
                'columns in categorical=, or use mechanisms="auto".'
            )
    _require_distinct(data, name, parents)
    if kind == "linear":
        return _logistic(data, name, parents) if discrete else _linear(data, name, parents)
    data = data.unfolded()
    column, features = data[name], data.features(parents)
    fitter = CrossFitter(
        features,
        data.sampling,
        column.codes if discrete else None,
        None if isinstance(kind, str) else kind,
        random_state,
        n_jobs,
        repeats=1,
    )
    if discrete:
        codes = range(column.n_distinct == 2, column.n_distinct)
        models = [fitter.fit(column.codes == code, probability=True) for code in codes]
        chances = LearnedChances(features.schema, [model.predictor for model in models])
        return Categorical(column.labels, chances, parents=parents)
    model = fitter.fit(column.values)
    residuals = noise_pool(column.values - model.held_out, data.sampling)
    learnt = Additive(LearnedMean(features.schema, model.predictor), residuals, parents=parents)
    learnt.deviation = residuals.deviation
    return learnt


def _table(data: Dataset, name: str, parents: list[str], fewest: int) -> Table | None:
    columns = [data[parent] for parent in parents]
    sizes = [column.n_distinct for column in columns]
    if not all(map(is_discrete, [data[name], *columns])) or math.prod(sizes) > _MOST_TABLE_ROWS:
        return None
    cells, cell = np.unique(
        np.ravel_multi_index([c.codes for c in columns], sizes), return_inverse=True
    )
    if np.bincount(cell, data.sampling.units).min() < fewest:
        return None
    counts = np.zeros((len(cells), data[name].n_distinct))
    np.add.at(counts, (cell, data[name].codes), data.sampling.mass)
    keys = [
        tuple(column.labels[code] for column, code in zip(columns, codes, strict=True))
        for codes in zip(*np.unravel_index(cells, sizes), strict=True)
    ]
    rows = (counts / counts.sum(axis=1, keepdims=True)).tolist()
    return Table(parents, dict(zip(keys, rows, strict=True)), data[name].labels)


def _require_distinct(data: Dataset, name: str, parents: list[str]) -> None:
    """Refuse parents of which one is a copy, or a weighted sum, of others."""
    design, names = data.features(parents).one_hot(drop_first=True)
    with serial_blas():
        strengths, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(design.T)))
    if strengths[0] < 1e-10:
        tied = [n for n, part in zip(names, directions[:, 0], strict=True) if abs(part) > 1e-3]
        raise NotEstimable(
            f"Among the parents of {name!r}, {listing(tied)} always move together, so the data "
            "cannot tell their effects apart. Remove one from the graph, or bring more data."
        )


def _linear(data: Dataset, name: str, parents: list[str]) -> Linear:
    design, _ = data.features(parents).one_hot(drop_first=True)
    mass, target = data.sampling.mass, data[name].values
    centre, scale, root = np.average(design, 0, mass), design.std(axis=0), np.sqrt(mass)
    with serial_blas():
        standard = (design - centre) / scale * root[:, None]
        slopes = np.linalg.lstsq(standard, (target - data.sampling.mean(target)) * root)[0] / scale
        rest = target - design @ slopes
    left = iter(slopes.tolist())
    coefficients: dict[str, float | Mapping[Label, float]] = {}
    for parent in parents:
        if data[parent].levels is None:
            coefficients[parent] = next(left)
        else:
            first, *others = data[parent].labels
            coefficients[parent] = {first: 0.0} | {label: next(left) for label in others}
    residuals = noise_pool(rest, data.sampling)
    linear = Linear(coefficients, data.sampling.mean(rest), residuals)
    linear.deviation = residuals.deviation
    return linear


def _logistic(data: Dataset, name: str, parents: list[str]) -> Categorical:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    features, weight = data.features(parents), data.sampling.mass * data.sampling.effective_size()
    design, _ = features.one_hot(drop_first=True)
    with serial_blas():
        scaler = StandardScaler().fit(design, sample_weight=weight)
        # Heavier rows make the penalty so faint that it only keeps coefficients finite where a
        # label is perfectly predicted. Its own setting has no one name in all versions.
        model = LogisticRegression(max_iter=1000, tol=1e-8)
        model.fit(scaler.transform(design), data[name].codes, sample_weight=25 * weight)
    slopes = model.coef_ / scaler.scale_
    intercepts = model.intercept_ - np.sum(slopes * scaler.mean_, axis=1)
    if len(slopes) == 1:  # the log odds of the second label against the first
        slopes, intercepts = np.vstack([0 * slopes, slopes]), np.r_[0.0, intercepts]
    chances = LogisticChances(features.schema, slopes, intercepts)
    return Categorical(data[name].labels, chances, parents=parents)
