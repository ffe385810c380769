"""The aggregates behind the report's threshold explorer."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data import Floats, Mask
from paribus.fairness.curves import Curve, Ranking
from paribus.fairness.groups import name_of
from paribus.fairness.rules import CONSTRAINTS, Goal, Payoff, Rule
from paribus.fairness.wording import sentence

MAX_STOPS = 200
MAX_SLIDERS = 24


class Deferred(Mapping[str, Any]):
    """A widget's data, computed only when a report needs them."""

    def __init__(self, compute: Callable[[], Mapping[str, Any]]) -> None:
        self._compute = compute

    @cached_property
    def _data(self) -> Mapping[str, Any]:
        return self._compute()

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)


def _grid(everyone: Curve, minimum: int) -> Floats:
    """Every score if there are few and they are shared, or else round numbers across the bulk."""
    scores = everyone.thresholds[1:-1]
    if len(scores) <= min(MAX_STOPS, everyone.units[:, -1].sum() / minimum):
        return scores
    bulk = np.searchsorted(everyone.rates["selection_rate"][1:-1], [0.005, 0.995])
    high, low = scores[np.minimum(bulk, len(scores) - 1)] if len(scores) else (0, 0)
    if high == low:
        return scores[:1]
    digits = 1 - int(np.floor(np.log10((high - low) / 2)))
    step = 10.0**-digits
    return np.round(np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step, digits)


def _blurred(
    curve: Curve, stops: Floats, public: Sequence[float], first: Sequence[float], minimum: int
) -> tuple[Floats, Mask]:
    """The mass at or above each stop, and where its split between the outcomes is exact.

    Exact steps would list individuals' outcomes, so outcomes are spread evenly over runs of at
    least `minimum` people. Runs end at the `public` thresholds, whose figures the report gives
    anyway, and then at those in `first` wherever they can.
    """
    people, mass = curve.units.sum(axis=0), curve.mass.sum(axis=0)
    kept = sorted({0, len(people) - 1, *curve.position(np.array(public)).tolist()})
    for position in curve.position(np.array([*first, *stops])).tolist():
        i = min(bisect.bisect(kept, position), len(kept) - 1)
        if people[kept[i - 1]] + minimum <= people[position] <= people[kept[i]] - minimum:
            kept.insert(i, position)
    at = curve.position(stops)
    spread = [np.interp(mass[at], mass[kept], side[kept]) for side in curve.mass]
    return np.array(spread), np.isin(people[at], people[kept])


def aggregates(
    ranking: Ranking,
    shown: Sequence[bool],
    policies: Mapping[str, Sequence[Rule]],
    payoff: Payoff,
    minimum: int,
    public: Sequence[float] = (),
) -> dict[str, Any]:
    """Each group's mass at or above every stop, and the policies in stops. The first is chosen."""
    curves = ranking.curves.groups
    by_size = sorted(range(len(curves)), key=lambda i: -curves[i].units[:, -1].sum())
    listed = sorted([i for i in by_size if shown[i]][:MAX_SLIDERS])
    used = {i: [t for rules in policies.values() for t in rules[i].thresholds] for i in listed}
    special = [t for thresholds in used.values() for t in thresholds]
    stops = np.unique([-np.inf, *_grid(ranking.curves.everyone, minimum), *special, np.inf])
    total = sum(curves[i].mass[:, -1].sum() for i in listed)
    groups = []
    for i in listed:
        mass, exact = _blurred(curves[i], stops, public, used[i], minimum)
        groups.append(
            {
                "name": name_of(ranking.groups[i]),
                "people": int(curves[i].units[:, -1].sum()),
                "negatives": (mass[0] / total).round(12),
                "positives": (mass[1] / total).round(12),
                "exact": exact.astype(int),
            }
        )
    presets = [
        {
            "name": sentence(CONSTRAINTS.get(name, name)),
            "rules": [
                list(
                    zip(np.searchsorted(stops, rules[i].thresholds), rules[i].chances, strict=True)
                )
                for i in listed
            ],
        }
        for name, rules in policies.items()
    ]
    return {
        "stops": stops[1:-1],
        "groups": groups,
        "presets": presets,
        "payoff": payoff,
        "minimum": minimum,
        "partial": len(listed) < len(curves),
    }


def explorer_data(ranking: Ranking, minimum: int, threshold: float | None) -> dict[str, Any]:
    """The explorer for a measurement, which starts from the threshold in use."""
    goal, k = Goal(Payoff(), minimum), len(ranking.groups)
    curves = goal.steadied(ranking.curves)
    public = () if threshold is None else (float(threshold),)
    policies = {"as measured": [Rule(public)] * k} if public else {}
    policies |= {name: goal.best(curves, name) for name in CONSTRAINTS}
    return aggregates(ranking, [True] * k, policies, goal.payoff, minimum, public)
