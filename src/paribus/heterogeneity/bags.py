"""Honest trees in little bags: two trees share each half-sample (Athey et al. 2019, section 4).

Each bag has seeds of its own, and each row adds up its bags in order, so nothing depends
on the number of threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paribus.data import Floats, Ints
from paribus.data.sampling import generator
from paribus.heterogeneity import grower, leaves
from paribus.heterogeneity.binning import sort_rows
from paribus.heterogeneity.draws import Bits, draw_bag
from paribus.heterogeneity.grower import WEIGHT, Codes, Rows
from paribus.runtime.threads import parallel_map, thread_count

# Rows that go down the trees together: enough to outweigh a call, few enough to stay in cache.
MIN_BLOCK, MAX_BLOCK = 2048, 65_536
# A category's level is ranked as if it had this many more rows, all with the average effect.
LEVEL_PRIOR_ROWS = 5
# Keeps the bags' random streams apart from those of the folds.
STREAM = 1000
NO_EFFECTS = np.empty(0)


@dataclass(frozen=True, eq=False)
class Training:
    """What trees are grown on. `values` has the columns named in `grower`, at about unit scale.

    A row of weight zero enters no tree, but gets an out-of-bag effect like any other.
    """

    codes: Codes
    levels: NDArray[np.int64]
    values: Floats
    cluster: Ints | None
    min_rows: int
    candidates: int

    @cached_property
    def order(self) -> Rows:
        return sort_rows(self.codes)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Where each category's levels start in a tree's `ranks`; -1 for a number."""
        return np.where(self.levels > 0, np.cumsum(self.levels) - self.levels, -1)

    @cached_property
    def n_levels(self) -> int:
        return int(self.levels.sum())

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        return self.values[:, WEIGHT] > 0

    @cached_property
    def n_clusters(self) -> int:
        return len(self.values) if self.cluster is None else int(self.cluster.max()) + 1

    @cached_property
    def blocks(self) -> Ints:
        """Each row's cluster, or the row itself."""
        return np.arange(len(self.values)) if self.cluster is None else np.array(self.cluster)


class Tree(NamedTuple):
    splits: leaves.Splits
    ranks: Codes
    moments: leaves.Moments


Pair = tuple[Tree, Tree]


@dataclass(frozen=True, eq=False)
class Bag:
    """Two trees, with the rows that fill each one's leaves and the rows that neither saw."""

    trees: Pair
    filling: Bits
    left_out: Bits
    credit: Floats


def _rank_levels(training: Training, codes: Codes, order: Rows, values: Floats) -> Codes:
    """Order each category's levels by their effect in this tree's own rows, and recode in place.

    Sorting levels again in every node would let a category of pure noise win most splits.
    """
    ranks = np.zeros(training.n_levels, np.uint16)
    if len(ranks) == 0 or len(values) == 0:
        return ranks
    size = len(values)
    work = np.zeros((size, 3))
    total, _, _ = grower.relabel(values, np.arange(size, dtype=np.uint32), work)
    for feature in np.flatnonzero(training.levels):
        count, start, column = training.levels[feature], training.offsets[feature], codes[feature]
        weight = np.bincount(column, work[:, 1], count) + LEVEL_PRIOR_ROWS * total / size
        effects = np.bincount(column, work[:, 0], count) / weight
        own = ranks[start : start + count]
        own[np.argsort(effects, kind="stable")] = np.arange(count)
        column[:] = own[column]
        order[0, feature, :size] = np.argsort(column, kind="stable")
    return ranks


def fill(training: Training, tree: Tree, filling: Bits, effects: Floats = NO_EFFECTS) -> None:
    splits, ranks, moments = tree
    codes, values = training.codes, training.values
    leaves.fill(splits, ranks, training.offsets, moments, codes, filling, values, effects)


def grow_tree(training: Training, choosing: Rows, filling: Bits, seed: int, credit: Floats) -> Tree:
    """A tree whose splits come from `choosing`, and its leaves' moments from `filling`."""
    codes, order = grower.gather(training.codes, training.order, choosing)
    values = training.values.take(choosing, axis=0)
    ranks = _rank_levels(training, codes, order, values)
    splits, contrasts = grower.grow(
        order, codes, values, training.min_rows, training.candidates, seed
    )
    splits = leaves.try_out(
        splits, contrasts, ranks, training.offsets, training.codes, filling, training.values, credit
    )
    tree = Tree(splits, ranks, np.empty((len(splits) + 1, 3), np.float32))
    fill(training, tree, filling)
    return tree


def bag_seeds(random_state: int, n_bags: int) -> NDArray[np.int64]:
    """For each bag, the seeds of its half-sample, of its trees' halves and of their features.

    Bags 2k and 2k + 1 take opposite halves, so every row is out of bag in even a tiny forest.
    """
    seeds = generator(random_state, STREAM).integers(2**63, size=(n_bags, 5))
    seeds[1::2, 0] = seeds[:-1:2, 0]
    return seeds


def grow_bag(training: Training, seeds: NDArray[np.int64], number: int) -> Bag:
    """Draw half of the clusters, and halve them afresh for each of two honest trees."""
    rows, counts, sets = draw_bag(
        training.blocks, training.n_clusters, training.usable, seeds[number], number % 2 == 1
    )
    credit = np.zeros(len(training.codes))
    first, second = (
        grow_tree(training, rows[k, : counts[k]], sets[k], int(seeds[number, 3 + k]), credit)
        for k in (0, 1)
    )
    return Bag((first, second), sets[:2], sets[2], credit)


def add_up(
    pairs: Sequence[Pair],
    offsets: NDArray[np.int64],
    codes: Codes,
    left_out: Sequence[Bits] | None,
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> Floats:
    """Each row's sums over the bags, or over those that left it out. Progress adds up to 1."""
    size = codes.shape[1]
    sums = np.zeros((size, leaves.N_SUMS))
    block = int(np.clip(-(-size // thread_count(n_jobs)), MIN_BLOCK, MAX_BLOCK))
    sets = left_out or [np.full((size + 7) // 8, 255, np.uint8)] * len(pairs)

    def add(start: int, batch: range) -> None:
        end = min(start + block, size)
        for number in batch:
            first, second = pairs[number]
            leaves.add_bag(sums, codes, sets[number], start, end, offsets, *first, *second)
        advance(len(batch) * (end - start) / (len(pairs) * size))

    # Batches of bags keep each task short, so that an interrupt is answered at once.
    for first in range(0, len(pairs), 100):
        batch = range(first, min(first + 100, len(pairs)))
        parallel_map(partial(add, batch=batch), range(0, size, block), n_jobs)
    return sums
