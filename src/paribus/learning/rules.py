"""Rules that join two or three thresholds, found in the smooth model's residuals.

Trees would find them too, but blur them. Where one rule drives both treatment and outcome, the two
blurs multiply into a bias, so cuts are placed here between neighbouring rows.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from paribus.data import Floats, Ints, Mask
from paribus.learning.basis import evenly
from paribus.learning.residuals import Search, bar_for, best_cut, strengths

# The cut that each of its columns must exceed.
Rule = dict[int, float]

MAX_RULES = 6
# Rules are first sought at these quantiles, in at most this many rows.
_GRID = np.array([0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92])
SCREENED_ROWS = 8000
# A faint rule is placed badly, and costs more in noise than it saves in bias. So it must pass its
# bar this many times over.
CLEARLY = 2


def find_rules(search: Search, columns: Ints, curved: list[int]) -> list[Rule]:
    """Interactions of `columns` that are more like a corner than a product."""
    grid, rules = _Grid(search, columns, curved), []
    cuttable = np.isin(grid.column, curved)
    allowed = (grid.owner[:, None] < grid.owner) & (cuttable[:, None] | cuttable)
    bar, strength = bar_for(allowed.sum()), grid.corners()
    for _ in range(MAX_RULES):
        if (strength := strength * allowed).max(initial=0) <= bar:
            break
        pair = grid.placed({}, *np.unravel_index(strength.argmax(), strength.shape))
        met = _met(search, pair)
        corner = np.prod(met - met.mean(axis=0), axis=1, keepdims=True)
        smooth = strengths(search.terms[:, list(pair)], search.residual)[0, 1]
        rule = grid.lengthened(pair) if search.passes(corner, max(bar, smooth))[0] else None
        if rule is None and search.passes(corner, max(CLEARLY * bar, smooth))[0]:
            rule = pair
        if rule is not None:
            rules.append(rule)
            # Features that go with the rule's own would otherwise echo it.
            grid.residual = grid.beyond(rule)
            strength = grid.corners()
        allowed[np.ix_(*[np.isin(grid.column, list(rule or pair))] * 2)] = False
    return rules


class _Grid:
    """A step at each of a few quantiles of each column, on the screened rows."""

    def __init__(self, search: Search, columns: Ints, curved: list[int]) -> None:
        self._search, self._curved = search, curved
        self._rows = evenly(len(search.terms)) < SCREENED_ROWS / len(search.terms)
        self._values = search.terms[self._rows][:, columns]
        self.residual = search.residual[self._rows]
        ranked = np.sort(self._values, axis=0)
        quantiles = ranked[(_GRID * len(ranked)).astype(int)]
        # A flag that nearly every row has steps only above its lowest value.
        quantiles[0] = np.where(quantiles[0] == ranked[-1], ranked[0], quantiles[0])
        cuts = [sorted(set(x)) for x in quantiles.T.tolist()]
        self._place = np.repeat(np.arange(len(columns)), [len(each) for each in cuts])
        self.column, self._cut = columns[self._place], np.concatenate([np.empty(0), *cuts])
        self.owner = search.owner[self.column]
        above = self._values[:, self._place] > self._cut
        self._steps = above - above.mean(axis=0)

    def corners(self) -> Floats:
        """The strength of each two steps together, or 0 where a product would do better."""
        corners = strengths(self._steps, self.residual)
        products = strengths(self._values, self.residual)[np.ix_(self._place, self._place)]
        # On the grid a corner loses some strength; a true product gives its corners 4/π² of its.
        return np.asarray(corners * (corners > 0.6 * products))

    def beyond(self, rule: Rule) -> Floats:
        """What the residuals leave, once each cell of the rule has a level of its own."""
        cell = _met(self._search, rule)[self._rows] @ 2 ** np.arange(len(rule))
        own = self._search.own(*rule)[self._rows]
        known = np.hstack([cell[:, None] == np.unique(cell), own], dtype=np.float64)
        fit = np.linalg.lstsq(known.T @ known, self.residual @ known, rcond=1e-8)[0]
        return np.asarray(self.residual - known @ fit)

    def lengthened(self, pair: Rule) -> Rule | None:
        """A third condition is a step within one cell of the pair, and not within half of it."""
        search, bar = self._search, bar_for(4 * len(self._cut))
        sides, left = _sides(_met(search, pair)[self._rows]).T, self.beyond(pair)
        gains = ((sides * left) @ self._steps) ** 2 / (sides**2 @ self._steps**2 + 1e-300)
        best = gains[:4].max(axis=0)
        best *= (best > gains[4:].max(axis=0)) & ~np.isin(self.owner, search.owner[list(pair)])
        if best.max() <= bar * np.mean(left**2):
            return None
        rule = self.placed(pair, best.argmax())
        met = _met(search, rule)
        steps = _sides(met[:, 1:])[:, :4] * (met[:, :1] - met[:, 0].mean())
        return rule if search.passes(steps, CLEARLY * bar).any() else None

    def placed(self, rule: Rule, *steps: np.intp) -> Rule:
        """The rule after these steps. Each cut moves to its best place, and the first again."""
        rule = {int(self.column[k]): float(self._cut[k]) for k in steps} | rule
        terms, own = self._search.terms, self._search.own(*rule)
        for moved in (c for c in [*rule, *rule][: len(rule) + 1] if c in self._curved):
            others = [terms[:, c].astype(np.float64) > rule[c] for c in rule if c != moved]
            sides = [np.all(signs, axis=0) for signs in product(*([met, ~met] for met in others))]
            known = np.column_stack([own, *sides[1:]])
            rule[moved] = best_cut(terms[:, moved], known, self._search.residual, sides)[0]
        return rule


def _met(search: Search, rule: Rule) -> Mask:
    return np.asarray(search.terms[:, list(rule)] > np.array(list(rule.values())))


def _sides(met: Mask) -> Floats:
    """Centred flags for the four cells of two conditions, and then for each condition."""
    flags = np.hstack([(met @ [2, 1])[:, None] == np.arange(4), met])
    return np.asarray(flags - flags.mean(axis=0))
