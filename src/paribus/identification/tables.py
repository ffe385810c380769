"""A formula's value on tables of frequencies, and its derivative in each row's mass."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.data import Floats, Ints
from paribus.identification.expression import Probability, Product, Term
from paribus.identification.factors import Algebra, Factor


@dataclass(frozen=True)
class JointTable:
    """Rows of codes (0, 1, ... below `sizes[name]`), each with a mass. Scale does not matter."""

    codes: Mapping[str, Ints]
    sizes: Mapping[str, int]
    mass: Floats

    @classmethod
    def dense(cls, names: Sequence[str], array: Floats) -> JointTable:
        """The table of an array with an axis for each name."""
        codes = np.indices(array.shape).reshape(array.ndim, -1)
        return cls(
            dict(zip(names, codes, strict=True)),
            dict(zip(names, array.shape, strict=True)),
            array.ravel(),
        )


class Evaluation:
    """A formula evaluated for every value of `names`: `values` has an axis for each, in that order.

    It is NaN where the formula conditions on values that the table lacks.
    """

    def __init__(
        self,
        formula: Product,
        names: Sequence[str],
        table: JointTable,
        external: JointTable | None = None,
    ) -> None:
        self._tables = {False: table, True: external}
        self._algebra = Algebra({**(external.sizes if external else {}), **table.sizes})
        self._counted: dict[bool, list[tuple[Factor, Ints]]] = {False: [], True: []}
        self._known: dict[Term, Factor] = {}
        self.empty: list[tuple[bool, dict[str, int]]] = []
        """For each condition with a combination that no row has, (external, that combination)."""
        ordered = tuple(sorted(names))
        everywhere = self._algebra.table(ordered, np.ones(self._algebra.shape(ordered)))
        self._result = self._algebra.eliminate([everywhere, *self._factors(formula)], frozenset())
        self._axes = [ordered.index(name) for name in names]
        result = np.where(self._result.undefined, np.nan, self._result.values)
        self.values: Floats = result.transpose(self._axes)

    def gradient(self, weights: Floats, *, external: bool = False) -> Floats:
        """The derivative of `sum(weights * values)` in each row's mass, in one of the tables.

        With masses that sum to one, this is the influence function of the plug-in estimate.
        """
        table = self._tables[external]
        assert table is not None
        slopes: dict[Factor, Floats] = {}
        slopes[self._result] = np.asarray(weights, dtype=float).transpose(np.argsort(self._axes))
        for factor in reversed(self._algebra.tape):
            if factor in slopes:
                for source, slope in factor.pull(slopes[factor]):
                    slopes[source] = slopes[source] + slope if source in slopes else slope
        total = np.zeros(len(table.mass))
        for counts, cells in self._counted[external]:
            total += slopes[counts].ravel()[cells] if counts in slopes else 0
        return total

    def _factors(self, product: Product) -> list[Factor]:
        factors = []
        for term, power in product.powers.items():
            if term not in self._known:
                self._known[term] = (
                    self._probability(term)
                    if isinstance(term, Probability)
                    else self._algebra.eliminate(self._factors(term.body), term.over)
                )
            factor = self._known[term]
            factors += [factor if power > 0 else self._algebra.reciprocal(factor)] * abs(power)
        return factors

    def _probability(self, term: Probability) -> Factor:
        table = self._tables[term.external]
        assert table is not None
        names = tuple(sorted(term.free))
        shape = self._algebra.shape(names)
        cells = np.ravel_multi_index([table.codes[name] for name in names], shape)
        counts = np.bincount(cells, table.mass, math.prod(shape)).reshape(shape).astype(float)
        joint = self._algebra.table(names, counts)
        self._counted[term.external].append((joint, cells))
        margin = self._algebra.sum(joint, term.variables)
        if not margin.values.all():
            first = np.argwhere(margin.values == 0)[0].tolist()
            self.empty.append((term.external, dict(zip(margin.names, first, strict=True))))
        # A zero over a zero is undefined, not zero.
        result = self._algebra.times(joint, self._algebra.reciprocal(margin))
        result.undefined = np.broadcast_to(
            margin.values.reshape(margin.shape_in(names)) == 0, shape
        )
        return result
