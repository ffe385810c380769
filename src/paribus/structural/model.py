"""A structural causal model: a mechanism for every node."""

from __future__ import annotations

import copy
import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from paribus.data import Column, Dataset, Label, open_table
from paribus.data.sampling import generator
from paribus.errors import DataError, GraphError, NotEstimable, listing, suggestion
from paribus.graphs import Graph, as_graph
from paribus.graphs.edges import Names
from paribus.results import Bullets, Code, Result, Section, recorded
from paribus.results.phrases import GRAPH_IS_RIGHT
from paribus.structural import counterfactual, exact
from paribus.structural.mechanisms import Array, Constant, Function, Mechanism, Modified
from paribus.structural.support import require_support
from paribus.structural.worlds import Simulation, actions

_MOST_EQUATIONS = 60
# Sampling under a condition gives up where fewer than one unit in this many meets it.
_RAREST = 10_000


class StructuralModel(Result):
    """Equations that make each node from its causes and its own independent noise.

    >>> from paribus.structural import Linear, Normal
    >>> model = StructuralModel({"x": Normal(), "y": Linear({"x": 2})})
    >>> model.counterfactual({"x": 1, "y": 5}, do={"x": 0}).mean("y")
    array([3.])

    A mechanism is one of those in `paribus.structural`, a constant, or a function whose parameters
    are named after its parents. `latent` nodes are left out of samples.
    """

    fitted = False
    notes: tuple[str, ...] = ()

    def __init__(self, mechanisms: Mapping[str, Any], *, latent: Names = ()) -> None:
        if not isinstance(mechanisms, Mapping) or not mechanisms:
            raise DataError(
                "Give a mapping from each node to its mechanism. To learn the mechanisms, use "
                "StructuralModel.fit(data, graph=...)."
            )
        self._mechanisms = {str(name): _mechanism(name, m) for name, m in mechanisms.items()}
        self.natural: Mapping[str, Mechanism] = self._mechanisms
        """The mechanisms before any intervention."""
        graph = _graph_of(self._mechanisms)
        self.graph = graph.with_role("latent", latent)

    @property
    def mechanisms(self) -> Mapping[str, Mechanism]:
        return MappingProxyType(self._mechanisms)

    @classmethod
    @recorded
    def fit(
        cls,
        data: Any,
        *,
        graph: Graph | str | os.PathLike[str],
        mechanisms: Any = "auto",
        categorical: Names | None = None,
        counts: Any = None,
        weights: Any = None,
        cluster: Any = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> Self:
        """Learn each node's mechanism from its parents.

        `mechanisms` is `"auto"` (tables where they are well filled, else boosted), `"linear"`,
        `"boosted"`, `"discrete"` or a scikit-learn estimator; or a mapping from nodes to one of
        those or to a mechanism. Numbers get additive noise, drawn from the residuals; these, and
        numbers without parents, are first averaged in runs of five neighbours. Hidden common
        causes are allowed only among nodes without parents, which are then drawn together.
        """
        from paribus.structural.fitting import fit_mechanisms, fittable

        graph, source = fittable(as_graph(graph)), open_table(data)
        graph.require_columns(source.names)
        dataset = Dataset.load(
            source,
            graph.nodes,
            counts=counts,
            weights=weights,
            cluster=cluster,
            categorical=categorical,
        )
        found, notes = fit_mechanisms(graph, dataset, mechanisms, random_state, n_jobs)
        model = cls(found)
        model.graph, model.fitted, model.notes = graph, True, tuple(notes)
        return model

    def with_attributes(self, graph: Graph) -> Self:
        """The model with the roles and marks that a graph gives to its nodes and edges."""
        nodes = {n: (graph if n in graph else self.graph).attributes(n) for n in self.graph.nodes}
        shared = set(graph.edges)
        edges = {e: graph.edge_attributes(*e) if e in shared else {} for e in self.graph.edges}
        model = copy.copy(self)
        model.graph = Graph.from_edges(edges, nodes=nodes)
        return model

    def intervene(self, do: Mapping[str, Any]) -> Self:
        """The model with some mechanisms replaced.

        A value makes a hard intervention. A mechanism or function makes a soft one, and a function
        that names the node itself gets the value that it would have had: `lambda dose: dose + 1`.
        """
        if not isinstance(do, Mapping):
            raise DataError(f"An intervention maps nodes to values, as in {{'x': 1}}, not {do!r}.")
        self.graph.known(do)
        model = copy.copy(self)
        model._mechanisms = dict(self._mechanisms)
        for name, action in do.items():
            new = _mechanism(name, action)
            if isinstance(new, Constant):
                new = Constant(self.value_of(name, new.value))
            elif isinstance(new, Function) and name in new.parents:
                new = Modified(name, self._mechanisms[name], new)
            model._mechanisms[name] = new
        shared = [e for e in self.graph.edges if e.arrow == "<->" and do.keys().isdisjoint(e)]
        model.graph = self.graph.with_edges([*_graph_of(model._mechanisms).edges, *shared])
        return model

    def sample(
        self,
        n: int = 1_000,
        *,
        do: Mapping[str, Any] | None = None,
        given: Mapping[str, Label] | None = None,
        hidden: bool = False,
        random_state: int = 0,
    ) -> dict[str, Array]:
        """A table of `n` units, as a dict of arrays. `given` keeps only units with those values.

        One seed gives the same units under every intervention, so two samples are the potential
        outcomes of the same people. `hidden` includes the latent nodes.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise DataError(f"The number of units is {n!r}. Give a whole number, 1 or more.")
        model, wanted = self.intervene(do or {}), self._event(given or {})
        shown = [
            name for name in self.graph.topological_order if hidden or name not in self.graph.latent
        ]
        batches: list[dict[str, Array]] = []
        kept = tried = 0
        while kept < n:
            size = min(max(n, tried), max(n, 1_000_000))
            values = model._draw(size, random_state, len(batches))
            keep = np.ones(size, dtype=bool)
            for name, value in wanted.items():
                keep &= values[name] == value
            batches.append({name: values[name][keep] for name in shown})
            kept, tried = kept + int(keep.sum()), tried + size
            if tried > _RAREST * (kept + 10):
                raise NotEstimable(
                    f"Fewer than one unit in {_RAREST:,} has the given values of "
                    f"{listing(wanted)}. Condition on discrete values that are less rare."
                )
        return {name: np.concatenate([batch[name] for batch in batches])[:n] for name in shown}

    def _draw(self, n: int, random_state: int, batch: int) -> dict[str, Array]:
        values: dict[str, Array] = {}
        for name in self.graph.topological_order:
            mechanism = self._mechanisms[name]
            rng = self.stream(mechanism.stream or name, random_state, 0, batch)
            values[name] = mechanism.apply(values, mechanism.noise(rng, n))
        require_support(self, values)
        return values

    def probability(
        self,
        event: Mapping[str, Label],
        *,
        given: Mapping[str, Label] | None = None,
        do: Mapping[str, Any] | None = None,
    ) -> float:
        """P(event | do, given), exactly, where every ancestor is discrete."""
        model = self.intervene(do or {})
        wanted, known = self._event(event), self._event(given or {})
        fixed = {name: m for name, m in model.mechanisms.items() if isinstance(m, Constant)}
        require_support(model, {name: np.array([m.value]) for name, m in fixed.items()})
        base = exact.probability_of(model, known)
        if base == 0:
            raise NotEstimable(f"The model gives no chance to {known}, so nothing follows from it.")
        if any(known.get(name, value) != value for name, value in wanted.items()):
            return 0.0
        return exact.probability_of(model, known | wanted) / base

    counterfactual = counterfactual.counterfactual  # type: ignore[has-type, unused-ignore]

    @recorded
    def simulate(
        self,
        n: int = 10_000,
        *,
        do: Mapping[str, Any] | None = None,
        versus: Mapping[str, Any] | None = None,
        given: Mapping[str, Label] | None = None,
        random_state: int = 0,
    ) -> Simulation:
        """Every node's mean under `do`, beside that under `versus` or with no intervention."""
        if versus and not do:
            raise DataError("versus is what `do` is compared with. Give do= too.")
        worlds = {}
        for action in [versus or {}, *([do] if do else [])]:
            title = actions(self.intervene(action), list(action)) or "as it is"
            title += " (second)" * (title in worlds)
            worlds[title] = self.sample(n, do=action, given=given, random_state=random_state)
        changing = self.graph.descendants([*(do or ()), *(versus or ())])
        return Simulation(self, worlds, changing, paired=not given)

    def value_of(self, name: str, value: Any) -> Label:
        """A value as the node spells it, so that `"1"` finds 1 and `"Yes"` finds `"yes"`."""
        mechanism = self.natural[name]
        if mechanism.levels is not None and not isinstance(mechanism, Constant):
            levels = mechanism.levels
            position = Column(name, np.arange(len(levels), dtype=float), levels).position(value)
            if position is None:
                raise DataError(f"{name!r} cannot be {value!r}. {suggestion(value, levels)}")
            return levels[position]
        try:
            if math.isfinite(numeric := float(value)):
                return int(numeric) if numeric.is_integer() else numeric
        except (TypeError, ValueError):
            if isinstance(mechanism, Function):
                return str(value)
        raise DataError(f"{name!r} takes numbers, so it cannot be {value!r}.")

    @staticmethod
    def stream(name: str, random_state: int, *purpose: int) -> np.random.Generator:
        """A node's own random numbers, which no other node or change to the model disturbs."""
        digest = hashlib.sha256(name.encode(errors="replace")).digest()
        return generator(random_state, int.from_bytes(digest[:8]), *purpose)

    def _event(self, event: Mapping[str, Label]) -> dict[str, Label]:
        if not isinstance(event, Mapping):
            raise DataError(f"An event maps nodes to values, as in {{'y': 1}}, not {event!r}.")
        self.graph.known(event)
        return {name: self.value_of(name, value) for name, value in event.items()}

    @property
    def title(self) -> str:
        return f"A structural model of {len(self.graph.nodes):,} nodes"

    def sections(self) -> Sequence[Section]:
        order = self.graph.topological_order
        lines = [
            f"{name} := {self._mechanisms[name].describe()}" for name in order[:_MOST_EQUATIONS]
        ]
        lines += [f"... and {len(order) - len(lines):,} more"] * (len(order) > len(lines))
        sections = [Section("Model", [Code("\n".join(lines)), self.graph.diagram()])]
        if self.fitted:
            assumptions = [
                GRAPH_IS_RIGHT,
                "Each fitted mechanism also holds for combinations of causes that the data lack.",
                "The noise added to a number has the same distribution whatever its causes are.",
            ]
            sections.append(Section("What this rests on", [Bullets(assumptions)]))
        if self.notes:
            sections.append(Section("What was done to the data", [Bullets(self.notes)]))
        return sections

    def facts(self) -> dict[str, Any]:
        equations = {name: self._mechanisms[name].describe() for name in self.graph.nodes}
        return {"graph": str(self.graph), "equations": equations, "notes": self.notes}


def _mechanism(name: str, given: Any) -> Mechanism:
    if isinstance(given, Mechanism):
        return given
    if callable(given):
        return Function(given)
    if isinstance(given, str | int | float | np.generic):
        return Constant(given.item() if isinstance(given, np.generic) else given)
    raise DataError(f"{name!r} needs a value, a function or a mechanism, not {given!r}.")


def _graph_of(mechanisms: Mapping[str, Mechanism]) -> Graph:
    for name, mechanism in mechanisms.items():
        for parent in mechanism.parents:
            if parent not in mechanisms:
                raise GraphError(
                    f"{name!r} depends on {parent!r}, which has no mechanism. "
                    f"{suggestion(parent, mechanisms)}"
                )
    edges = [(parent, name) for name, m in mechanisms.items() for parent in m.parents]
    return Graph.from_edges(edges, nodes=list(mechanisms))
