"""Honest trees in little bags: two trees share each half-sample (Athey et al. 2019, section 4).

Each bag has a random stream of its own, and each row adds up its bags in order, so nothing depends
on the number of threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from paribus.data import Floats, Ints
from paribus.data.sampling import generator
from paribus.heterogeneity import grower, leaves
from paribus.heterogeneity.binning import sort_rows
from paribus.heterogeneity.grower import OUTCOME, TREATMENT, WEIGHT, Codes, Rows
from paribus.runtime.threads import parallel_map, thread_count

Bits = NDArray[np.uint8]

# Rows that go down the trees together: enough to outweigh a call, few enough to stay in cache.
MIN_BLOCK, MAX_BLOCK = 2048, 65_536
# A category's level is ranked as if it had this many more rows, all with the average effect.
LEVEL_PRIOR_ROWS = 5
# Keeps the bags' random streams apart from those of the folds.
STREAM = 1000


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
    def usable(self) -> NDArray[np.bool_]:
        return self.values[:, WEIGHT] > 0

    @cached_property
    def n_clusters(self) -> int:
        return len(self.values) if self.cluster is None else int(self.cluster.max()) + 1

    def members(self, clusters: Ints) -> NDArray[np.bool_]:
        """Which rows belong to these clusters."""
        chosen = np.zeros(self.n_clusters, dtype=bool)
        chosen[clusters] = True
        return chosen if self.cluster is None else chosen[self.cluster]


@dataclass(frozen=True, eq=False)
class Tree:
    splits: leaves.Splits
    ranks: Codes
    offsets: NDArray[np.int64]
    moments: leaves.Moments

    def route(self, codes: Codes, rows: Rows) -> Rows:
        return leaves.route(self.splits, self.ranks, self.offsets, codes, rows)


Pair = tuple[Tree, Tree]


@dataclass(frozen=True, eq=False)
class Bag:
    """Two trees, with the rows that neither saw and the rows that fill each one's leaves."""

    trees: Pair
    left_out: Bits
    filling: tuple[Bits, Bits]
    credit: Floats


def rows_of(mask: NDArray[np.bool_]) -> Rows:
    return mask.nonzero()[0].astype(np.uint32)


def _unpack(bits: Bits) -> Rows:
    return rows_of(np.unpackbits(bits).view(bool))


def _rank_levels(training: Training, codes: Codes, order: Rows, values: Floats) -> Codes:
    """Order each category's levels by their effect in this tree's own rows, and recode in place.

    Sorting levels again in every node would let a category of pure noise win most splits.
    """
    ranks = np.empty(training.levels.sum(), np.uint16)
    if len(ranks) == 0:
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


def grow_tree(training: Training, choosing: Rows, filling: Rows, seed: int, credit: Floats) -> Tree:
    """A tree whose splits come from `choosing`, and its leaves' moments from `filling`."""
    codes, order = grower.gather(training.codes, training.order, choosing)
    values = training.values.take(choosing, axis=0)
    offsets = training.offsets
    ranks = np.zeros(training.levels.sum(), np.uint16)
    if len(choosing):
        ranks = _rank_levels(training, codes, order, values)
    splits, contrasts = grower.grow(
        order, codes, values, training.min_rows, training.candidates, seed
    )
    reached = leaves.route(splits, ranks, offsets, training.codes, filling)
    leaves.credit(splits, contrasts, reached, filling, training.values, credit)
    splits = leaves.prune(splits, reached)
    tree = Tree(splits, ranks, offsets, np.empty((len(splits) + 1, 3), np.float32))
    reached = tree.route(training.codes, filling)
    for column in (OUTCOME, TREATMENT):
        tree.moments[:, column] = leaves.leaf_covariances(
            reached, len(tree.moments), filling, training.values, training.values[:, column]
        )
    # Until `smooth` replaces it, this makes the bias correction zero.
    tree.moments[:, leaves.SMOOTHED] = tree.moments[:, OUTCOME]
    return tree


def grow_bag(training: Training, random_state: int, number: int) -> Bag:
    """Draw half of the clusters, and halve them afresh for each of two honest trees.

    Bags 2k and 2k + 1 draw opposite halves, so every row is out of bag in even a tiny forest.
    """
    size = training.n_clusters // 2
    shuffled = generator(random_state, STREAM, number // 2).permutation(training.n_clusters)
    half = shuffled[-size:] if number % 2 else shuffled[:size]
    rng = generator(random_state, STREAM + 1, number)
    drawn = training.members(half)
    credit = np.zeros(len(training.codes))
    trees, fillings = [], []
    for second in (False, True):
        if second:
            rng.shuffle(half)
        choosing = training.members(half[: len(half) // 2]) & training.usable
        filling = drawn & training.usable & ~choosing
        seed = int(rng.integers(2**63))
        trees.append(grow_tree(training, rows_of(choosing), rows_of(filling), seed, credit))
        fillings.append(np.packbits(filling))
    return Bag((trees[0], trees[1]), np.packbits(~drawn), (fillings[0], fillings[1]), credit)


def smooth(training: Training, bag: Bag, column: Floats) -> None:
    """Give the bag's leaves their third moment: the instrument's covariance with `column`."""
    for tree, bits in zip(bag.trees, bag.filling, strict=True):
        rows = _unpack(bits)
        tree.moments[:, leaves.SMOOTHED] = leaves.leaf_covariances(
            tree.route(training.codes, rows), len(tree.moments), rows, training.values, column
        )


def add_up(
    pairs: Sequence[Pair],
    codes: Codes,
    left_out: Sequence[Bits] | None,
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> Floats:
    """Each row's sums over the bags, or over those that left it out. Progress adds up to 1."""
    size = codes.shape[1]
    sums = np.zeros((size, leaves.N_SUMS))
    block = int(np.clip(-(-size // thread_count(n_jobs)), MIN_BLOCK, MAX_BLOCK))
    block += -block % 8  # whole bytes of `left_out`

    def add(start: int, batch: range) -> None:
        end = min(start + block, size)
        rows = np.arange(start, end, dtype=np.uint32)
        for number in batch:
            if left_out is not None:
                rows = _unpack(left_out[number][start // 8 : (start + block) // 8]) + start
            one, two = pairs[number]
            at_one, at_two = one.route(codes, rows), two.route(codes, rows)
            leaves.add_bag(sums, rows, one.moments, at_one, two.moments, at_two)
        advance(len(batch) * (end - start) / (len(pairs) * size))

    # Batches of bags keep each task short, so that an interrupt is answered at once.
    for first in range(0, len(pairs), 100):
        batch = range(first, min(first + 100, len(pairs)))
        parallel_map(partial(add, batch=batch), range(0, size, block), n_jobs)
    return sums
