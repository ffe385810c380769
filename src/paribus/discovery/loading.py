"""From the user's table to evidence: which columns, of which kind, and how many of the rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from paribus.data import Column, Dataset, Floats, Ints, Sampling
from paribus.data.identifiers import counts_rows, identifier
from paribus.data.sampling import generator, totals
from paribus.data.sources import Source
from paribus.data.streams import Stream, load
from paribus.data.streams.collapse import collapse
from paribus.discovery.evidence import Evidence, thinned
from paribus.discovery.summary import Moments, Terms, design_effect
from paribus.errors import DataError, NotEstimable, listing
from paribus.runtime import limits
from paribus.stats.independence_basis import MOST_LEVELS

FEWEST_UNITS = 10
# A streamed table's sample, and the distinct rows that a search of labels can afford.
_MOST_SAMPLED, _MOST_DISTINCT = 500_000, 200_000
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Request:
    """`chosen` says that the user named the columns. `design` holds `Dataset.load`'s arguments."""

    names: Sequence[str]
    chosen: bool
    environment: str | None
    continuous: Sequence[str]
    design: Mapping[str, Any]
    resampling: bool
    random_state: int
    n_jobs: int | None


@dataclass(frozen=True, eq=False)
class Loaded:
    """`constant` columns are nodes without edges, and are not in the evidence."""

    evidence: Evidence
    constant: tuple[str, ...]
    n_units: int
    n_clusters: int | None
    notes: tuple[str, ...]


def gather(source: Source, request: Request) -> Loaded:
    extra = [] if request.environment is None else [request.environment]
    table = load(
        source,
        [*request.names, *extra],
        row_bytes=100 + 48 * len(request.names),
        complete=extra,
        random_state=request.random_state,
        n_jobs=request.n_jobs,
        **request.design,
    )
    rows = table
    if isinstance(rows, Stream):
        rows = rows.sample_of(min(rows.capacity, _MOST_SAMPLED))
    if (unit := _repeated_identifier(rows, request)) is not None:
        others = [name for name in request.names if name != unit]
        design = {**request.design, "cluster": unit}
        loaded = gather(source, replace(request, names=others, design=design))
        note = f"{unit!r} is an identifier that repeats, so its rows were taken as clusters."
        return replace(loaded, notes=(*loaded.notes, note))
    names, discrete, constant, notes = _sorted_out(rows, request)
    terms = Terms.of(rows, names, discrete)
    evidence = Evidence(names, discrete, rows, terms, n_jobs=request.n_jobs)
    if evidence.kind != "discrete" or rows.sampling.cluster is not None:
        way_out = "Merge rare labels, or leave columns out."
        limits.DISCOVERY_TERMS.check(len(terms.shift), "The columns come to", way_out)
    if isinstance(table, Stream):
        evidence = _streamed(table, evidence, request)
        n_units, n_clusters = table.extent.n_units, table.extent.n_clusters
        gaps = table.extent.missing
    else:
        sampling = rows.sampling
        n_units, n_clusters = sampling.n_units, sampling.n_independent
        n_clusters = None if sampling.cluster is None else n_clusters
        gaps = {n: int(sampling.units[m].sum()) for n in names if (m := rows[n].missing).any()}
    if gaps := {name: count for name, count in gaps.items() if name in names}:
        notes.append(f"There are {sum(gaps.values()):,} empty cells, in {listing(gaps)}.")
    if evidence.kind == "discrete":
        evidence = replace(evidence, rows=_condensed(evidence.rows, request.random_state))
    evidence = replace(evidence, inflation=design_effect(evidence.rows, terms))
    if evidence.size < FEWEST_UNITS:
        raise NotEstimable(
            f"The data are worth {evidence.size:.0f} independent units, and a search needs at "
            f"least {FEWEST_UNITS}. Bring more rows, or more clusters."
        )
    return Loaded(evidence, constant, n_units, n_clusters, (*evidence.rows.notes, *notes))


def _sorted_out(
    rows: Dataset, request: Request
) -> tuple[tuple[str, ...], frozenset[str], tuple[str, ...], list[str]]:
    """The columns to search, those of them that are discrete, the constant ones, and notes."""
    names, discrete, constant, notes, coded = [], set(), [], [], []
    n_units, numbers = rows.sampling.n_units, set(request.continuous)
    for name in sorted(request.names):
        column = rows[name]
        if not request.chosen and (why := _names_rows(column, n_units)):
            notes.append(f"{name!r} was left out as an identifier: it {why}.")
            continue
        if column.levels is not None and name in numbers and column.n_distinct > 2:
            raise DataError(
                f"Column {name!r} holds labels such as {column.labels[0]!r}, and here numbers are "
                "needed. Recode it, leave it out, or use method='auto' without continuous=."
            )
        many = column.levels is None and len(set(column.values[:32].tolist())) > MOST_LEVELS
        if many and not column.missing[:32].any():
            names.append(name)
        elif column.n_distinct < 2:
            constant.append(name)
        else:
            names.append(name)
            few = column.n_distinct <= min(MOST_LEVELS, max(n_units / 5, 2))
            if name not in numbers and (column.levels is not None or few):
                way_out = "Merge the rare ones, or leave the column out."
                limits.DISCOVERY_LEVELS.check(column.n_distinct, f"Column {name!r} has", way_out)
                discrete.add(name)
                coded += [name] * (column.levels is None and column.n_distinct > 2)
    if constant:
        notes.append(f"{listing(constant)} never varies, so no edge to it can be found.")
    if coded:
        notes.append(
            f"The few numbers in {listing(coded)} were treated as labels. If they are amounts or "
            "ratings, list those columns as continuous."
        )
    if len(names) < 2:
        raise DataError(
            f"A graph needs two columns that vary, and there is {listing(names)}. "
            f"{' '.join(notes)}".strip()
        )
    return tuple(names), frozenset(discrete), tuple(constant), notes


def _names_rows(column: Column, n_units: int) -> str | None:
    whole = column.values[0] % 1 == 0  # Spares measurements a sort.
    if whole and counts_rows(column):
        return "counts the rows"
    if (why := identifier(column, n_units)) is not None or column.levels is None:
        return why
    # Labels that repeat are an identifier if their codes, under this name, would be one.
    named = identifier(Column(column.name, column.values), n_units)
    return named and f"has {column.n_distinct:,} different labels, under such a name"


def _repeated_identifier(rows: Dataset, request: Request) -> str | None:
    """The column that shows rows to be repeated measures, if no cluster was named."""
    if request.chosen or rows.sampling.cluster is not None:
        return None
    found = [
        name
        for name in request.names
        if _names_rows(column := rows[name], rows.sampling.n_units)
        and not column.missing.any()
        and column.n_distinct < 0.9 * len(rows)
    ]
    if len(found) > 1:
        raise DataError(
            f"{listing(found)} are identifiers that repeat, so the rows are not independent. Name "
            "the widest grouping as cluster=."
        )
    return found[0] if found else None


def _streamed(stream: Stream, sample: Evidence, request: Request) -> Evidence:
    """The whole table's moments or distinct rows where those will do, and otherwise the sample."""
    extent, rows, terms = stream.extent, sample.rows, sample.terms
    if sample.kind == "discrete" and (distinct := collapse(stream, _MOST_DISTINCT)) is not None:
        return replace(sample, rows=distinct)
    whole = extent.n_clusters is None and not set(extent.missing) & set(sample.names)
    if whole and sample.kind != "discrete" and request.environment is None:
        room = _BLOCK_CELLS // len(terms.shift) ** 2
        n_blocks = next((n for n in (61, 23) if n <= room), 7) if request.resampling else 1
        blocks = stream.total(partial(Moments.of, terms=terms, n_blocks=n_blocks, tails=True))
        worth = extent.effective_size / blocks.weights.sum()
        return replace(sample, blocks=blocks, worth=worth, stream=stream)
    note = f"The search used {stream.portion(rows)}."
    return replace(sample, rows=rows.noting(note))


def _distinct(codes: Iterable[Ints], units: Floats) -> tuple[Ints, Floats]:
    """One row of each kind, and the units of that kind. `codes` has an array for each column."""
    key, bound = np.zeros(len(units), dtype=np.int64), 1
    for column in codes:
        size = int(column.max()) + 2
        if bound * size > 2**62:
            key, bound = np.unique(key, return_inverse=True)[1], len(units)
        key, bound = key * size + column + 1, bound * size
    _, first, kind = np.unique(key, return_index=True, return_inverse=True)
    return first, totals(kind, units)


def _condensed(rows: Dataset, random_state: int) -> Dataset:
    """Rows of labels as the distinct ones with counts, unless they differ in weight or cluster."""
    if rows.sampling.weights is None and rows.sampling.cluster is None:
        codes = (rows[name].codes for name in sorted(rows.columns) if _few(rows[name]))
        first, units = _distinct(codes, rows.sampling.units)
        rows = replace(rows.take(first), sampling=Sampling(len(first), units))
    if len(rows) <= _MOST_DISTINCT:
        return rows
    some = thinned(rows, _MOST_DISTINCT / len(rows), generator(random_state, 1))
    return some.noting(
        f"The rows are of too many kinds to search them all, so a random {some.sampling.n_units:,} "
        "units were used."
    )


def _few(column: Column) -> bool:
    return column.n_distinct <= limits.DISCOVERY_LEVELS.most
