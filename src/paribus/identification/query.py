"""A causal question together with the data that are there to answer it."""

from dataclasses import dataclass
from functools import cached_property

from paribus.errors import listing
from paribus.graphs import Graph
from paribus.identification.notation import Notation


@dataclass(frozen=True)
class Query:
    """P(outcomes | do(treatments), given). The fields are `identify`'s arguments, checked."""

    graph: Graph
    treatments: tuple[str, ...]
    outcomes: tuple[str, ...]
    given: tuple[str, ...] = ()
    population: str = "whole"
    external: frozenset[str] = frozenset()
    differs: frozenset[str] = frozenset()
    experiment: bool = False

    @cached_property
    def study(self) -> Graph:
        """The graph that made the data."""
        return self.graph.without_arrows(into=self.treatments) if self.experiment else self.graph

    @property
    def words(self) -> str:
        """The question, to be used in a sentence."""
        words = f"the effect of {listing(self.treatments)} on {listing(self.outcomes)}"
        words += f" given {listing(self.given)}" if self.given else ""
        if self.differs:
            return f"{words} in the target population"
        return f"{words} among the selected" if self.population == "selected" else words

    def symbols(self, notation: Notation) -> str:
        """The question as a probability."""
        do = r"\mathrm{do}" if notation.latex else "do"
        return notation.probability(
            notation.names(self.outcomes),
            f"{do}({notation.names(self.treatments)})",
            notation.names(self.given),
            notation.selection() if self.population == "selected" else "",
            star=bool(self.differs),
        )
