"""Refuse interventions that take a fitted model to where its data never were."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.data import Mask
from paribus.errors import NotEstimable, listing
from paribus.structural.discrete import Categorical, Table
from paribus.structural.mechanisms import Additive, Array, Mechanism, Values

if TYPE_CHECKING:
    from paribus.structural.model import StructuralModel

# A flexible mechanism is not trusted if an action moves more than this share of units off the data.
_MOST_BEYOND = 0.1
# A unit is off the data if its chance of the value is below this share of the average chance, or
# if the value is this many residual standard deviations from what its causes predict.
_RELATIVE_CHANCE = 0.02
_DEVIATIONS = 4
_CHANCE_ROWS = 5
_UNITS_CHECKED = 5_000


def require_support(model: StructuralModel, values: Values) -> None:
    """Check the values that an intervened model gave, for each node that was acted on.

    Linear mechanisms extrapolate by assumption, and tables refuse empty cells by themselves.
    """
    for name in sorted(values):
        natural = model.natural[name]
        users = [
            c for c in sorted(model.graph.children(name)) if not model.mechanisms[c].extrapolates
        ]
        if model.mechanisms[name] is natural or not users:
            continue
        some = slice(None, None, -(-len(values[name]) // _UNITS_CHECKED))
        own = values[name][some]
        if (span := natural.span) and np.mean((own < span[0]) | (own > span[1])) > _MOST_BEYOND:
            raise NotEstimable(
                f"In the data {name!r} runs from {span[0]:g} to {span[1]:g}, so they do not show "
                f"what it does to {users[0]!r} beyond that. Stay in that range, or assume a "
                'straight line with mechanisms="linear".'
            )
        inputs = {
            parent
            for user in users
            if not isinstance(model.mechanisms[user], Table)
            for parent in model.mechanisms[user].parents
        }
        shared = inputs.intersection(natural.parents)
        if shared and set(natural.parents) <= set(values):
            causes = {parent: values[parent][some] for parent in natural.parents}
            if (share := float(np.mean(_unheard_of(natural, causes, own)))) > _MOST_BEYOND:
                raise _unsupported(name, shared, share)
        for other in sorted(inputs & set(values) - {name}) if natural.stream else ():
            if model.natural[other].stream == natural.stream:
                share = _never_together(natural, model.natural[other], own, values[other][some])
                if share > _MOST_BEYOND:
                    raise _unsupported(name, {other}, share)


def _unsupported(name: str, others: set[str], share: float) -> NotEstimable:
    return NotEstimable(
        f"For {share:.0%} of units, the data have next to none with the same "
        f"{listing(sorted(others))} and this value of {name!r}, so they do not show what it would "
        "do. Ask estimate_effect which effects they support, or assume straight lines with "
        'mechanisms="linear".'
    )


def _never_together(natural: Any, sibling: Any, own: Array, its: Array) -> float:
    """For two nodes that are drawn from the same rows, the share of units like none of those."""
    beyond = 0.0
    for label in natural.levels or ():
        seen, asked = sibling.pool.values[natural.pool.values == label], its[own == label]
        if sibling.levels is not None:
            beyond += np.sum(~np.isin(asked, seen))
        else:
            # The range of a few rows misses some units by chance alone.
            outside = np.sum((asked < seen.min()) | (asked > seen.max()))
            beyond += max(outside - len(asked) * _CHANCE_ROWS / len(seen), 0)
    return float(beyond / len(own))


def _unheard_of(natural: Mechanism, causes: Values, own: Array) -> Mask:
    if isinstance(natural, Categorical):
        chance = natural.likelihood(causes, own)
        return np.asarray(chance < _RELATIVE_CHANCE * chance.mean())
    if isinstance(natural, Additive) and natural.deviation is not None:
        distance = np.abs(own - natural.mean(causes, len(own)))
        return np.asarray(distance > _DEVIATIONS * natural.deviation)
    return np.zeros(len(own), dtype=bool)
