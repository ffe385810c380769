"""An estimand: the formula that answers a question, with what it assumes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from paribus.errors import listing
from paribus.identification.expression import Product
from paribus.identification.notation import Notation
from paribus.identification.query import Query
from paribus.results import Bullets, Code, Result, Section, Text, recorded
from paribus.results.phrases import GRAPH_IS_RIGHT

if TYPE_CHECKING:
    from paribus.identification.distribution import InterventionalDistribution


@dataclass(frozen=True, repr=False, eq=False)
class Estimand(Result):
    """P(outcomes | do(treatments), given) as a formula in what can be observed.

    `strategy` is one of:

    - `"adjustment"`: adjust for `adjustment`. Those of its nodes that are in `standardise` take
      their distribution from external data, to undo selection or to reach another population.
    - `"front door"`: through `mediators`, within levels of `adjustment`.
    - `"no effect"`: the graph has no causal path.
    - `"general"`: a formula from the ID algorithm.
    """

    query: Query
    strategy: str
    expression: Product
    adjustment: frozenset[str] = frozenset()
    mediators: frozenset[str] = frozenset()
    standardise: frozenset[str] = frozenset()
    optimal: bool = False
    """Whether the graph proves that no adjustment set gives a lower variance."""

    @property
    def treatments(self) -> tuple[str, ...]:
        return self.query.treatments

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.query.outcomes

    @property
    def given(self) -> tuple[str, ...]:
        return self.query.given

    @cached_property
    def arbitrary(self) -> frozenset[str]:
        """Variables in the formula whose value, under the graph, makes no difference to it."""
        return self.expression.free.difference(self.treatments, self.outcomes, self.given)

    @property
    def text(self) -> str:
        """The formula in plain text. P* is a probability in the external data."""
        notation, first, definitions = self._written(latex=False)
        note = f"   for any {notation.names(self.arbitrary)}" if self.arbitrary else ""
        return "\n".join([first + note, *definitions])

    @property
    def latex(self) -> str:
        """The formula in LaTeX, without the dollar signs."""
        notation, first, definitions = self._written(latex=True)
        note = rf" \quad \text{{for any }} {notation.names(self.arbitrary)}" * bool(self.arbitrary)
        if not definitions:
            return first + note
        lines = r" \\ ".join([first + note, *definitions])
        return rf"\begin{{gathered}} {lines} \end{{gathered}}"

    def _written(self, *, latex: bool) -> tuple[Notation, str, list[str]]:
        notation = Notation(latex, tuple(sorted(self.query.graph.selected)))
        reserved = [*self.treatments, *self.outcomes, *self.given]
        formula, *definitions = notation.formula(self.expression, reserved)
        return notation, f"{self.query.symbols(notation)} = {formula}", definitions

    @property
    def how(self) -> str:
        """The strategy, in words that follow "is identified"."""
        adjusting = f"adjusting for {listing(sorted(self.adjustment))}"
        if self.strategy == "no effect":
            return "as none: the graph has no causal path"
        if self.strategy == "front door":
            door = f"through the front door at {listing(sorted(self.mediators))}"
            return f"{door}, {adjusting}" if self.adjustment else door
        if self.strategy == "general":
            return "by the general (ID) algorithm"
        if self.standardise:
            external = listing(sorted(self.standardise))
            return f"by {adjusting}, with the distribution of {external} from the external data"
        return f"by {adjusting}" if self.adjustment else "without adjustment: no back door is open"

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the formula rests on, in sentences."""
        query, selected = self.query, listing(sorted(self.query.graph.selected))
        found = [
            GRAPH_IS_RIGHT,
            "Every combination of values that the formula conditions on can occur (positivity).",
            "A unit's outcome depends on its own treatment, not on that of others.",
        ]
        if query.experiment:
            found.append(f"In the data, {listing(self.treatments)} was assigned at random.")
        if query.population == "selected":
            found.append(
                f"This is the effect among the units selected on {selected}. The effect in the "
                "whole population may differ."
            )
        elif query.graph.selected:
            found.append(f"Selection on {selected} depends only on what the graph draws into it.")
        if query.differs:
            differs = listing(sorted(query.differs))
            found.append(f"The two populations differ only in the mechanisms of {differs}.")
        return tuple(found)

    @recorded
    def evaluate(
        self,
        data: Any,
        *,
        counts: Any = None,
        weights: Any = None,
        cluster: Any = None,
        external: Any = None,
        external_counts: Any = None,
        external_weights: Any = None,
    ) -> InterventionalDistribution:
        """The formula on the frequencies of discrete data, with delta-method intervals.

        `external` is the table for the P* terms. Its frequencies are taken as known.
        """
        from paribus.identification.distribution import evaluate

        design = {"counts": counts, "weights": weights, "cluster": cluster}
        outside = {"counts": external_counts, "weights": external_weights}
        return evaluate(self, data, design, external, outside)

    @property
    def title(self) -> str:
        return f"Identifying {self.query.words}"

    def sections(self) -> Sequence[Section]:
        answer = f"T{self.query.words[1:]} is identified {self.how}."
        diagram = self.query.study.diagram(self.treatments, self.outcomes, adjusted=self.adjustment)
        return [
            Section("Answer", [Text(answer, lead=True), Code(self.text), diagram]),
            Section("What this rests on", [Bullets(self.assumptions)]),
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "identified": True,
            "treatments": self.treatments,
            "outcomes": self.outcomes,
            "given": self.given,
            "population": "target" if self.query.differs else self.query.population,
            "strategy": self.strategy,
            "adjustment": self.adjustment,
            "mediators": self.mediators,
            "standardise": self.standardise,
            "formula": self.text,
            "latex": self.latex,
            "assumptions": self.assumptions,
        }
