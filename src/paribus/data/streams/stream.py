"""A table that is analysed in passes, each of which holds only a few batches at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from paribus.data.column import Column, Floats, Mask
from paribus.data.dataset import Dataset, as_names
from paribus.data.sampling import Sampling, lots, thinned
from paribus.data.sources import Output, Source, open_table
from paribus.data.streams.batches import Batch, Excerpt, Held, Stored
from paribus.data.streams.census import Census, Count, Digest, Extent, Rule, sift
from paribus.results.provenance import note_data
from paribus.runtime.cluster import budget, size_text
from paribus.runtime.progress import progress
from paribus.runtime.threads import thread_count

# Larger batches are no faster. A batch may take this share of the budget, and all of them a half.
MOST_BATCH_ROWS, BATCH_SHARE = 250_000, 16
FEWEST_ROWS = 2000


def load(
    data: Any,
    columns: Iterable[str],
    *,
    row_bytes: float,
    complete: Iterable[str] = (),
    random_state: int = 0,
    n_jobs: int | None = None,
    **arguments: Any,
) -> Dataset | Stream:
    """The data in memory if an analysis that takes `row_bytes` a row fits the budget, or else a
    stream. Rows that lack a column in `complete` are dropped. `arguments` are `Dataset.load`'s.
    """
    source, names = open_table(data), as_names(columns)
    settings: dict[str, Any] = {
        "row_bytes": row_bytes,
        "random_state": random_state,
        "n_jobs": n_jobs,
    }
    room = capacity(row_bytes)
    if names and source.table is not None and source.table.n_rows > room:
        stream = Stream.load(source, names, complete=complete, **settings, **arguments)
        return stream if stream.extent.n_rows > room else stream.subset()
    dataset = Dataset.load(source, names, **arguments).complete(*complete)
    return dataset if len(dataset) <= room else Stream.of(dataset, **settings)


def capacity(row_bytes: float) -> int:
    """The rows that fit in the budget."""
    return max(int(budget() / row_bytes), FEWEST_ROWS)


def _pace(n_columns: int, n_jobs: int | None) -> tuple[int, int]:
    """The rows in a batch, which must not depend on the threads, and the threads."""
    each = 200 + 32 * n_columns
    rows = int(np.clip(budget() / BATCH_SHARE / each, FEWEST_ROWS, MOST_BATCH_ROWS))
    return rows, min(thread_count(n_jobs), max(int(budget() / 2 / (rows * each)), 1))


def _lacking(name: str, batch: Dataset) -> Mask:
    return batch[name].missing


def _zero(role: str, batch: Dataset) -> Mask:
    return np.asarray(getattr(batch.sampling, role) == 0)


def add(first: Any, second: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them."""
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


@dataclass(frozen=True, eq=False)
class Stream:
    """The counterpart of `Dataset` for a table that is too large for it.

    A batch is a `Dataset` whose labels and codes are those of the whole table. Its `mass` and its
    cluster codes are its own; `units`, `weights` and `stable_keys` mean the same in every batch.
    `outline` has no rows, but the columns' levels and the table's notes, path and design.
    """

    origin: Held | Stored
    outline: Dataset
    n_stored: int
    rules: tuple[Rule, ...]
    capacity: int
    random_state: int
    n_jobs: int | None

    @classmethod
    def of(
        cls, dataset: Dataset, *, row_bytes: float, random_state: int = 0, n_jobs: int | None = None
    ) -> Stream:
        outline, room = dataset.take(np.arange(0)), capacity(row_bytes)
        return cls(Held(dataset), outline, len(dataset), (), room, random_state, n_jobs)

    @classmethod
    def load(
        cls,
        data: Any,
        columns: Iterable[str],
        *,
        row_bytes: float = 1000,
        complete: Iterable[str] = (),
        random_state: int = 0,
        n_jobs: int | None = None,
        categorical: str | Iterable[str] | None = None,
        extra: Mapping[str, Any] | None = None,
        **design: Any,
    ) -> Stream:
        """As `load`, but a stream whatever its size."""
        source, names = open_table(data), as_names(columns)
        if source.table is None:
            dataset = Dataset.load(source, names, categorical=categorical, extra=extra, **design)
            dataset = dataset.complete(*complete)
            return cls.of(dataset, row_bytes=row_bytes, random_state=random_state, n_jobs=n_jobs)
        design = {role: given for role, given in design.items() if given is not None}
        pace = _pace(len(names), n_jobs)
        stored = Stored.open(source, names, as_names(categorical), extra or {}, design, *pace)
        rules: list[Rule] = [
            (partial(_zero, role), f"with a {role[:-1]} of zero")
            for role in ("counts", "weights")
            if role in design
        ]
        rules += [(partial(_lacking, name), f"with no value for {name!r}") for name in complete]
        outline, n_rows = _outline(source, stored), stored.table.n_rows
        stream = cls(
            stored, outline, n_rows, tuple(rules), capacity(row_bytes), random_state, n_jobs
        )
        note_data(stream.fingerprint, source.path, source.reading)
        return stream

    def _pass(self, function: Callable[[Batch], Output], description: str) -> Iterator[Output]:
        def counted(batch: Batch) -> tuple[int, Output]:
            return len(batch), function(batch)

        pace = _pace(len(self.outline.columns), self.n_jobs)
        with progress(description, self.n_stored) as advance:
            for n, output in self.origin.each(counted, *pace):
                advance(n)
                yield output

    @cached_property
    def census(self) -> Census:
        counts = self._pass(partial(Count.of, rules=self.rules), "Counting")
        return Census.of(counts, self.rules, self.outline, self.n_stored)

    @property
    def extent(self) -> Extent:
        return self.census.extent

    @property
    def held(self) -> Dataset | None:
        """All the rows, if they are in memory anyway."""
        return self.origin.dataset if isinstance(self.origin, Held) and not self.rules else None

    @property
    def notes(self) -> tuple[str, ...]:
        census = self.census
        return tuple(dict.fromkeys([*self.outline.notes, *census.notes, *census.dropped]))

    @property
    def fingerprint(self) -> str:
        return self.outline.fingerprint or self.census.fingerprint

    def drop(self, rows: Callable[[Dataset], Mask], reason: str) -> Stream:
        """Leave out the `rows` of each batch. They should be told by `values`, not by codes."""
        return replace(self, rules=(*self.rules, (rows, reason)))

    def map(
        self, function: Callable[[Dataset], Output], description: str = "Reading"
    ) -> Iterator[Output]:
        """`function` of each batch that has rows, in order, on threads or on the cluster."""
        rules, heaviest = self.rules, self.census.heaviest
        known = {name: values[0] for name, values in self.census.values.items()}

        def apply(batch: Batch) -> list[Output]:
            kept = sift(batch, rules)[0]
            sampling = kept.sampling
            if sampling.weights is not None:
                sampling = replace(sampling, weights=sampling.weights / heaviest)
            columns = {name: Excerpt.of(c, known.get(name)) for name, c in kept.columns.items()}
            return [function(Batch(columns, sampling, kept.rows))] if len(kept) else []

        for outputs in self._pass(apply, description):
            yield from outputs

    def total(self, function: Callable[[Dataset], Any], description: str = "Summing") -> Any:
        """The sum over the batches of a number, an array, or a tuple of those."""
        return reduce(add, self.map(function, description))

    def standing_for(self, values: Mapping[str, Floats], sampling: Sampling, rows: Any) -> Digest:
        """These values of the columns as a dataset that has the whole table's labels and notes."""
        known = {name: pair[0] for name, pair in self.census.values.items()}
        columns = {
            name: Excerpt.of(replace(self.outline[name], values=values[name]), known.get(name))
            for name in values
        }
        return Digest(
            columns,
            sampling,
            rows,
            self.notes,
            self.fingerprint,
            self.outline.path,
            reading=self.outline.reading,
            extent=self.extent,
            memory=budget(),
        )

    def draw(self, chance: Callable[[Dataset], Floats | float]) -> Digest:
        """Keep each unit with its row's `chance`, by a hash of the row's position.

        So the partitioning does not matter, and a larger sample holds a smaller one.
        """
        seed = self.random_state

        def some(batch: Dataset) -> list[Any]:
            sampling = batch.sampling
            units = thinned(sampling.units, chance(batch), lots(batch.rows, seed))
            kept, counts = units > 0, None if sampling.counts is None else units
            design = counts, sampling.weights, sampling.stable_keys
            arrays = batch.rows, *design, *(column.values for column in batch.columns.values())
            return [None if array is None else array[kept] for array in arrays]

        parts, joined = list(zip(*self.map(some, "Sampling"), strict=True)), list[Any]()
        while parts:  # one column at a time, so that the pieces go as they are joined
            pieces = parts.pop(0)
            joined.append(None if pieces[0] is None else np.concatenate(pieces))
        rows, counts, weights, keys, *values = joined
        clustered = self.extent.n_clusters is not None
        cluster = np.unique(keys, return_inverse=True)[1] if clustered else None
        sampling = Sampling(len(rows), counts, weights, cluster, keys)
        return self.standing_for(
            dict(zip(self.outline.columns, values, strict=True)), sampling, rows
        )

    def sample_of(self, most: int) -> Digest:
        """Every row if there are at `most` so many, or else about that many random units."""
        chance = 1.0 if self.extent.n_rows <= most else most / self.extent.n_units
        return self.draw(lambda _: chance)

    @cached_property
    def sample(self) -> Digest:
        """As large a sample as the budget allows. It keeps the whole table's labels and sizes."""
        return self.sample_of(self.capacity)

    def portion(self, sample: Dataset) -> str:
        """How much of the table a sample is, as in "a random 2,000 of the 9,000 rows"."""
        noun = "rows" if self.outline.sampling.counts is None else "units"
        return f"a random {sample.sampling.n_units:,} of the {self.extent.n_units:,} {noun}"

    def sampled(self, what: str) -> str:
        """The note that `what`, which opens the sentence, rests on the sample."""
        return (
            f"{what} used {self.portion(self.sample)}, as many as the memory budget of "
            f"{size_text(budget())} allows."
        )

    def subset(self, what: str = "This analysis") -> Dataset:
        """The sample as data in their own right, for an analysis that needs its rows at once."""
        dataset = self.sample.apart()
        if dataset.sampling.n_units == self.extent.n_units:
            return dataset
        needed = budget() * self.extent.n_rows / self.capacity
        unit = 1e9 if needed > 1e9 else 1e6
        size = size_text(np.ceil(1.01 * needed / unit) * unit)
        return dataset.noting(
            f"{self.sampled(what)} It cannot be streamed; a budget of {size} would hold them all."
        )


def _outline(source: Source, stored: Stored) -> Dataset:
    decoder, columns = stored.decoder, {}
    for name, given in decoder.columns.items():
        if isinstance(given, Column):
            columns[name] = given.take(np.arange(0))
        elif given in decoder.books:
            columns[name] = decoder.books[given].meanings.take(np.arange(0))
        else:
            columns[name] = Column(name, np.empty(0))
    empty: Sequence[Any] = [
        np.arange(0) if role in decoder.design else None
        for role in ("counts", "weights", "cluster")
    ]
    notes = (*source.notes, *stored.cluster_notes)
    return Dataset(
        columns, Sampling(0, *empty), np.arange(0), notes, path=source.path, reading=source.reading
    )
