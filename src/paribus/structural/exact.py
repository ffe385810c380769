"""Exact probabilities in a discrete model, by variable elimination."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from paribus.data import Label
from paribus.errors import DataError, NotEstimable
from paribus.identification.factors import Algebra
from paribus.structural.discrete import Categorical
from paribus.structural.mechanisms import Function, codes_in, label_array

if TYPE_CHECKING:
    from paribus.structural.model import StructuralModel


def probability_of(model: StructuralModel, event: Mapping[str, Label]) -> float:
    """The probability that some nodes take some values. Only their ancestors need be discrete."""
    needed = model.graph.ancestors(event) | set(event)
    levels: dict[str, tuple[Label, ...]] = {}
    sizes: dict[str, int] = {}
    algebra = Algebra(sizes)
    factors = [algebra.table([], np.array(1.0))]
    for name in filter(needed.__contains__, model.graph.topological_order):
        mechanism = model.mechanisms[name]
        shape = algebra.shape(mechanism.parents)
        n = int(np.prod(shape))
        grid = zip(mechanism.parents, np.indices(shape).reshape(len(shape), n), strict=True)
        values = {parent: label_array(levels[parent])[codes] for parent, codes in grid}
        if isinstance(mechanism, Categorical):
            levels[name], table = mechanism.levels, mechanism.table(values, n)
        elif isinstance(mechanism, Function) and mechanism.sampler is None:
            made = mechanism.apply(values, np.zeros(n))
            levels[name] = tuple(dict.fromkeys(made.tolist()))
            table = np.eye(len(levels[name]))[codes_in(made, levels[name], repr(name))]
        else:
            raise DataError(
                f"An exact probability needs a table of chances for every ancestor, and {name!r} "
                "has none. Take a mean over sample() instead."
            )
        if name in event:
            table = table * np.array([level == event[name] for level in levels[name]])
        sizes[name] = len(levels[name])
        factor = algebra.table([*mechanism.parents, name], table.reshape([*shape, sizes[name]]))
        factor.undefined, factor.values = np.isnan(factor.values), np.nan_to_num(factor.values)
        factors.append(factor)
    total = algebra.eliminate(factors, frozenset(needed))
    if total.undefined:
        raise NotEstimable(
            "The answer depends on a combination of parents' values of which nothing is known. "
            'Give its probabilities or, when fitting, use mechanisms="linear".'
        )
    return float(total.values)
