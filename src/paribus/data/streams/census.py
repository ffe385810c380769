"""One pass that counts what a stream holds: rows, units, clusters, labels and gaps."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from paribus.data.column import Column, Floats, Mask
from paribus.data.dataset import Dataset, dropped
from paribus.data.sampling import distinct, scramble, totals
from paribus.data.streams.batches import Batch, Excerpt
from paribus.data.streams.ledger import Entries, Ledger
from paribus.errors import DataError

# A column of numbers with more values than this is an amount, whose values are not listed.
MOST_VALUES = 4096
# Which rows of a batch to leave out, and what completes "Dropped 3 rows ...".
Rule = tuple[Callable[[Dataset], Mask], str]


class Values(NamedTuple):
    """A column's distinct values, and how many rows and units hold each."""

    distinct: Floats
    rows: Floats
    units: Floats


@dataclass(frozen=True)
class Extent:
    """How much data an answer rests on. `missing` counts the units that lack each column."""

    n_rows: int
    n_units: int
    n_clusters: int | None
    effective_size: float
    missing: Mapping[str, int]
    weighted: bool

    @classmethod
    def of(cls, dataset: Dataset) -> Extent:
        sampling = dataset.sampling
        gaps = {name: int(sampling.units[c.missing].sum()) for name, c in dataset.columns.items()}
        return cls(
            len(distinct(dataset.rows)),
            sampling.n_units,
            None if sampling.cluster is None else sampling.n_independent,
            sampling.effective_size(),
            {name: n for name, n in gaps.items() if n},
            sampling.weights is not None,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Digest(Dataset):
    """A sample or a summary that stands in for a table of this `extent`.

    `memory` is the budget that it was made under, which a sample's size depends on.
    """

    extent: Extent | None = None
    memory: int | None = None

    def size(self) -> Extent:
        return self.extent or Extent.of(self)

    def n_filled(self, column: Column) -> float | None:
        """A column that has the whole table's labels is judged by the whole table's size."""
        if self.extent is None or not isinstance(column, Excerpt):
            return super().n_filled(column)
        return self.extent.n_units - self.extent.missing.get(column.name, 0)

    def apart(self) -> Digest:
        """As data in their own right, with only their own labels and size."""
        columns = {n: c.alone() if isinstance(c, Excerpt) else c for n, c in self.columns.items()}
        return replace(self, columns=columns, extent=None)


def extent_of(dataset: Dataset) -> Extent:
    """The size of the data, or of the whole table if these stand in for it."""
    return dataset.size() if isinstance(dataset, Digest) else Extent.of(dataset)


def sift(batch: Batch, rules: Sequence[Rule]) -> tuple[Dataset, Floats]:
    """The rows that the rules keep, and the rows and units that each rule drops in its turn."""
    kept, lost = np.ones(len(batch), dtype=bool), np.zeros((len(rules), 2))
    for k, (rule, _) in enumerate(rules):
        if (rows := rule(batch) & kept).any():
            lost[k] = rows.sum(), batch.sampling.units[rows].sum()
            kept &= ~rows
    return batch.take(kept) if lost.any() else batch, lost


@dataclass(frozen=True, eq=False)
class Count:
    """One batch's share of a census. `sums` has its rows, units, weights and squared weights."""

    sums: Floats
    lost: Floats
    heaviest: float
    missing: Floats
    ranges: Floats
    values: Mapping[str, Values | None]
    digests: Mapping[str, int]
    notes: tuple[str, ...]
    clusters: Entries | None

    @classmethod
    def of(cls, batch: Batch, rules: Sequence[Rule]) -> Count:
        kept, lost = sift(batch, rules)
        sampling, units = kept.sampling, kept.sampling.units
        weights = 1.0 if sampling.weights is None else sampling.weights
        sums = [len(kept), units.sum(), np.sum(units * weights), np.sum(units * weights**2)]
        clusters = None
        if sampling.cluster is not None and len(kept):
            slots = np.zeros(len(kept), dtype=np.intp)
            if batch.spellings is not None:
                slots = (batch.spellings[kept.rows - batch.rows[0]] >> 40).astype(np.intp)
            clusters = Entries.summed(
                scramble(sampling.stable_keys), slots, np.empty((len(kept), 0))
            )
        return cls(
            np.array(sums),
            lost,
            float(np.max(weights, initial=0)),
            np.array([units[column.missing].sum() for column in kept.columns.values()]),
            np.array([_range(column) for column in kept.columns.values()]).reshape(-1, 3),
            {name: _values(column, sampling.counts) for name, column in kept.columns.items()},
            _digests(batch),
            batch.notes,
            clusters,
        )


def _range(column: Column) -> tuple[float, float, float]:
    """The first value, the lowest and the highest, or NaN."""
    if column.missing.all():
        return np.nan, np.nan, np.nan
    values = column.values
    return values[column.missing.argmin()], np.fmin.reduce(values), np.fmax.reduce(values)


def _values(column: Column, counts: Floats | None) -> Values | None:
    amount = column.levels is None
    if amount and len(np.unique(column.values[: 2 * MOST_VALUES])) > MOST_VALUES + 1:
        return None
    values = column.values[~column.missing]
    seen, rows = np.unique(values, return_counts=True)
    units = sizes = rows.astype(np.float64)
    if counts is not None:
        units = totals(np.searchsorted(seen, values), counts[~column.missing])
    return Values(seen, sizes, units)


def _digests(batch: Batch) -> dict[str, int]:
    """For each column, a sum over its rows, so that where batches end never matters."""
    sampling, places = batch.sampling, scramble(batch.rows) | np.uint64(1)
    design = {"\0counts": sampling.counts, "\0weights": sampling.weights}
    digests = {}
    for name, values in ({n: c.values for n, c in batch.columns.items()} | design).items():
        if values is not None:
            bits = np.where(np.isnan(values), np.nan, values).view(np.uint64)
            digests[name] = int((bits ^ (bits >> np.uint64(32))) @ places)
    if sampling.cluster is not None:
        digests["\0cluster"] = int(scramble(sampling.stable_keys) @ places)
    return digests


def _merged(first: Values | None, second: Values | None, amount: bool) -> Values | None:
    if first is None or second is None:
        return None
    seen, codes = np.unique(np.concatenate([first[0], second[0]]), return_inverse=True)
    if amount and len(seen) > MOST_VALUES:
        return None
    return Values(seen, *(totals(codes, np.concatenate([first[k], second[k]])) for k in (1, 2)))


@dataclass(frozen=True, eq=False)
class Census:
    """`values` lists those columns that have few. `firsts` has a value of each, to centre it on."""

    extent: Extent
    values: Mapping[str, Values]
    heaviest: float
    firsts: Mapping[str, float]
    lowest: Mapping[str, float]
    highest: Mapping[str, float]
    notes: tuple[str, ...]
    dropped: tuple[str, ...]
    fingerprint: str

    @classmethod
    def of(
        cls, counts: Iterable[Count], rules: Sequence[Rule], outline: Dataset, most: int
    ) -> Census:
        """Add up the batches of at `most` so many rows, whose columns are those of `outline`."""
        labels = {name: column.levels for name, column in outline.columns.items()}
        sums, lost, missing = np.zeros(4), np.zeros((len(rules), 2)), np.zeros(len(labels))
        values: dict[str, Values | None] = dict.fromkeys(labels, Values(*np.empty((3, 0))))
        heaviest, digests, notes, ledger = 0.0, dict[str, int](), dict[str, None](), Ledger(most, 0)
        firsts, lowest, highest = np.full((3, len(labels)), np.nan)
        for count in counts:
            firsts = np.where(np.isnan(firsts), count.ranges[:, 0], firsts)
            lowest = np.fmin(lowest, count.ranges[:, 1])
            highest = np.fmax(highest, count.ranges[:, 2])
            sums, lost, missing = sums + count.sums, lost + count.lost, missing + count.missing
            heaviest = max(heaviest, count.heaviest)
            values = {n: _merged(v, count.values[n], labels[n] is None) for n, v in values.items()}
            digests = {n: (digests.get(n, 0) + d) % 2**64 for n, d in count.digests.items()}
            notes |= dict.fromkeys(count.notes)
            if count.clusters is not None:
                ledger.add(count.clusters)
        left, said = int(sums[0] + lost[:, 0].sum()), []
        if not left:
            raise DataError("The data have column names but no rows. Check the file or the filter.")
        for (n, units), (_, reason) in zip(lost.astype(int).tolist(), rules, strict=True):
            said += [dropped(n, units, left, reason)] if n else []
            left -= n
        gaps = {name: int(n) for name, n in zip(labels, missing, strict=True) if n}
        effective, weighted = float(sums[2] ** 2 / sums[3]), outline.sampling.weights is not None
        extent = Extent(left, int(sums[1]), _clusters(ledger), effective, gaps, weighted)
        text = repr([(name, labels.get(name), digests[name]) for name in sorted(digests)])
        return cls(
            extent,
            {name: pair for name, pair in values.items() if pair is not None},
            heaviest,
            dict(zip(labels, firsts.tolist(), strict=True)),
            dict(zip(labels, lowest.tolist(), strict=True)),
            dict(zip(labels, highest.tolist(), strict=True)),
            tuple(notes),
            tuple(said),
            hashlib.sha256(text.encode()).hexdigest()[:16],
        )


def _clusters(ledger: Ledger) -> int | None:
    n = 0
    for chunk in ledger.chunks():
        if chunk.clusters[-1] + 1 < len(chunk):
            raise DataError(
                "Some labels of the cluster column differ only in case, and there are too many "
                "labels to judge whether they are the same. Say which, with the reading option "
                "letter_case='keep' or letter_case='merge'."
            )
        n += len(chunk)
    return n or None
