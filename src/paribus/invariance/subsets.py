"""Least squares on every subset of the predictors, from Gram matrices alone.

Each predictor in turn doubles the sets: one half drops its column, and the other sweeps it out of
the columns that remain (Furnival 1971). As the sets multiply their matrices shrink, so a set
costs a few operations, whatever the number of rows. Sets lie along the last axis of each array.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paribus.data import Floats, Ints
from paribus.invariance.moments import TOLERANCE

_BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Fits:
    """What is left of the columns to come, in each of several Gram matrices and for each set.

    `left[g]` holds their sums of products, and `rank[g]` counts the columns taken out. For the
    first Gram matrix only, `recipes[:, c]` writes what is left of column `c` in the original
    columns, and `inverse` is the diagonal of the inverse: infinite for an aliased term.
    """

    masks: Ints
    left: Floats
    rank: Floats
    recipes: Floats
    inverse: Floats

    def _parts(self) -> tuple[Floats, ...]:
        return self.left, self.rank, self.recipes, self.inverse

    def halves(self) -> Iterator[Fits]:
        middle = len(self.masks) // 2
        for sets in (slice(middle), slice(middle, None)):
            yield Fits(self.masks[sets], *(part[..., sets] for part in self._parts()))

    def beside(self, other: Fits, bit: int) -> Fits:
        pairs = zip(self._parts(), other._parts(), strict=True)
        masks = np.concatenate([self.masks, other.masks | 1 << bit])
        return Fits(masks, *(np.concatenate(pair, axis=-1) for pair in pairs))

    def dropped(self, width: int) -> Fits:
        left, recipes = self.left[:, width:, width:], self.recipes[:, width:]
        return Fits(self.masks, left, self.rank, recipes, self.inverse)

    def swept(self, floor: Floats, most: Floats) -> Fits:
        """Take out the next column, wherever more than `floor` is left of it."""
        pivot, row, recipe = self.left[:, 0, 0], self.left[:, 0, 1:], self.recipes[:, 0]
        usable = (pivot > floor[:, None]) & (self.rank < most[:, None])
        reciprocal = usable / np.where(usable, pivot, 1.0)
        ratio = row * reciprocal[:, None]
        inverse = self.inverse + recipe**2 * reciprocal[0]
        if not usable[0].all():
            inverse[(np.abs(recipe) > 1e-6) & ~usable[0]] = np.inf
        return Fits(
            self.masks,
            self.left[:, 1:, 1:] - row[:, :, None] * ratio[:, None],
            self.rank + usable,
            self.recipes[:, 1:] - recipe[:, None] * ratio[0],
            inverse,
        )


def all_subsets(grams: Floats, most: Floats, owner: Ints) -> Iterator[Fits]:
    """The fits of the last column on every set, in blocks. `most` bounds each matrix's rank."""
    n_grams, n_columns = grams.shape[:2]
    floors = TOLERANCE * np.einsum("gcc->cg", grams)
    widths = np.bincount(owner)

    def grow(fits: Fits, predictor: int) -> Iterator[Fits]:
        if predictor == len(widths):
            yield fits
        elif fits.left.size + fits.recipes.size > _BLOCK_CELLS and len(fits.masks) > 1:
            for half in fits.halves():
                yield from grow(half, predictor)
        else:
            including = fits
            for column in np.flatnonzero(owner == predictor):
                including = including.swept(floors[column], most)
            both = fits.dropped(widths[predictor]).beside(including, predictor)
            yield from grow(both, predictor + 1)

    empty = Fits(
        np.zeros(1, dtype=np.intp),
        grams[..., None],
        np.zeros((n_grams, 1)),
        np.eye(n_columns)[..., None],
        np.zeros((n_columns, 1)),
    )
    return grow(empty, 0)
