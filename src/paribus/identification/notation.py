"""Formulas as text and as LaTeX."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from paribus.identification.expression import Probability, Product, Sum, Term

# Beyond this many terms, each sum is written once under a name.
_LONGEST = 60
_LATEX_SIGNS = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}


@dataclass
class Notation:
    """Writes one formula. `selected` names what the data are conditioned on."""

    latex: bool
    selected: tuple[str, ...] = ()
    _named: dict[Sum, str] | None = None
    _definitions: list[str] = field(default_factory=list)

    def name(self, name: str, primes: int = 0) -> str:
        if not self.latex:
            written = name if re.fullmatch(r"[\w.]+", name) else f'"{name}"'
        elif re.fullmatch("[A-Za-z]", name):
            written = name
        else:
            written = rf"\text{{{''.join(_LATEX_SIGNS.get(sign, sign) for sign in name)}}}"
        return written + "'" * primes

    def names(self, names: Iterable[str], primes: Mapping[str, int] | None = None) -> str:
        return ", ".join(self.name(n, (primes or {}).get(n, 0)) for n in sorted(names))

    def probability(self, variables: str, *given: str, star: bool = False) -> str:
        bar, mark = (r" \mid ", "^*") if self.latex else (" | ", "*")
        conditions = ", ".join(filter(None, given))
        return f"P{mark * star}({variables}{bar * bool(conditions)}{conditions})"

    def selection(self) -> str:
        return ", ".join(f"{self.name(name)}=1" for name in self.selected)

    def formula(self, product: Product, reserved: Iterable[str]) -> list[str]:
        """The formula, and then any definitions that it refers to."""
        if _length(product, {}) > _LONGEST:
            self._named = {}
        written = self._product(product, dict.fromkeys([*reserved, *product.free], 0))
        return [written, *self._definitions]

    def _product(self, product: Product, primes: Mapping[str, int]) -> str:
        above, below = (
            self._side([t for t, p in product.powers.items() for _ in range(sign * p)], primes)
            for sign in (1, -1)
        )
        if min(product.powers.values(), default=1) > 0:
            return above
        return rf"\frac{{{above}}}{{{below}}}" if self.latex else f"[{above}] / [{below}]"

    def _side(self, terms: list[Term], primes: Mapping[str, int]) -> str:
        # Sums go last, where they need no brackets.
        terms.sort(key=lambda term: isinstance(term, Sum))
        parts = [self._term(term, primes) for term in terms]
        for i, term in enumerate(terms[:-1]):
            if isinstance(term, Sum) and self._named is None:
                parts[i] = rf"\left[{parts[i]}\right]" if self.latex else f"[{parts[i]}]"
        return (r"\, " if self.latex else " ").join(parts) or "1"

    def _term(self, term: Term, primes: Mapping[str, int]) -> str:
        if isinstance(term, Probability):
            return self.probability(
                self.names(term.variables, primes),
                self.names(term.given, primes),
                "" if term.external else self.selection(),
                star=term.external,
            )
        if self._named is None:
            return self._sum(term, primes)
        if term not in self._named:
            body = self._sum(term, dict.fromkeys(term.free, 0))
            count = len(self._named) + 1
            self._named[term] = f"f_{{{count}}}" if self.latex else f"f{count}"
            self._definitions.append(f"{self._named[term]}({self.names(term.free)}) = {body}")
        return f"{self._named[term]}({self.names(term.free, primes)})"

    def _sum(self, term: Sum, primes: Mapping[str, int]) -> str:
        inner = {**primes, **{name: primes.get(name, -1) + 1 for name in term.over}}
        over, body = self.names(term.over, inner), self._product(term.body, inner)
        if self.latex:
            return rf"\sum_{{{over}}} {body}"
        return f"Σ_{{{over}}} {body}" if len(term.over) > 1 else f"Σ_{over} {body}"


def _length(product: Product, known: dict[Term, int]) -> int:
    for term in product.powers:
        if term not in known:
            known[term] = _length(term.body, known) if isinstance(term, Sum) else 1
    return sum(known[term] for term in product.powers)
