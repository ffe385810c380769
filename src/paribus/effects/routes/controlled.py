"""The mean outcome under each arm, with the mediators held at chosen values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paribus.data import Column, Floats, Label
from paribus.effects.methods.partially_linear import partial_out
from paribus.effects.overlap import Support
from paribus.effects.roles import is_dose
from paribus.effects.routes.nested import NestedMeans
from paribus.errors import DataError, NotEstimable, listing
from paribus.results import number
from paribus.stats.estimate import Estimate

# A continuous mediator is held only within its range in each arm, less this share at either end.
_TAIL = 0.01


@dataclass(frozen=True, eq=False)
class Controlled:
    """For each arm, its mean and each outcome's weight in it; `residuals` are the outcome's."""

    values: dict[str, Label]
    means: list[Estimate]
    weights: list[Floats]
    residuals: Floats
    supports: list[Support]
    assumptions: tuple[str, ...] = ()


def read_values(held_at: Any, columns: list[Column]) -> dict[str, Label]:
    """The value of each mediator, as its own label or as a number."""
    known = [column.name for column in columns]
    if not isinstance(held_at, Mapping) and len(columns) == 1:
        held_at = {known[0]: held_at}
    if not isinstance(held_at, Mapping) or set(held_at) != set(known):
        raise DataError(
            f"held_at= needs a value for each of the mediators {listing(known)}, by name."
        )
    values: dict[str, Label] = {}
    for column in columns:
        given = held_at[column.name]
        if not is_dose(column):
            values[column.name] = column.labels[column.code_of(given, "held_at")]
            continue
        if len(columns) > 1:
            raise DataError(
                f"The mediator {column.name!r} is continuous, and can be held only if it is the "
                "only one. Name it alone, or cut it into bands."
            )
        try:
            values[column.name] = float(given)
        except (TypeError, ValueError):
            raise DataError(f"held_at is {given!r}, but {column.name!r} is a number.") from None
    return values


def controlled_means(
    nested: NestedMeans,
    pair: tuple[int, int],
    values: dict[str, Label],
    intermediate: tuple[str, ...],
) -> Controlled:
    """By the sequential g-formula (Robins 1986), in its doubly robust form.

    An outcome seen under other values of the mediators is treated as missing, at random given the
    confounders and the `intermediate` ones.
    """
    dataset, name = nested.dataset, next(iter(values))
    if is_dose(dataset[name]):
        return _continuous(replace(nested, mediators=intermediate), pair, name, float(values[name]))
    held = np.all([dataset[n].codes == dataset[n].position(v) for n, v in values.items()], axis=0)
    words = " and ".join(f"{n} = {v}" for n, v in values.items())
    labels = tuple(f"{arm} and {words}" for arm in nested.names)
    for arm, label in enumerate(labels):
        if nested.sampling.independent_among(held & nested.observed & (nested.arms == arm)) < 5:
            raise NotEstimable(
                f"Fewer than 5 units or clusters have {label}. Hold it at another value."
            )
    fixed = replace(
        nested,
        mediators=intermediate,
        outcome=np.where(held, nested.outcome, np.nan),
        names=labels,
        way_out="Hold the mediator at a value that every kind of unit can have.",
    )
    return Controlled(
        values,
        [fixed.mean(arm, arm) for arm in pair],
        [fixed.weights(arm, arm)[0] for arm in pair],
        fixed.residuals,
        [each for arm in pair for each in fixed.supports(arm, arm)],
    )


def _continuous(nested: NestedMeans, pair: tuple[int, int], name: str, value: float) -> Controlled:
    """No unit has exactly that value, so the mediator's slope in each arm carries each outcome to
    it: the sequential g-estimation of Vansteelandt (2009)."""
    mediator, sampling = nested.dataset[name].values, nested.sampling
    carried, residuals = nested.outcome.copy(), np.full(len(mediator), np.nan)
    slopes = []
    for arm in pair:
        rows = nested.observed & (nested.arms == arm)
        below, above = (
            Estimate.mean(side, sampling, rows).estimate
            for side in (mediator <= value, mediator >= value)
        )
        if not min(below, above) >= _TAIL:
            raise NotEstimable(
                f"Hardly anyone with {nested.names[arm]} has {name} as "
                f"{'low' if below < above else 'high'} as {number(value)}. Hold it at a value that "
                "both arms reach."
            )
        fit = partial_out(mediator[:, None], nested.outcome, rows, sampling, nested.after)
        slope = fit.slopes[0].estimate
        carried[rows] -= slope * (mediator[rows] - value)
        residuals[rows] = (nested.outcome - fit.baseline - slope * mediator)[rows]
        slopes.append(fit)
    fixed = replace(nested, outcome=carried)
    means, weights = [], []
    for arm, fit in zip(pair, slopes, strict=True):
        own, of_mediator = fixed.weights(arm, arm)
        distance = sampling.mean(of_mediator * mediator) - value
        means.append(fixed.mean(arm, arm) - (fit.slopes[0] - fit.slopes[0].estimate) * distance)
        weights.append(own - distance * fit.weights[:, 0])
    straight = f"Within each arm, the effect of {name} is a straight line, the same for everyone."
    supports = [each for arm in pair for each in fixed.supports(arm, arm)]
    return Controlled({name: value}, means, weights, residuals, supports, (straight,))
