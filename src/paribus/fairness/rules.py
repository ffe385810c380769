"""The most profitable decision rules under a fairness constraint (Hardt, Price and Srebro 2016)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np

from paribus.data import Floats
from paribus.errors import DataError, check_choice
from paribus.fairness.curves import Curve, Curves
from paribus.fairness.metrics import CRITERIA
from paribus.fairness.optimum import Corners, along_fronts, within_hulls

CONSTRAINTS = {
    "none": "no constraint",
    "single_threshold": "one threshold",
    "demographic_parity": "demographic parity",
    "equal_opportunity": "equal opportunity",
    "equalised_odds": "equalised odds",
}
# How many windows of rates are tried when no lottery is allowed.
MAX_WINDOWS = 10_000


@dataclass(frozen=True)
class Payoff:
    """The profit from a true positive, false positive, false negative and true negative."""

    tp: float = 1.0
    fp: float = 0.0
    fn: float = 0.0
    tn: float = 1.0

    @classmethod
    def of(
        cls,
        profit: Mapping[str, float] | None,
        cost: Mapping[str, float] | None,
        break_even: float | None,
    ) -> Payoff:
        """From whichever is given. By default a right decision earns 1, so profit is accuracy."""
        if sum(each is not None for each in (profit, cost, break_even)) > 1:
            raise DataError("Give only one of profit=, cost= and break_even=.")
        if break_even is not None:
            if not 0 < break_even < 1:
                raise DataError(f"break_even is {break_even!r}. Give a share between 0 and 1.")
            return cls(1 - break_even, -break_even, 0.0, 0.0)
        given, sign = (profit, 1) if cost is None else (cost, -1)
        if given is None:
            return cls()
        if not isinstance(given, Mapping):
            raise DataError("Give profit or cost by kind of decision, as in {'tp': 1, 'fp': -4}.")
        amounts = dict.fromkeys(("tp", "fp", "fn", "tn"), 0.0)
        for kind, amount in given.items():
            check_choice("kind of decision", kind, amounts)
            if not (isinstance(amount, Real) and math.isfinite(amount)):
                raise DataError(f"The amount for {kind!r} is {amount!r}. Give a finite number.")
            amounts[kind] = sign * float(amount) + 0.0
        if amounts["tp"] <= amounts["fn"] or amounts["tn"] <= amounts["fp"]:
            raise DataError(
                "With these amounts a wrong decision does as well as a right one, so the score is "
                "of no use. tp must do better than fn, and tn better than fp: check the signs."
            )
        return cls(**amounts)

    def gain(self, curve: Curve) -> Floats:
        """What each threshold earns over selecting no one."""
        gain: Floats = (self.tp - self.fn) * curve.mass[1] + (self.fp - self.tn) * curve.mass[0]
        return gain

    def earned(self, label: Floats, chance: Floats) -> Floats:
        """The expected profit from each row, selected with this chance."""
        selected, rejected = np.where(label, self.tp, self.fp), np.where(label, self.fn, self.tn)
        return chance * selected + (1 - chance) * rejected


@dataclass(frozen=True)
class Rule:
    """Select at or above one of the falling `thresholds`, drawn with these `chances`."""

    thresholds: tuple[float, ...]
    chances: tuple[float, ...] = (1.0,)

    def chance(self, score: Floats) -> Floats:
        """The chance that each score is selected."""
        steps = np.array([0, *accumulate(self.chances[:0:-1]), 1.0])
        return steps[np.array(self.thresholds[::-1]).searchsorted(score, side="right")]

    def mean(self, curve: Curve, values: Floats) -> float:
        """What the rule yields of `values`, which has one for each threshold of `curve`."""
        return float((values[curve.position(np.array(self.thresholds))] * self.chances).sum())

    def steps(self) -> list[tuple[float, float]]:
        """Each threshold, falling, with the chance of selection from there up to the next."""
        cuts = [cut for cut in self.thresholds if cut < math.inf]
        return list(zip(cuts, self.chance(np.array(cuts)).tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        steps = [{"from": cut, "chance": p} for cut, p in self.steps() if cut > -math.inf]
        return {"steps": steps, "chance_below": self.chance(np.array([-math.inf]))[0]}

    def __str__(self) -> str:
        parts = []
        for i, (cut, chance) in enumerate(self.steps()):
            scores = f"from {cut:.6g}" if cut > -math.inf else "below" if i else "any score"
            parts.append(scores if chance == 1 else f"{scores} with chance {chance:.3g}")
        return "; ".join(parts) or "no one"


def _mixture(corners: Curve, chances: Floats) -> Rule:
    used = chances > 1e-9
    shares = chances[used] / chances[used].sum()
    return Rule(tuple(corners.thresholds[used].tolist()), tuple(shares.tolist()))


@dataclass(frozen=True)
class Goal:
    """What to maximise, how far rates may differ, and how to treat lotteries and small groups."""

    payoff: Payoff
    min_group_size: int
    tolerance: float = 0.0
    randomise: bool = True
    pool_small_groups: bool = True

    def steadied(self, curves: Curves) -> Curves:
        pool = self.pool_small_groups
        return curves.steadied(self.min_group_size if pool else 0, when_alike=pool)

    def best(self, curves: Curves, constraint: str) -> list[Rule]:
        """A rule for each group."""
        if constraint == "single_threshold":
            return [self._free(curves.everyone)] * len(curves.groups)
        if constraint == "none":
            return [self._free(curve) for curve in curves.groups]
        solve = self._mixtures if self.randomise else self._plain
        return solve(curves.groups, CRITERIA[constraint])

    def _free(self, curve: Curve) -> Rule:
        gain = self.payoff.gain(curve)
        # Of thresholds that tie but for rounding, always the highest.
        most = gain.max()
        first = (gain >= most - 1e-12 * (most - gain.min())).argmax()
        everyone = curve.rates["selection_rate"][first] == curve.rates["selection_rate"][-1]
        return Rule((float(curve.thresholds[-1 if everyone else first]),))

    def _mixtures(self, curves: Sequence[Curve], rates: Sequence[str]) -> list[Rule]:
        one = len(rates) == 1
        hulls = [curve.front if one else curve.hull for curve in curves]
        groups = [
            Corners(np.array([h.rates[r] for r in rates]), self.payoff.gain(h)) for h in hulls
        ]
        solve = along_fronts if one else within_hulls
        return list(map(_mixture, hulls, solve(groups, self.tolerance)))

    def _plain(self, curves: Sequence[Curve], rates: Sequence[str]) -> list[Rule]:
        """One threshold a group: try windows of rates, taking each group's best in each."""
        curves = [curve.coarse() for curve in curves]
        limit, floors = round(MAX_WINDOWS ** (1 / len(rates))), []
        for rate in rates:
            seen = np.unique(np.concatenate([curve.rates[rate] for curve in curves]))
            floors.append(seen if len(seen) <= limit else np.linspace(0, 1, limit))
        windows = dict(zip(rates, map(np.ravel, np.meshgrid(*floors)), strict=True))
        total, spans = 0.0, []
        for curve in curves:
            ends = [
                np.searchsorted(curve.rates[rate], [floor - 1e-12, floor + self.tolerance + 1e-12])
                for rate, floor in windows.items()
            ]
            start, stop = np.max(ends, axis=0)[0], np.min(ends, axis=0)[1]
            gain = np.append(self.payoff.gain(curve), -np.inf)
            best = np.maximum.reduceat(gain, np.array([start, stop]).T.ravel())[::2]
            total = total + np.where(start < stop, best, -np.inf)  # type: ignore[assignment]
            spans.append((start, stop))
        i = int(np.argmax(total))
        return [
            self._free(curve.take(np.arange(start[i], stop[i])))
            for curve, (start, stop) in zip(curves, spans, strict=True)
        ]
