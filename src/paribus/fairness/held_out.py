"""How threshold policies do on people whom they were not fitted to, by cross-validation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from paribus.data import Floats, Ints, Mask
from paribus.data.sampling import generator
from paribus.fairness.curves import Curve, Ranking
from paribus.fairness.intervals import Readings
from paribus.fairness.metrics import METRICS
from paribus.fairness.rules import CONSTRAINTS, Goal, Rule
from paribus.fairness.tally import Tally, group_means

N_FOLDS = 5
RATES = ("selection_rate", "tpr", "fpr")


@dataclass(frozen=True)
class Performance:
    """How the best policy under one constraint does, for each person.

    `profit`, `share` and `gaps` are on the data of the fit. `share` is of the most that any
    policy earns there over selecting no one.
    """

    profit: float
    share: float
    gaps: Mapping[str, float]
    held_out_profit: float
    held_out_interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Sums of like rows, with each one's held-out chance of selection under every constraint.

    `folds` has the rules of each fold. `drift` has, for a constraint and a rate, how far each
    group's rate under the rules fitted to all the rows lies from the mean under those of the folds.
    """

    tally: Tally
    codes: Ints
    label: Floats
    chance: dict[str, Floats]
    folds: Mapping[str, Sequence[Sequence[Rule]]]
    drift: Mapping[tuple[str, str], Floats] = field(default_factory=dict)

    def standing_for(
        self, policies: Mapping[str, Sequence[Rule]], curves: Sequence[Curve]
    ) -> HeldOut:
        """These figures as estimates of how `policies` will do, which no fold's rules quite are.

        The best threshold lies on a flat peak, so a fifth more data can move it, and with it a
        rate, by more than the rate's own error.
        """

        def rates(rules: Sequence[Rule], name: str) -> Floats:
            return np.array([r.mean(c, c.rates[name]) for r, c in zip(rules, curves, strict=True)])

        drift = {
            (constraint, name): rates(rules, name)
            - np.mean([rates(fold, name) for fold in self.folds[constraint]], axis=0)
            for constraint, rules in policies.items()
            for name in RATES
        }
        return replace(self, drift=drift)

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
        found = self._means(*terms(self.label, chance, None), share=less is None)
        drift = np.abs(self.drift[constraint, name] - (self.drift[less, name] if less else 0))
        # The spread of a share is relative to p(1 - p), which is taken to be at least the drift.
        unit = (
            np.maximum(found.estimate * (1 - found.estimate), drift + 1e-12) if less is None else 1
        )
        return replace(found, spread=found.spread + drift**2 / unit)

    def overall(self, values: Floats, groups: Mask) -> Readings:
        among = groups[self.codes]
        return group_means(self.tally, 0 * self.codes, 1, values, among, "signed")[0]


def cross_validate(ranking: Ranking, codes: Ints, goal: Goal, random_state: int) -> HeldOut:
    """Fit every policy without each fold, pooling included, and apply it to that fold."""
    sampling, side = ranking.sampling, ranking.side
    strata = 2 * codes + side if sampling.cluster is None else side
    fold = sampling.folds(N_FOLDS, generator(random_state), strata)
    samples = [goal.steadied(curves) for curves in ranking.without_each_fold(fold)]
    policies = {name: [goal.best(curves, name) for curves in samples] for name in CONSTRAINTS}
    # Rows between the same two thresholds are treated alike by every policy, so they are summed.
    band = np.empty(len(codes), dtype=np.intp)
    chances: dict[str, list[Floats]] = {name: [] for name in CONSTRAINTS}
    n_bands = 0
    for group, ladder in enumerate(ranking.ladders[:-1]):
        every = {
            t for folds in policies.values() for rules in folds for t in rules[group].thresholds
        }
        cuts = np.array(sorted(every - {np.inf} | {-np.inf}))
        step = np.searchsorted(cuts, ladder.scores, side="right") - 1
        band[ladder.rows] = n_bands + fold[ladder.rows] * len(cuts) + step
        n_bands += N_FOLDS * len(cuts)
        for name, collected in chances.items():
            collected.extend(rules[group].chance(cuts) for rules in policies[name])
    tally, rows = Tally.of(sampling).merged(2 * band + side)
    chance = {name: np.concatenate(parts)[band[rows]] for name, parts in chances.items()}
    return HeldOut(tally, codes[rows], side[rows].astype(np.float64), chance, policies)


def performance(
    curves: Sequence[Curve],
    rules: Sequence[Rule],
    constraint: str,
    held: HeldOut,
    shown: Mask,
    goal: Goal,
    level: float,
) -> Performance:
    """Totals leave out the groups not `shown` if they are so few that subtraction reveals them."""
    payoff, hidden = goal.payoff, held.tally.units[~shown[held.codes]].sum()
    counted = shown | (hidden >= goal.min_group_size or not shown.any())
    pairs = [(rules[i], curves[i]) for i in np.flatnonzero(counted).tolist()]
    gain = sum(rule.mean(curve, payoff.gain(curve)) for rule, curve in pairs)
    most = sum(float(payoff.gain(curve).max()) for _, curve in pairs)
    negatives, positives = np.sum([curve.mass[:, -1] for _, curve in pairs], axis=0)
    gaps = {}
    for rate, side in zip(RATES, ([0, 1], [1], [0]), strict=True):
        defined = [i for i in np.flatnonzero(shown).tolist() if curves[i].units[side, -1].sum() > 0]
        rates = [rules[i].mean(curves[i], curves[i].rates[rate]) for i in defined]
        gaps[rate] = round(max(rates) - min(rates), 9) if rates else np.nan
    earned = held.overall(payoff.earned(held.label, held.chance[constraint]), counted)
    amounts = payoff.tp, payoff.fp, payoff.fn, payoff.tn
    low, high = np.clip(earned.limits(level), min(amounts), max(amounts))
    return Performance(
        float((gain + payoff.fn * positives + payoff.tn * negatives) / (negatives + positives)),
        gain / most if most > 0 else np.nan,
        gaps,
        float(earned.estimate[0]),
        (float(low[0]), float(high[0])),
    )
