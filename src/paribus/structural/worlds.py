"""Results that set one world beside another: a simulation, and units' counterfactuals."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.data import Floats, Label
from paribus.errors import DataError, listing, suggestion
from paribus.results import (
    Bars,
    Block,
    Bullets,
    Chart,
    Line,
    Panel,
    Result,
    Section,
    Table,
    Text,
    number,
)
from paribus.structural.mechanisms import Array

if TYPE_CHECKING:
    from paribus.structural.model import StructuralModel

_MOST_PANELS = 6
_MOST_LABELS = 12


def actions(model: StructuralModel, names: Sequence[str]) -> str:
    """An intervention in a few words."""
    return ", ".join(f"{name} = {model.mechanisms[name].describe()}" for name in names)


def _quantities(name: str, worlds: Sequence[Array]) -> dict[str, list[Floats]]:
    """What is averaged for a node in each world: its value, or an indicator of each label."""
    if all(values.dtype != object for values in worlds):
        return {name: [values.astype(float) for values in worlds]}
    labels = sorted({x for values in worlds for x in set(values.flat)} - {None}, key=str)
    return {
        f"{name} = {label}": [np.where(np.equal(v, None), np.nan, v == label) for v in worlds]  # type: ignore[call-overload]
        for label in labels
    }


def _subject(node: str, quantity: str) -> str:
    return f"The mean of {node}" if quantity == node else f"The share with {quantity}"


def _known(values: Array, mass: Floats | float) -> tuple[Floats, Floats]:
    """The values that are not missing, and the share of the population that each stands for."""
    numbers = values.astype(float)
    present = ~np.isnan(numbers)
    shares = np.broadcast_to(mass, numbers.shape)[present]
    return numbers[present], shares / (shares.sum() or 1.0)


def _mean(values: Floats, mass: Floats | float = 1.0) -> float:
    numbers, shares = _known(values, mass)
    if not shares.any():
        return math.nan
    return float(numbers[0] + np.sum((numbers - numbers[0]) * shares))  # Exact for a constant.


def _panel(
    name: str, titles: Sequence[str], worlds: Sequence[Array], mass: Floats | float = 1.0
) -> Panel:
    shares = {
        label: [_mean(v, mass) for v in each] for label, each in _quantities(name, worlds).items()
    }
    if name in shares:
        known = [_known(values, mass) for values in worlds]
        pooled = np.concatenate([v for v, _ in known])
        if len(distinct := np.unique(pooled)) > _MOST_LABELS:
            edges = np.linspace(np.quantile(pooled, 0.002), np.quantile(pooled, 0.998), 41)
            middles = (edges[1:] + edges[:-1]) / 2
            lines = [
                Line(middles, np.histogram(v, edges, weights=w)[0], title, i, dashed=i == 0)
                for i, (title, (v, w)) in enumerate(zip(titles, known, strict=True))
            ]
            return Panel(lines, name, "Share of units")
        shares = {f"{name} = {x:g}": [float(w[v == x].sum()) for v, w in known] for x in distinct}
    rows, width = list(shares)[:_MOST_LABELS], 0.8 / len(titles)
    places = np.arange(len(rows)) - 0.4 + width / 2
    bars = [
        Bars(places + i * width, [shares[r][i] for r in rows], width, title, i, horizontal=True)
        for i, title in enumerate(titles)
    ]
    return Panel(bars, "Share of units", rows=rows)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Result):
    """The same simulated units in one world, or in two. `worlds` maps each title to its table."""

    model: StructuralModel
    worlds: Mapping[str, Mapping[str, Array]]
    changing: frozenset[str]
    paired: bool

    @property
    def title(self) -> str:
        return f"Simulation: {' versus '.join(reversed(list(self.worlds)))}"

    @property
    def sample(self) -> Mapping[str, Array]:
        """The table of the last world: that under `do`, if there is one."""
        return list(self.worlds.values())[-1]

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for name in self.sample:
            for label, each in _quantities(name, [w[name] for w in self.worlds.values()]).items():
                means = [_mean(values) for values in each]
                row = {
                    "node": name,
                    "quantity": label,
                    "means": dict(zip(self.worlds, means, strict=True)),
                }
                parts = [each[1] - each[0]] if self.paired and len(each) == 2 else each
                error = math.sqrt(sum(float(part.var()) / part.size for part in parts))
                error *= error > 1e-12 * max(map(abs, means))  # Rounding is not error.
                difference = {"difference": means[1] - means[0]} if len(each) == 2 else {}
                rows.append(row | difference | {"simulation_error": error})
        return rows

    def sections(self) -> Sequence[Section]:
        two = len(self.worlds) == 2
        columns = ["Mean or share", *self.worlds, *["Difference"] * two, "Simulation error"]
        every = self._rows()
        moved = [row for row in every if row["node"] in self.changing]
        listed = [row for row in every if not two or row in moved or row["difference"]] or every
        rows = [
            [
                row["quantity"],
                *map(number, row["means"].values()),
                *([number(row["difference"], signed=True)] if two else []),
                number(row["simulation_error"], 2),
            ]
            for row in listed
        ]
        drawn = [name for name in self.sample if name in self.changing or not two][-_MOST_PANELS:]
        panels = [_panel(n, list(self.worlds), [w[n] for w in self.worlds.values()]) for n in drawn]
        caption = f"{len(next(iter(self.sample.values()))):,} simulated units."
        caption += " The other nodes are the same in both." * (len(listed) < len(every))
        if self.model.fitted:
            caption += (
                " The error is that of simulation alone, not of fitting; estimate_effect gives an "
                "effect with its full interval."
            )
        blocks: list[Block] = [
            Text(self._lead((moved or listed)[-1]), lead=True),
            Table(columns, rows, caption),
            *[Chart(panels)] * bool(panels),
        ]
        return [Section("Answer", blocks), *self.model.sections()]

    @staticmethod
    def _lead(row: Mapping[str, Any]) -> str:
        means = [
            f"{number(mean)} {'with ' * (' = ' in world)}{world}"
            for world, mean in reversed(row["means"].items())
        ]
        return f"{_subject(row['node'], row['quantity'])} is {', against '.join(means)}."

    def facts(self) -> dict[str, Any]:
        units = len(next(iter(self.sample.values())))
        return {"units": units, "summary": self._rows(), "model": self.model}


@dataclass(frozen=True, repr=False, eq=False)
class Counterfactuals(Result):
    """`values[node]` has a row for each draw and a column for each unit, in the data's order."""

    model: StructuralModel
    acted_on: tuple[str, ...]
    along: set[tuple[str, str]] | None
    factual: Mapping[str, Array]
    values: Mapping[str, Array]
    mass: Floats
    changing: frozenset[str]
    assumptions: tuple[str, ...]
    """The forms of mechanism that the answer rests on, which no data can confirm."""
    notes: tuple[str, ...]

    @property
    def draws(self) -> int:
        return len(next(iter(self.values.values())))

    def __getitem__(self, name: str) -> Array:
        if name not in self.values:
            raise DataError(f"There are no values for {name!r}. {suggestion(name, self.values)}")
        return self.values[name]

    def table(self, draw: int = 0) -> dict[str, Array]:
        """One draw for every unit, as a table."""
        return {name: values[draw] for name, values in self.values.items()}

    def mean(self, name: str) -> Floats:
        """Each unit's expected counterfactual value."""
        if self[name].dtype == object:
            raise DataError(f"{name!r} has labels, not numbers. Ask for probability(name, label).")
        return np.asarray(self[name].mean(axis=0))

    def probability(self, name: str, label: Label) -> Floats:
        """Each unit's probability that the node would have had this value."""
        return np.asarray((self[name] == self.model.value_of(name, label)).mean(axis=0))

    @property
    def title(self) -> str:
        return f"What would have happened with {actions(self.model, self.acted_on)}"

    def _shown(self) -> list[str]:
        order = self.model.graph.topological_order
        return [name for name in order if name in self.changing and name in self.factual]

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for name in self._shown():
            for label, (was, would) in _quantities(name, [self.factual[name], self[name]]).items():
                would = np.where(np.isnan(was), np.nan, would)
                rows.append(
                    {
                        "quantity": label,
                        "factual": _mean(was, self.mass),
                        "counterfactual": _mean(would, self.mass),
                    }
                )
        return rows

    def sections(self) -> Sequence[Section]:
        rows = [
            [label, number(was), number(would), number(would - was, signed=True)]
            for label, was, would in (row.values() for row in self._rows())
        ]
        units = next(iter(self.values.values())).shape[1]
        caption = f"{units:,} unit{'s' * (units > 1)}"
        caption += f", with {self.draws:,} draws for each." if self.draws > 1 else "."
        if self.along is not None:
            edges = listing(f"{a} -> {b}" for a, b in sorted(self.along))
            caption += f" The change acts only along {edges}."
        titles = ["As it was", "Would have been"]
        drawn = [name for name in self._shown() if name not in self.acted_on][-_MOST_PANELS:]
        panels = [
            _panel(name, titles, [self.factual[name], self[name]], self.mass) for name in drawn
        ]
        table = Table(["Mean or share", *titles, "Change"], rows, caption)
        blocks: list[Block] = [table, *[Chart(panels)] * bool(panels)]
        if rows:
            label, was, would, _ = rows[-1]
            lead = f"{_subject(self._shown()[-1], label)} would have been {would}, and was {was}."
            blocks.insert(0, Text(lead, lead=True))
        sections = [Section("Answer", blocks)]
        if self.assumptions:
            warning = Text(
                "A unit's counterfactual rests on the form of these mechanisms, not on the data. "
                "Other forms fit every experiment equally well and give other answers."
            )
            sections.append(Section("What this rests on", [warning, Bullets(self.assumptions)]))
        if self.notes:
            sections.append(Section("What was done to the data", [Bullets(self.notes)]))
        return sections

    def facts(self) -> dict[str, Any]:
        return {
            "do": actions(self.model, self.acted_on),
            "along": self.along,
            "draws": self.draws,
            "summary": self._rows(),
            "assumptions": self.assumptions,
            "notes": self.notes,
        }
