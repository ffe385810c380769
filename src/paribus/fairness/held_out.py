"""How threshold policies do on people whom they were not fitted to, by cross-validation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from paribus.data import Floats, Ints
from paribus.data.sampling import generator
from paribus.fairness.curves import Ranking
from paribus.fairness.intervals import Readings
from paribus.fairness.metrics import METRICS
from paribus.fairness.rules import CONSTRAINTS, Goal
from paribus.fairness.tally import Tally, group_means

N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Sums of like rows, with each one's held-out chance of selection under every constraint."""

    tally: Tally
    codes: Ints
    label: Floats
    chance: dict[str, Floats]

    def _means(self, values: Floats, among: Floats | None, share: bool) -> Readings:
        k = int(self.codes.max()) + 1
        return group_means(
            self.tally, self.codes, k, values, among, "share" if share else "signed"
        )[0]

    def rate(self, name: str, constraint: str, less: str | None = None) -> Readings:
        """A rate in each group, optionally `less` that under another constraint."""
        terms = METRICS[name].terms
        assert terms is not None
        chance = self.chance[constraint] - (0 if less is None else self.chance[less])
        return self._means(*terms(self.label, chance, None), share=less is None)

    def overall(self, values: Floats) -> Readings:
        return group_means(self.tally, 0 * self.codes, 1, values, None, "signed")[0]


def cross_validate(ranking: Ranking, codes: Ints, goal: Goal, random_state: int) -> HeldOut:
    """Fit every policy without each fold, pooling included, and apply it to that fold."""
    sampling, side = ranking.sampling, ranking.side
    strata = 2 * codes + side if sampling.cluster is None else side
    fold = sampling.folds(N_FOLDS, generator(random_state), strata)
    policies = []
    for curves in map(goal.steadied, ranking.without_each_fold(fold)):
        policies.append({name: goal.best(curves, name) for name in CONSTRAINTS})
    # Rows between the same two thresholds are treated alike by every policy, so they are summed.
    band = np.empty(len(codes), dtype=np.intp)
    chances: dict[str, list[Floats]] = {name: [] for name in CONSTRAINTS}
    n_bands = 0
    for group, ladder in enumerate(ranking.ladders[:-1]):
        every = {
            t for policy in policies for rules in policy.values() for t in rules[group].thresholds
        }
        cuts = np.array(sorted(every - {np.inf} | {-np.inf}))
        step = np.searchsorted(cuts, ladder.scores, side="right") - 1
        band[ladder.rows] = n_bands + fold[ladder.rows] * len(cuts) + step
        n_bands += N_FOLDS * len(cuts)
        for name, collected in chances.items():
            collected.extend(policy[name][group].chance(cuts) for policy in policies)
    tally, rows = Tally.of(sampling).merged(2 * band + side)
    chance = {name: np.concatenate(parts)[band[rows]] for name, parts in chances.items()}
    return HeldOut(tally, codes[rows], side[rows].astype(np.float64), chance)
