"""Sums and products of tables with named axes, recorded so that they can be differentiated."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paribus.data import Floats, Mask
from paribus.errors import NotEstimable, listing

MOST_CELLS = 20_000_000
# NumPy arrays have at most this many axes, and larger tables would not fit anyway.
_MOST_AXES = 32


@dataclass(eq=False)
class Factor:
    """Values with an axis for each name, in name order.

    A ratio over nothing is `undefined`; that spreads, except through a product with a true zero.
    `pull` hands a derivative in this factor on to those that it was made from.
    """

    names: tuple[str, ...]
    values: Floats
    undefined: Mask
    pull: Callable[[Floats], list[tuple[Factor, Floats]]] = field(default=lambda _: [])

    def shape_in(self, names: Sequence[str]) -> list[int]:
        sizes = dict(zip(self.names, self.values.shape, strict=True))
        return [sizes.get(name, 1) for name in names]

    def folded(self, array: Floats, names: Sequence[str]) -> Floats:
        """An array over more names, summed down to this factor's."""
        return np.asarray(
            array.sum(axis=tuple(i for i, n in enumerate(names) if n not in self.names))
        )


class Algebra:
    """Operations on factors with axes of the given sizes. `tape` lists the results in order."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self.tape: list[Factor] = []

    def table(self, names: Sequence[str], values: Floats) -> Factor:
        """The factor of an array with an axis for each name, in any order."""
        ordered = tuple(sorted(names))
        values = values.transpose([names.index(name) for name in ordered])
        return self.record(Factor(ordered, values, np.zeros(values.shape, dtype=bool)))

    def record(self, factor: Factor) -> Factor:
        self.tape.append(factor)
        return factor

    def shape(self, names: Sequence[str]) -> list[int]:
        shape = [self._sizes[name] for name in names]
        if math.prod(shape) > MOST_CELLS or len(shape) > _MOST_AXES:
            raise NotEstimable(
                f"This needs a table of {listing(names)} with {math.prod(shape):,} cells, which is "
                "too many. Group their values, or ask about fewer nodes."
            )
        return shape

    def reciprocal(self, factor: Factor) -> Factor:
        zero = factor.values == 0
        values = np.where(zero, 0.0, 1 / np.where(zero, 1.0, factor.values))
        return self.record(
            Factor(
                factor.names,
                values,
                factor.undefined | zero,
                lambda slope: [(factor, -slope * values**2)],
            )
        )

    def times(self, first: Factor, second: Factor) -> Factor:
        names = tuple(sorted({*first.names, *second.names}))
        self.shape(names)
        a, b = (f.values.reshape(f.shape_in(names)) for f in (first, second))
        no_a, no_b = (f.undefined.reshape(f.shape_in(names)) for f in (first, second))
        undefined = no_a & (no_b | (b != 0)) | no_b & (a != 0)

        def pull(slope: Floats) -> list[tuple[Factor, Floats]]:
            return [
                (first, first.folded(slope * b, names)),
                (second, second.folded(slope * a, names)),
            ]

        return self.record(Factor(names, np.asarray(a * b), np.asarray(undefined), pull))

    def sum(self, factor: Factor, over: frozenset[str]) -> Factor:
        axes = tuple(i for i, name in enumerate(factor.names) if name in over)
        return self.record(
            Factor(
                tuple(name for name in factor.names if name not in over),
                np.asarray(factor.values.sum(axis=axes)),
                np.asarray(factor.undefined.any(axis=axes)),
                lambda slope: [
                    (factor, np.broadcast_to(np.expand_dims(slope, axes), factor.values.shape))
                ],
            )
        )

    def eliminate(self, factors: list[Factor], over: frozenset[str]) -> Factor:
        """Sum a product, each time over the variable that makes the smallest table."""

        def cost(name: str) -> tuple[int, str]:
            names = {n for factor in factors if name in factor.names for n in factor.names}
            return math.prod(self._sizes[n] for n in names), name

        left = set(over)
        while left:
            name = min(left, key=cost)
            left.remove(name)
            joined = self.eliminate([f for f in factors if name in f.names], frozenset())
            factors = [f for f in factors if name not in f.names]
            factors.append(self.sum(joined, frozenset([name])))
        result = factors[0]
        for factor in factors[1:]:
            result = self.times(result, factor)
        return result
