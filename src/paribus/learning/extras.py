"""Terms that the smooth model takes on only where its residuals plainly call for them.

They are products of two straight terms, jumps in one, such as at an age of eligibility, and rules
that join two or three thresholds. Each must pass a score test whose bar grows with the number of
candidates.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from paribus.data import Floats, Ints
from paribus.learning.basis import Basis, Singles
from paribus.learning.residuals import Search, bar_for, best_cut, strengths
from paribus.learning.rules import CLEARLY, SCREENED_ROWS, find_rules

MAX_PRODUCTS = 24
MAX_PRODUCT_FACTORS = 60
# With more curved features than this, thresholds are left to the trees.
MAX_JUMP_FEATURES = 25
# The search over one feature's cuts is about as lucky as this many independent tests.
_LOOKS = 40


@dataclass(frozen=True, eq=False)
class Extras:
    """Columns of the basis: pairs for `products`, and `rules` that all exceed their `cuts`.

    A rule with fewer conditions than the longest repeats one.
    """

    products: Ints = field(default_factory=lambda: np.empty((2, 0), dtype=np.intp))
    rules: Ints = field(default_factory=lambda: np.empty((2, 0), dtype=np.intp))
    cuts: Floats = field(default_factory=lambda: np.empty((2, 0)))

    def __len__(self) -> int:
        return int(self.products.shape[1] + self.rules.shape[1])

    def columns(self, terms: NDArray[np.floating]) -> NDArray[np.floating]:
        if not self:
            return terms[:, :0]
        left, right = self.products
        met = np.all(terms[:, self.rules] > self.cuts, axis=1)
        return np.hstack([terms[:, left] * terms[:, right], met])


def called_for(
    basis: Basis,
    terms: Singles,
    straight: Ints,
    residual: Floats,
    unbent: Floats,
    cluster: Ints | None,
) -> Extras:
    """`straight` lists the straight terms in use, and the residuals are already weighted.

    A bent link imitates a corner, so rules are sought in the residuals without it, `unbent`.
    """
    search = Search(terms, np.concatenate([basis.owners(0), basis.owners(1)]), residual, cluster)
    factors = straight[:MAX_PRODUCT_FACTORS]
    products = _products(search, factors)
    curved = np.searchsorted(basis.owners(0), np.unique(basis.owners(1))).tolist()
    if not 0 < len(curved) <= MAX_JUMP_FEATURES:
        return Extras(products)
    rules = find_rules(replace(search, residual=unbent), factors, curved)
    for rule in rules:
        products = products[:, ~np.isin(products, list(rule)).all(axis=0)]
    # With every part of a rule as a term, it does not matter on which side of each cut it holds.
    parts = [
        part
        for rule in rules
        for size in (1, 2, 3)
        for part in combinations(sorted(rule.items()), size)
        if size > 1 or part[0][0] in curved
    ]
    bar, everyone = bar_for(_LOOKS * len(curved)), np.ones(len(terms), dtype=bool)
    # With rows enough, trees find a faint jump.
    bar *= CLEARLY if len(terms) > SCREENED_ROWS else 1
    for column in sorted(set(curved) - {column for rule in rules for column in rule}):
        cut, step = best_cut(terms[:, column], search.own(column), residual, [everyone])
        if search.passes(step[:, None], bar)[0]:
            parts.append(((column, cut),))
    if not parts:
        return Extras(products)
    padded = np.reshape([(part * 3)[:3] for part in dict.fromkeys(parts)], (-1, 3, 2)).T
    return Extras(products, padded[0].astype(np.intp), padded[1])


def _products(search: Search, columns: Ints) -> Ints:
    owner = search.owner[columns]
    left, right = np.nonzero(owner[:, None] < owner)
    strength = strengths(search.terms[:, columns], search.residual)[left, right]
    bar = bar_for(len(left))
    best = np.argsort(-strength, kind="stable")[:MAX_PRODUCTS]
    pairs: Ints = columns[np.array([left, right])[:, best[strength[best] > bar]]]
    if not pairs.size:
        return pairs
    passing = search.passes(Extras(pairs).columns(search.terms).astype(np.float64), bar)
    return np.compress(passing, pairs, axis=1)
