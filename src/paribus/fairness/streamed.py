"""A stream of predictions as a small table of sums, which is then measured as rows are.

A classifier's rows are pooled by group, label, decision and a fine bin of the score. Every rate
and mean is exact, and the AUC counts scores in one bin as tied. A regression's rows are replaced,
in each group, by stand-ins with the same means and covariances.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.data import Dataset, Floats, Ints, Label
from paribus.data.sampling import scramble
from paribus.data.streams import Stream
from paribus.data.streams.clouds import Cloud, clouds, gathered
from paribus.data.streams.ledger import Entries, Ledger
from paribus.fairness.metrics import METRICS
from paribus.fairness.outcomes import Outcomes, read_outcomes
from paribus.fairness.pooled import Members, Pooled
from paribus.fairness.tally import renumber, sums
from paribus.runtime.threads import serial_blas

# Cells times bins. Neither this nor the sample that places the bins depends on the budget.
SLOTS, FEWEST_BINS, MOST_BINS = 2**19, 256, 2**14
MOST_CELLS = 8192
SAMPLE_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Cells:
    """The combinations of some columns' values. `keys` lists those that may occur, in order."""

    names: Sequence[str]
    values: Sequence[Floats]
    keys: Ints

    @classmethod
    def of(cls, stream: Stream, names: Sequence[str]) -> Cells | None:
        """None if they are too many."""
        if any(name not in stream.census.values for name in names):
            return None
        values = [stream.census.values[name].distinct for name in names]
        values = [
            np.append(v, np.nan) if n in stream.extent.missing else v
            for n, v in zip(names, values, strict=True)
        ]
        possible = math.prod(map(len, values))
        cells = cls(names, values, np.arange(possible if possible <= 256 else 0))
        if not len(cells) and possible < 2**62:
            for keys in stream.map(lambda batch, key=cells._key: renumber(key(batch))[0]):  # type: ignore[misc]
                cells = replace(cells, keys=np.union1d(cells.keys, keys))
                if len(cells) > MOST_CELLS:
                    return None
        return cells or None

    def __len__(self) -> int:
        return len(self.keys)

    def _key(self, batch: Dataset) -> Ints:
        key = np.zeros(len(batch), dtype=np.intp)
        for name, values in zip(self.names, self.values, strict=True):
            key = key * len(values) + batch[name].codes % len(values)
        return key

    def codes(self, batch: Dataset) -> Ints:
        return np.searchsorted(self.keys, self._key(batch))

    def columns(self, codes: Ints) -> dict[str, Floats]:
        places = np.unravel_index(self.keys[codes], list(map(len, self.values)))
        return {n: v[place] for n, v, place in zip(self.names, self.values, places, strict=True)}


def summarise(
    stream: Stream,
    groups: Sequence[str],
    roles: Mapping[str, str],
    threshold: float | None,
    positive: Label | None,
) -> Outcomes | None:
    """The outcomes of a table that stands for the stream, or None if no small table can."""
    seen = read_outcomes(stream.sample_of(SAMPLE_ROWS), roles, threshold, positive)
    if seen.regression:
        cells = Cells.of(stream, groups)
        if cells is None or stream.extent.n_clusters is not None:
            return None
        return _regression(stream, cells, roles, seen.description)
    decided = [name for role, name in roles.items() if role != "score"]
    if (cells := Cells.of(stream, list(dict.fromkeys([*groups, *decided])))) is None:
        return None
    score = roles.get("score")
    if score is not None and score in stream.census.values:
        discrete = len(cells) * len(stream.census.values[score].distinct) <= 4 * SLOTS
        if discrete or stream.outline[score].levels is not None:
            values = stream.census.values[score].distinct
            table, _ = _histogram(stream, cells, score, values[1:], values)
            return read_outcomes(table, roles, threshold, positive)
    edges = np.empty(0) if seen.score is None else _edges(seen.score, len(cells), threshold)
    table, moments = _histogram(stream, cells, score, edges, None)
    outcomes = read_outcomes(table, roles, threshold, positive)
    if score is None:
        return outcomes
    terms = {
        name: metric.terms(outcomes.label, None, moments[0])[0] + metric.curvature * moments[1]
        for name, metric in METRICS.items()
        if "probability" in metric.needs and metric.terms and outcomes.label is not None
    }
    note = (
        "Every row was counted, in batches. The rates are exact; the AUC and the curves rest on "
        f"{len(edges) + 1:,} narrow bins of {score!r}, within which scores count as tied."
    )
    return replace(outcomes, dataset=table.noting(note), terms=terms)


def _edges(sample: Floats, n_cells: int, threshold: float | None) -> Floats:
    """Half at quantiles and half evenly spaced, and one wherever a score's meaning changes."""
    shares = np.linspace(0, 1, int(np.clip(SLOTS // n_cells, FEWEST_BINS, MOST_BINS)) // 2)
    ranked = np.sort(sample)
    quantiles = ranked[(shares * (len(ranked) - 1)).astype(np.intp)]
    even = np.round(ranked[0] + shares * (ranked[-1] - ranked[0]), 12)
    meant = [0, 0.5, np.nextafter(0.5, 1), np.nextafter(1, 2), *([threshold] if threshold else [])]
    return np.unique(np.concatenate([quantiles, even, meant]))


def _weights(batch: Dataset) -> tuple[Floats, Floats, Floats]:
    """Each row's units, their weight, and their squared weight."""
    units, weights = batch.sampling.units, batch.sampling.weights
    return (
        (units, units, units) if weights is None else (units, units * weights, units * weights**2)
    )


def _histogram(
    stream: Stream, cells: Cells, score: str | None, edges: Floats, values: Floats | None
) -> tuple[Dataset, Floats]:
    """The table, and the mean and variance of each row's scores. `values` are the bins' own."""
    n_bins = len(edges) + 1
    # Scores are summed from their bin's lower edge, so that a variance does not cancel.
    floors = np.concatenate([edges[:1] if len(edges) else [0], edges])

    def count(batch: Dataset) -> tuple[Ints, Floats, Entries | None]:
        scores = np.zeros(len(batch)) if score is None else batch[score].values
        bins, (units, weight, squares) = np.searchsorted(edges, scores, "right"), _weights(batch)
        slots, above = cells.codes(batch) * n_bins + bins, scores - floors[bins]
        filled, place = renumber(slots)
        each = [units, weight, squares, weight * above, weight * above**2]
        entries = None
        if batch.sampling.cluster is not None:
            entries = Entries.summed(scramble(batch.sampling.stable_keys), slots, weight[:, None])
        return filled, np.array([sums(place, x) for x in each]), entries

    total, ledger = np.zeros((5, len(cells) * n_bins)), Ledger(stream.extent.n_rows, 1)
    for filled, part, entries in stream.map(count, "Counting"):
        total[:, filled] += part
        if entries is not None:
            ledger.add(entries)
    slots = np.flatnonzero(total[0])
    (units, weight, squares, first, second), (cell, bins) = (
        total[:, slots],
        np.divmod(slots, n_bins),
    )
    columns = cells.columns(cell)
    if score is not None and values is not None:
        columns[score] = values[bins]
    elif score is not None:
        # One score for a bin in every group and class, so that its rows count as tied.
        middle = floors + sums(bins, first, n_bins) / np.maximum(sums(bins, weight, n_bins), 1e-300)
        inside = np.append(-np.inf, edges), np.nextafter(np.append(edges, np.inf), -np.inf)
        columns[score] = np.clip(middle, *inside)[bins]
    members = None
    if stream.extent.n_clusters is not None:
        rows, shares = np.full(total.shape[1], -1), np.zeros(total.shape[1])
        rows[slots], shares[slots] = np.arange(len(slots)), 1 / weight
        members = Members(ledger.settled(), rows, shares)
    table = _table(stream, columns, units, weight, squares, members)
    mean = first / weight
    return table, np.array([floors[bins] + mean, np.maximum(second / weight - mean**2, 0)])


def _table(
    stream: Stream,
    columns: Mapping[str, Floats],
    units: Floats,
    weight: Floats,
    squares: Floats,
    members: Members | None = None,
) -> Dataset:
    sampling = Pooled(
        len(units),
        units,
        weight / units,
        None if members is None else np.arange(0),
        squared_weights=squares / units,
        members=members,
    )
    return stream.standing_for(columns, sampling, np.arange(len(units)))


def _regression(stream: Stream, cells: Cells, roles: Mapping[str, str], about: str) -> Outcomes:
    """Each group gets two sets of stand-ins: one bears its weights, and the other their squares."""
    label, output = roles["label"], roles.get("prediction") or roles["score"]
    metrics = {name: m.terms for name, m in METRICS.items() if m.needs == "amounts" and m.terms}

    def summary(batch: Dataset) -> dict[int, Cloud]:
        y, s, cell = batch[label].values, batch[output].numbers("prediction"), cells.codes(batch)
        terms = np.array([y, s, *(each(y, None, s)[0] for each in metrics.values())]).T
        with serial_blas():
            parts = [clouds(terms, counts, cell, keep=0) for counts in _weights(batch)]
        return {3 * k + j: cloud for j, part in enumerate(parts) for k, cloud in part.items()}

    found, blocks = gathered(stream.map(summary, "Summing")), []
    for k in (key // 3 for key in found if key % 3 == 0):
        with serial_blas():
            (weighed, weight), (squared, squares) = (found[3 * k + j].units() for j in (1, 2))
        n, m = len(weight), len(squares)
        # Whole counts, on the points that bear the weights.
        units = np.diff(np.round(np.linspace(0, found[3 * k].n, n + 1))) + 1e-100
        design = [
            np.full(n + m, k),
            np.r_[units, [1e-100] * m],
            np.r_[weight, [0] * m],
            np.r_[[0] * n, squares],
        ]
        blocks.append(np.vstack([design, np.vstack([weighed, squared]).T]))
    cell, units, weight, squares, y, s, *terms = np.hstack(blocks)
    table = _table(stream, cells.columns(cell.astype(np.intp)), units, weight, squares)
    return Outcomes(table, y, None, s, True, about, dict(zip(metrics, terms, strict=True)))
