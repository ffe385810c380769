"""What a search sees of the data: numbered variables, their summaries, and subsamples."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.data import Dataset, Floats, Ints
from paribus.data.column import Mask
from paribus.data.sampling import generator
from paribus.data.streams import Stream
from paribus.discovery.missing import covariance_with_gaps, telling_gaps
from paribus.discovery.summary import Moments, Terms
from paribus.stats.independence_moments import Correlations

_CELLS_FOR_GAPS = 2**21


@dataclass(frozen=True, eq=False)
class Counts:
    """Discrete columns as codes, a row for each variable; -1 is missing."""

    codes: Ints
    levels: Ints
    units: Floats

    def strata(self, variables: tuple[int, ...]) -> tuple[Ints, int]:
        """A code for each combination of values, and a bound on the codes."""
        strata, size = np.zeros(len(self.units), dtype=np.intp), 1
        for variable in variables:
            strata = strata * self.levels[variable] + self.codes[variable]
            size *= int(self.levels[variable])
            if size > len(strata):
                distinct, strata = np.unique(strata, return_inverse=True)
                size = len(distinct)
        return strata, size


@dataclass(frozen=True, eq=False)
class Evidence:
    """Variables are numbered by their place in `names`.

    `rows` holds all the rows, the distinct ones with counts, or a sample of a table too large for
    memory; `blocks` then holds the moments of that whole table, the `stream`, each unit of whose
    weight is worth `worth` independent units. `inflation` is the design effect of clustering.
    """

    names: tuple[str, ...]
    discrete: frozenset[str]
    rows: Dataset
    terms: Terms
    inflation: float = 1.0
    blocks: Moments | None = None
    worth: float = 1.0
    n_jobs: int | None = 1
    stream: Stream | None = None

    @property
    def kind(self) -> str:
        if not self.discrete:
            return "continuous"
        return "discrete" if len(self.discrete) == len(self.names) else "mixed"

    @cached_property
    def size(self) -> float:
        """The number of independent units that the data are worth."""
        if self.blocks is not None:
            return float(self.blocks.weights.sum() * self.worth)
        return round(self.rows.sampling.effective_size() / self.inflation, 6)

    @cached_property
    def complete(self) -> Mask:
        """The rows without an empty cell."""
        empty = np.zeros(len(self.rows), dtype=bool)
        for name in self.names:
            empty |= self.rows[name].missing
        return ~empty

    @cached_property
    def correlations(self) -> Correlations:
        terms, shares = self.terms, None
        if self.blocks is not None:
            covariance = self.blocks.covariance()
        elif self.complete.all():
            covariance = Moments.of(self.rows, terms, n_jobs=self.n_jobs).covariance()
        else:
            matrix, mass = terms.matrix(self.rows), self.rows.sampling.mass
            covariance, shares = covariance_with_gaps(matrix, mass)
            first = terms.widths.cumsum() - terms.widths
            shares = shares[np.ix_(first, first)]
        found = Correlations.of(covariance, terms.widths, self.size, shares)
        found = replace(found, spread=found.spread * terms.scale)
        return found if terms.names == self.names else found.take(self._places(terms.names))

    @cached_property
    def counts(self) -> Counts:
        columns = [self.rows[name] for name in self.names]
        return Counts(
            np.array([column.codes for column in columns]),
            np.array([max(column.n_distinct, 1) for column in columns]),
            self.rows.sampling.mass * self.size,
        )

    @cached_property
    def strengths(self) -> Floats:
        """How closely each pair goes together, rounded so that units cannot change a ranking."""
        if self.kind != "discrete":
            return self.correlations.strengths.round(10)
        counts, size = self.counts, len(self.names)
        information = np.zeros((size, size))
        for a, b in zip(*np.triu_indices(size), strict=True):
            shape = counts.levels[a] + 1, counts.levels[b] + 1
            cells = (counts.codes[a] + 1) * shape[1] + counts.codes[b] + 1
            table = np.bincount(cells, counts.units, shape[0] * shape[1]).reshape(shape)[1:, 1:]
            table = table / max(table.sum(), 1e-300)
            apart, seen = np.outer(table.sum(1), table.sum(0)), table > 0
            information[a, b] = information[b, a] = table[seen] @ np.log(table[seen] / apart[seen])
        return information.round(10)

    @cached_property
    def telling_gaps(self) -> str | None:
        """A sentence on a column whose empty cells are not scattered at random, if there is one."""
        if self.complete.all():
            return None
        some = self.at_most(_CELLS_FOR_GAPS // len(self.terms.shift), generator(0))
        found = telling_gaps(self.terms.matrix(some.rows), some.rows.sampling.mass, some.size)
        if found is None:
            return None
        gappy, other = np.repeat(self.terms.names, self.terms.widths)[list(found)].tolist()
        return f"Whether {gappy!r} is empty goes with the value of {other!r}."

    def arranged(self) -> Evidence:
        """The variables in an order that the data decide, so that no tie is broken by a name."""
        order = np.argsort(-self.strengths.sum(1).round(7), kind="stable")
        arranged = replace(self, names=tuple(self.names[i] for i in order))
        vars(arranged).update(strengths=self.strengths[order][:, order], complete=self.complete)
        if self.kind != "discrete":
            vars(arranged)["correlations"] = self.correlations.take(order)
        return arranged

    def among(self, rows: Mask) -> Evidence:
        return replace(self, rows=self.rows.take(rows), blocks=None)

    def at_most(self, n_rows: int, rng: np.random.Generator) -> Evidence:
        """A random sample of about so many rows, if there are more."""
        if len(self.rows) <= n_rows:
            return replace(self, blocks=None) if self.blocks is not None else self
        return replace(self, rows=thinned(self.rows, n_rows / len(self.rows), rng), blocks=None)

    def half(self, rng: np.random.Generator) -> Evidence:
        """A random half of the units, or of the clusters."""
        blocks = self.blocks
        if blocks is None:
            return replace(self, rows=thinned(self.rows, 0.5, rng), n_jobs=1)
        chosen = rng.permutation(len(blocks.weights)) % 2 == 0
        return replace(self, blocks=blocks.take(chosen), n_jobs=1)

    def _places(self, names: tuple[str, ...]) -> Ints:
        place = {name: i for i, name in enumerate(names)}
        return np.array([place[name] for name in self.names])


def thinned(data: Dataset, share: float, rng: np.random.Generator) -> Dataset:
    """A share of the units, drawn without replacement. Clusters stay whole."""
    sampling = data.sampling
    if sampling.cluster is not None or sampling.counts is None:
        n = sampling.n_independent
        kept = rng.permutation(n) < max(round(share * n), 1)
        kept = kept if sampling.cluster is None else kept[sampling.cluster]
        return data.take(np.flatnonzero(kept))  # Several times quicker than by a random mask.
    counts = rng.binomial(sampling.counts.astype(np.int64), share).astype(np.float64)
    return replace(data, sampling=replace(sampling, counts=counts)).take(counts > 0)
