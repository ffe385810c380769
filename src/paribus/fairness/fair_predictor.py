"""A predictor on which a person's group acts only along paths that are marked fair."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from paribus.data import Column, Dataset, Features, Floats, Label, Schema, open_table
from paribus.data.sampling import generator
from paribus.errors import DataError, GraphError, NotEstimable
from paribus.fairness import wording
from paribus.fairness.marks import not_fair
from paribus.fairness.outcomes import as_table
from paribus.fairness.tally import sums
from paribus.graphs import Graph, as_graph
from paribus.learning import CrossFitter
from paribus.learning.task import Predictor
from paribus.results import Bullets, Result, Section, Table, Text, number, recorded
from paribus.results.phrases import names
from paribus.structural import StructuralModel
from paribus.structural.mechanisms import label_array

DRAWS = 10


@dataclass(frozen=True, eq=False)
class _Inputs:
    """What no unfair path can change: the `plain` nodes, and the noise of the `adjusted` ones."""

    model: StructuralModel
    plain: Sequence[str]
    adjusted: Sequence[str]

    @property
    def columns(self) -> list[str]:
        parents = (parent for name in self.adjusted for parent in self.model.graph.parents(name))
        return sorted({*self.plain, *self.adjusted, *parents})

    def of(self, dataset: Dataset) -> dict[str, Column]:
        inputs = {name: dataset[name] for name in self.plain}
        for name in self.adjusted:
            mechanism = self.model.mechanisms[name]
            columns = [dataset[each] for each in (name, *mechanism.parents)]
            rows, noise = (
                ~np.any([c.missing for c in columns], axis=0),
                np.full(len(dataset), np.nan),
            )
            values = {column.name: self._spelt(column)[rows] for column in columns if rows.any()}
            if values:
                noise[rows] = mechanism.abduct(values, values[name], generator(0))
            inputs[name] = Column(name, noise)
        return inputs

    def _spelt(self, column: Column) -> Any:
        if column.levels is None and self.model.mechanisms[column.name].levels is None:
            return column.values
        return label_array([self.model.value_of(column.name, x) for x in column.labels])[
            column.codes
        ]


class PathFairPredictor(Result):
    """Predicts the `outcome` that a person would have had, were they in the `baseline` group
    along every path that is not marked fair (after Kusner et al. 2017 and Chiappa 2019).

    `model` is a `StructuralModel`, or a graph to fit one to. With no marks, no path is fair and
    the predictor is counterfactually fair. A number on an unfair path is read only through its
    own noise; a discrete value there does not reveal its noise, and is not read at all.
    `baseline` is by default the largest group.
    """

    def __init__(
        self,
        model: StructuralModel | Graph | str | os.PathLike[str],
        *,
        group: str,
        outcome: str,
        baseline: Label | None = None,
        positive: Label | None = None,
        learner: Any = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model if isinstance(model, StructuralModel) else None
        self.graph = model.graph if isinstance(model, StructuralModel) else as_graph(model)
        self.graph.known([group, outcome])
        if group == outcome or group in self.graph.descendants(outcome):
            raise GraphError(f"The group {group!r} must come before the outcome {outcome!r}.")
        self.group, self.outcome, self.baseline, self.positive = group, outcome, baseline, positive
        self.learner, self.random_state, self.n_jobs = learner, random_state, n_jobs
        self._fit: tuple[_Inputs, Schema, Predictor] | None = None
        self._facts: dict[str, Any] = {}

    @recorded
    def fit(
        self,
        data: Any,
        *,
        categorical: str | Sequence[str] | None = None,
        counts: Any = None,
        weights: Any = None,
        cluster: Any = None,
    ) -> Self:
        source, group, outcome = open_table(data), self.group, self.outcome
        design: dict[str, Any] = {
            "counts": counts,
            "weights": weights,
            "cluster": cluster,
            "categorical": categorical,
        }
        model = self.model or StructuralModel.fit(
            source, graph=self.graph, random_state=self.random_state, n_jobs=self.n_jobs, **design
        )
        graph = model.graph
        graph.require_columns(source.names)
        nodes = [name for name in graph.nodes if name in source.names]
        dataset = Dataset.load(source, nodes, **design).complete(group, outcome).unfolded()
        column, sampling = dataset[group], dataset.sampling
        largest = int(sums(column.codes, sampling.mass).argmax())
        baseline = column.labels[
            largest if self.baseline is None else column.code_of(self.baseline, "baseline")
        ]
        along = not_fair(graph, group, [outcome])
        tainted = {name for _, name in along}
        causes = sorted(graph.ancestors(outcome) & set(nodes) - {group})
        fair_use = any(
            (group, name) in graph.directed_edges - along for name in tainted | {outcome}
        )
        inputs = _Inputs(
            model,
            [name for name in causes if name not in tainted] + [group] * fair_use,
            [
                name
                for name in causes
                if name in tainted
                and model.mechanisms[name].levels is None
                and graph.parents(name) <= set(nodes)
            ],
        )
        # Draws differ only where a discrete or an unobserved value leaves the noise uncertain.
        certain = all(model.mechanisms[name].levels is None for name in graph.descendants(group))
        certain &= all(name in nodes and not dataset[name].missing.any() for name in graph.nodes)
        worlds = model.counterfactual(
            as_table(dataset),
            do={group: baseline},
            along=along,
            draws=1 if certain else DRAWS,
            random_state=self.random_state,
        )
        observed, would = self._amounts(dataset[outcome], worlds[outcome])
        features = Dataset(inputs.of(dataset), sampling, dataset.rows).features(
            [*inputs.plain, *inputs.adjusted]
        )
        fitted = CrossFitter(
            features, sampling, None, self.learner, self.random_state, self.n_jobs
        ).fit(would)
        self._fit = inputs, features.schema, fitted.predictor
        self._range = (0, 1) if np.isin(observed, (0, 1)).all() else (-np.inf, np.inf)
        self._facts = {
            "baseline": baseline,
            "as_they_are": inputs.plain,
            "noise_only": inputs.adjusted,
            "left_out": [name for name in causes if name not in features.schema.names],
            "held_out_rmse": np.sqrt(sampling.mean((fitted.held_out - observed) ** 2)),
            "outcome_sd": np.sqrt(sampling.mean((observed - sampling.mean(observed)) ** 2)),
            "notes": [*wording.data_notes(dataset), *worlds.assumptions],
        }
        return self

    def _amounts(self, column: Column, draws: Any) -> tuple[Floats, Floats]:
        """The outcome as it is, and its mean over the counterfactual draws, both as numbers."""
        if column.levels is None and self.positive is None:
            return column.values, draws.astype(np.float64).mean(axis=0)
        observed = column.indicator(self.positive)
        if not observed.any():
            raise NotEstimable(f"No row has a positive {column.name!r}, so nothing can be learnt.")
        return observed, (draws == column.labels[column.codes[observed.argmax()]]).mean(axis=0)

    def _fitted(self) -> tuple[_Inputs, Schema, Predictor]:
        if self._fit is None:
            raise DataError("The predictor has not been fitted. Call fit(data) first.")
        return self._fit

    def predict(self, data: Any) -> Floats:
        """The expected outcome, or its probability. The data need not hold the outcome."""
        inputs, schema, predictor = self._fitted()
        dataset = Dataset.load(data, inputs.columns or [self.group])
        nothing = Features(np.empty((len(dataset), 0)), schema)
        features = schema.encode(inputs.of(dataset)) if schema.names else nothing
        return np.clip(predictor.predict(features, None), *self._range)

    def predictions(self, data: Any) -> dict[str, Floats]:
        """The column that `paribus predict` writes."""
        return {"prediction": self.predict(data)}

    @property
    def title(self) -> str:
        return f"A predictor of {self.outcome} that uses {self.group} along fair paths only"

    def sections(self) -> Sequence[Section]:
        if not (facts := self._facts):
            return [Section("Answer", [Text("Not fitted yet. Call fit(data).")])]
        lead = (
            f"It predicts {self.outcome} as if everyone had {self.group} = {facts['baseline']} "
            f"along every path not marked fair. Against the outcome as it is, its held-out error "
            f"is {number(facts['held_out_rmse'])} (root mean square), where the mean alone has "
            f"{number(facts['outcome_sd'])}."
        )
        uses = {
            "as_they_are": "Read as they are",
            "noise_only": "Read less what their causes explain",
            "left_out": "Not read",
        }
        table = Table(
            ["Use", "Variables"],
            [[use, names(facts[key], limit=30)] for key, use in uses.items()],
        )
        return [
            Section("Answer", [Text(lead, lead=True), table]),
            Section("What this rests on", [Bullets(facts["notes"]), self.graph.diagram()]),
        ]

    def facts(self) -> dict[str, Any]:
        self._fitted()
        return {"group": self.group, "outcome": self.outcome} | self._facts
