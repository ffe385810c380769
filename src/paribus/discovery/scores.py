"""Scores of a variable given its parents. Lower is better, and the unit is one observation.

Each is minus twice a log-likelihood, plus a penalty, over the number of units.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from paribus.data import Floats, Ints
from paribus.data.column import Mask
from paribus.data.sampling import totals
from paribus.discovery.evidence import Counts
from paribus.discovery.knowledge import Constraints
from paribus.discovery.orders import TIE
from paribus.discovery.tally import tally
from paribus.stats.independence_moments import Correlations, critical_z

Family = tuple[int, ...]
_MOST_PARENTS = 100
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Strictness:
    """An edge costs `penalty` times log n, or enough to hold false edges to `alpha` a variable."""

    penalty: float | None = None
    alpha: float | None = None


class Score(ABC):
    @abstractmethod
    def alone(self, node: int, parents: Family) -> float:
        """The score with these parents."""

    @abstractmethod
    def extended(self, node: int, parents: Family) -> Floats:
        """The score with each variable as one more parent; any number for those in the family."""


class LinearScore(Score):
    """The Gaussian BIC, with labels as indicators (Andrews, Ramsey and Cooper 2019).

    By default an edge's first coefficient costs 2 log n or, among very many variables, enough that
    half a false edge is expected in the whole graph; any others cost log n. As parents use up the
    rows, each costs more.
    """

    def __init__(self, correlations: Correlations, strictness: Strictness) -> None:
        self.correlations = correlations
        size, widths = max(correlations.size, 6.0), correlations.widths
        first = further = (strictness.penalty or 1) * np.log(size)
        if strictness.alpha is not None:
            first = critical_z(strictness.alpha / (len(widths) - 1)) ** 2
        elif strictness.penalty is None:
            first = max(2 * first, critical_z(1 / (len(widths) * (len(widths) - 1))) ** 2)
        self.costs: Floats = (first + further * (np.outer(widths, widths) - 1)) / size
        if correlations.shares is not None:
            self.costs /= np.maximum(correlations.shares, 1e-6)
        counts = np.arange(min(len(widths), int(size / 3), _MOST_PARENTS) + 1)
        self.crowding: Floats = first / (size - counts - 2.5) - first / size
        self._crowded = np.r_[0, self.crowding[:-1].cumsum(), np.full(len(widths), np.inf)]

    def alone(self, node: int, parents: Family) -> float:
        volume = self.correlations.log_determinant
        return volume([*parents, node]) - volume(parents) + self._cost(node, parents, 0)

    def extended(self, node: int, parents: Family) -> Floats:
        found = self.correlations
        given, own = found.terms(parents), found.terms([node])
        across = found.matrix[given]
        slopes = np.linalg.solve(across[:, given], across)
        shared = found.matrix[own] - across[:, own].T @ slopes
        fits = np.empty(len(found.widths))
        for variables, terms, blocks in self._by_width:
            left = blocks - np.einsum("kvi,kvj->vij", across[:, terms], slopes[:, terms])
            left += 1e-11 * np.eye(terms.shape[1])
            sides = shared[:, terms].transpose(1, 2, 0)
            explained = sides.transpose(0, 2, 1) @ np.linalg.solve(left, sides)
            fits[variables] = np.linalg.slogdet(shared[:, own] - explained)[1]
        return np.asarray(fits + self.costs[node] + self._cost(node, parents, 1))

    def _cost(self, node: int, parents: Family, more: int) -> float:
        return float(self.costs[node, list(parents)].sum() + self._crowded[len(parents) + more])

    @cached_property
    def _by_width(self) -> list[tuple[Ints, Ints, Floats]]:
        found, groups = self.correlations, []
        for width in np.unique(found.widths):
            variables = np.flatnonzero(found.widths == width)
            terms = found.starts[variables, None] + np.arange(width)
            groups.append((variables, terms, found.matrix[terms[:, :, None], terms[:, None, :]]))
        return groups


class TableScore(Score):
    """The BDeu score of discrete variables (Heckerman, Geiger and Chickering 1995).

    The prior is worth one unit. By default each edge has prior odds of one to the number of
    variables, since BDeu alone gives needless parents to a variable that is nearly determined.
    """

    def __init__(self, counts: Counts, strictness: Strictness) -> None:
        self.counts, self.size = counts, max(float(counts.units.sum()), 1.0)
        self._cost = 2 * np.log(len(counts.levels) / (strictness.alpha or 1))
        if strictness.penalty is not None:
            self._cost = strictness.penalty * np.log(self.size)
        self._starts = counts.levels.cumsum() - counts.levels
        self._columns = np.ascontiguousarray(counts.codes.T + self._starts, dtype=np.uint32)

    def alone(self, node: int, parents: Family) -> float:
        cells, shape, prior = self._cells(node, parents)
        table = totals(cells, self.counts.units, shape[0] * shape[1])
        fit = _log_evidence(table.reshape(*shape, 1), np.array([prior]))[0]
        return float(self._cost * len(parents) - 2 * fit) / self.size

    def extended(self, node: int, parents: Family) -> Floats:
        levels, (cells, shape, prior) = self.counts.levels, self._cells(node, parents)
        n_cells, width = shape[0] * shape[1], int(levels.sum())
        fits = np.zeros(width)
        # Many cells are tallied for a few variables at a time, to bound the memory.
        step = max(_CELLS_AT_ONCE // (n_cells * int(levels.max())), 1)
        for first in range(0, len(levels), step):
            some, start = slice(first, first + step), self._starts[first]
            table = np.zeros((n_cells, levels[some].sum()))
            columns = (
                self._columns if step >= len(levels) else self._columns[:, some] - np.uint32(start)
            )
            tally(table, cells, columns, self.counts.units)
            priors = prior / np.repeat(levels[some], levels[some])
            fits[start : start + len(priors)] = _log_evidence(table.reshape(*shape, -1), priors)
        fit = np.add.reduceat(fits, self._starts)
        return np.asarray((self._cost * (len(parents) + 1) - 2 * fit) / self.size)

    def _cells(self, node: int, parents: Family) -> tuple[Ints, tuple[int, int], float]:
        """Each row's cell, the table's shape, and the prior weight of one stratum."""
        counts = self.counts
        (strata, n_strata), levels = counts.strata(parents), int(counts.levels[node])
        prior = 1 / np.prod(counts.levels[list(parents)], dtype=np.float64)
        return strata * levels + counts.codes[node], (n_strata, levels), float(prior)


def _log_evidence(tables: Floats, priors: Floats) -> Floats:
    """The log marginal likelihood of each table of (stratum, value) along the last axis."""

    def rising(counts: Floats, prior: Floats) -> Floats:
        flat = counts.ravel()
        which = (filled := np.flatnonzero(flat)) % len(prior)
        terms = (
            scipy.special.gammaln(flat[filled] + prior[which]) - scipy.special.gammaln(prior)[which]
        )
        return totals(which, terms, len(prior))

    return rising(tables, priors / tables.shape[1]) - rising(tables.sum(1), priors)


class Intervened(Score):
    """A variable has a mechanism of its own wherever it was intervened on.

    That mechanism keeps all its parents or none, whichever fits better, so both kinds of
    intervention are covered (Hauser and Bühlmann 2012; Yang, Katcoff and Uhler 2018). `parts`
    holds for each variable the score and the share of each group of rows, the undisturbed first.
    """

    def __init__(self, parts: Sequence[Sequence[tuple[Score, float, bool]]]) -> None:
        self.parts = parts

    def alone(self, node: int, parents: Family) -> float:
        return float(self._total(node, [s.alone(node, parents) for s, _, _ in self.parts[node]]))

    def extended(self, node: int, parents: Family) -> Floats:
        return self._total(node, [s.extended(node, parents) for s, _, _ in self.parts[node]])

    def _total(self, node: int, values: Sequence[float | Floats]) -> Floats:
        terms = [
            share * (np.fmin(value, score.alone(node, ())) if disturbed else value)
            for value, (score, share, disturbed) in zip(values, self.parts[node], strict=True)
        ]
        return np.asarray(sum(terms))


class Remembered:
    """The growing and shrinking of `orders.refit`, for any score, with every answer kept."""

    def __init__(self, score: Score, constraints: Constraints) -> None:
        self.score, self.allowed = score, constraints.allowed.T
        self.required = [set(np.flatnonzero(row).tolist()) for row in constraints.required.T]
        self._alone: dict[tuple[int, Family], float] = {}
        self._settled: dict[tuple[int, Family], tuple[Family, float, list[int], Mask]] = {}

    def refit(self, node: int, parents: Mask, wanted: Mask, rank: Floats) -> float:
        own = rank[node]
        held = {j for j in parents.nonzero()[0].tolist() if rank[j] < own}
        family, seen = tuple(sorted(held | self.required[node])), set()
        while True:
            family, score, ranked, marks = self._shrunk(node, family)
            add = next((j for j in ranked if rank[j] < own), None)
            if add is None or family in seen:  # Rounding must not make it go round.
                break
            seen.add(family)
            family = tuple(sorted([*family, add]))
        parents[:], wanted[:] = False, marks
        parents[list(family)] = True
        return score

    def _shrunk(self, node: int, family: Family) -> tuple[Family, float, list[int], Mask]:
        """The family less what it is better without, its score, and what would improve it."""
        if (node, family) not in self._settled:
            score = self._score(node, family)
            fewer = [
                tuple(k for k in family if k != j) for j in family if j not in self.required[node]
            ]
            best = min(fewer, key=lambda each: self._score(node, each), default=family)
            if self._score(node, best) < score - TIE:
                self._settled[node, family] = self._shrunk(node, best)
            else:
                scores = self.score.extended(node, family)
                marks = (scores < score - TIE) & self.allowed[node]
                marks[list(family)] = False
                ranked = np.flatnonzero(marks)[np.argsort(scores[marks].round(10), kind="stable")]
                self._settled[node, family] = family, score, ranked.tolist(), marks
        return self._settled[node, family]

    def _score(self, node: int, family: Family) -> float:
        if (node, family) not in self._alone:
            self._alone[node, family] = self.score.alone(node, family)
        return self._alone[node, family]
