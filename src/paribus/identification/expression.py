"""Formulas in probabilities: products of terms, where a term is a probability or a sum.

A sum binds its variables, so the same name may be free outside it; printing adds primes. Terms are
shared, never copied, which keeps a formula small however deeply its sums nest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, eq=False)
class Probability:
    """P(variables | given) in the data or, if `external`, in the population that is asked about."""

    variables: frozenset[str]
    given: frozenset[str] = frozenset()
    external: bool = False

    @cached_property
    def free(self) -> frozenset[str]:
        return self.variables | self.given


@dataclass(frozen=True, eq=False)
class Sum:
    """The sum of `body` over every value of the variables `over`."""

    over: frozenset[str]
    body: Product

    @cached_property
    def free(self) -> frozenset[str]:
        return self.body.free - self.over


Term = Probability | Sum


@dataclass(frozen=True, eq=False)
class Product:
    """Terms with their whole powers; those of the denominator are negative."""

    powers: Mapping[Term, int]

    @classmethod
    def of(cls, *terms: Term) -> Product:
        """The product of these terms. A probability of no variables is 1, and is left out."""
        return cls({t: 1 for t in terms if isinstance(t, Sum) or t.variables})

    @cached_property
    def free(self) -> frozenset[str]:
        """The variables that the formula is a function of."""
        return frozenset().union(*(term.free for term in self.powers))

    def __mul__(self, other: Product) -> Product:
        powers = dict(self.powers)
        for term, power in other.powers.items():
            if total := powers.pop(term, 0) + power:
                powers[term] = total
        return Product(powers)

    def __truediv__(self, other: Product) -> Product:
        return self * Product({term: -power for term, power in other.powers.items()})

    def summed(self, names: Iterable[str]) -> Product:
        """The sum over some variables, with factors that sum to one or ignore them taken out."""
        over = set(names)
        powers = dict(self.powers)
        users: dict[str, list[Term]] = defaultdict(list)
        for term in powers:
            for name in term.free & over:
                users[name].append(term)
        waiting = sorted(over)
        while waiting:
            name = waiting.pop()
            if name not in over or len(users[name]) != 1 or powers[users[name][0]] != 1:
                continue
            term = users[name][0]
            if (smaller := _without(term, name)) is None:
                continue
            over.remove(name)
            del powers[term]
            for other in term.free & over:
                users[other].remove(term)
                users[other] += [t for t in smaller.powers if other in t.free]
            powers.update(smaller.powers)
            waiting += sorted(term.free & over)
        inside = {term: power for term, power in powers.items() if not term.free.isdisjoint(over)}
        outside = {term: power for term, power in powers.items() if term not in inside}
        if over:
            outside[Sum(frozenset(over), Product(inside))] = 1
        return Product(outside)


def _without(term: Term, name: str) -> Product | None:
    """The sum of one term over one variable, where that is simpler than writing the sum."""
    if isinstance(term, Probability):
        if name not in term.variables:
            return None
        return Product.of(Probability(term.variables - {name}, term.given, term.external))
    users = [inner for inner in term.body.powers if name in inner.free]
    if len(users) > 1 or term.body.powers[users[0]] != 1:
        return None
    smaller = _without(users[0], name)
    if smaller is None:
        return None
    body = term.body / Product.of(users[0]) * smaller
    # A term that moved out of the sum could meet itself outside, so the result stays one term.
    return Product.of(Sum(term.over, body)) if body.free & term.over else None
