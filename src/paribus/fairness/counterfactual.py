"""Would a prediction have differed, had the person been in another group? (Kusner et al. 2017)"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.data import Dataset, Floats, Ints, Label, open_table
from paribus.data.sampling import generator
from paribus.data.sources import column_of
from paribus.errors import DataError, GraphError, NotEstimable, listing
from paribus.fairness import wording
from paribus.fairness.groups import MIN_GROUP_SIZE, check_group_size, too_small
from paribus.fairness.intervals import Limits, Readings
from paribus.fairness.marks import not_fair
from paribus.fairness.outcomes import as_table
from paribus.fairness.refits import fitting_margins
from paribus.fairness.tally import Tally, group_means
from paribus.graphs import Graph, as_graph
from paribus.results import (
    Block,
    Bullets,
    Chart,
    Intervals,
    Panel,
    Result,
    Rule,
    Section,
    Table,
    Text,
    percent,
    recorded,
)
from paribus.stats.estimate import check_level
from paribus.structural import StructuralModel
from paribus.structural.fitting import values_of

MAX_GROUPS = 12
# A fitted model is never exact, so a predictor passes if it changes for no more than this share.
FEW = 0.01
# Refitted models are compared on this many rows of each group.
MOST_COMPARED = 1000


@dataclass(frozen=True)
class Switch:
    """What would change for the people of `group`, had they been in `other`."""

    group: Label
    other: Label
    people: int
    mean_change: float
    mean_change_interval: tuple[float, float]
    share_changed: float
    share_changed_interval: tuple[float, float]


@dataclass(frozen=True, repr=False, eq=False)
class CounterfactualFairness(Result):
    """`changes[other]` is each row's expected change in prediction, had it been in that group.

    Those are for the analyst: reports hold only the `switches`, which are means over a group.
    """

    attribute: str
    switches: Sequence[Switch]
    changes: Mapping[Label, Floats]
    counted: str
    graph: Graph
    notes: Sequence[str]

    @property
    def fair(self) -> bool:
        """Whether every switch changes the prediction of at most one person in a hundred."""
        return all(each.share_changed <= FEW for each in self.switches)

    @property
    def title(self) -> str:
        return f"Counterfactual fairness in {self.attribute}"

    def sections(self) -> Sequence[Section]:
        worst = max(self.switches, key=lambda each: each.share_changed)
        verdict = "These data cannot tell whether the predictor is"
        if self.fair or any(each.share_changed_interval[0] > FEW for each in self.switches):
            verdict = f"Under this model the predictor is{'' if self.fair else ' not'}"
        lead = (
            f"{verdict} counterfactually fair. "
            f"Had people with {self.attribute} = {worst.group} been {worst.other}, {self.counted} "
            f"for {percent(worst.share_changed)} of them; no switch affects more."
        )
        rows = [
            [
                f"{each.group} to {each.other}",
                f"{each.people:,}",
                wording.figure(each.mean_change, *each.mean_change_interval, share=False),
                wording.figure(each.share_changed, *each.share_changed_interval),
            ]
            for each in self.switches
        ]
        x, low, high = np.array([[s.mean_change, *s.mean_change_interval] for s in self.switches]).T
        marks = Intervals(x, low, high, range(len(rows)))
        panel = Panel(
            [marks, Rule(x=0)], "Mean change in prediction", rows=[row[0] for row in rows]
        )
        blocks: list[Block] = [
            Text(lead, lead=True),
            Table(["Switch", "n", "Mean change", "Share changed"], rows),
            Chart([panel], "What each switch of group would do."),
        ]
        assumptions = Section("What this rests on", [Bullets(self.notes), self.graph.diagram()])
        return [Section("Answer", blocks), assumptions]

    def facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("attribute", "fair", "switches", "notes")}


def _as_function(predictor: Any, model: StructuralModel) -> Callable[[Mapping[str, Any]], Floats]:
    """A node's name, a function of a table, or a fitted estimator, as a function to numbers."""
    if isinstance(predictor, str):
        model.graph.known(predictor)
    elif not (callable(predictor) or hasattr(predictor, "predict")):
        raise DataError("predictor must be a node's name, a function of a table, or an estimator.")

    def raw(table: Mapping[str, Any]) -> Any:
        if isinstance(predictor, str):
            return table[predictor]
        if hasattr(predictor, "feature_names_in_"):  # fitted on a data frame, so it expects one
            import pandas as pd  # type: ignore[import-untyped]

            frame = pd.DataFrame({name: table[name] for name in predictor.feature_names_in_})
            if len(getattr(predictor, "classes_", ())) == 2 and hasattr(predictor, "predict_proba"):
                return predictor.predict_proba(frame)[:, 1]
            return predictor.predict(frame)
        if hasattr(predictor, "n_features_in_"):
            raise DataError(
                "The estimator was fitted without column names, so what it reads is unknown. Pass "
                "a function that builds its input from a table."
            )
        return getattr(predictor, "predict", predictor)(table)

    def predict(table: Mapping[str, Any]) -> Floats:
        try:
            values = column_of("prediction", raw(table)).numbers("predictor's")
        except KeyError as error:
            raise GraphError(
                f"The predictor reads {error}, which is not in the model. Add it to the graph, so "
                "that it is known whether the group affects it."
            ) from error
        if len(values) != len(next(iter(table.values()))) or np.isnan(values).any():
            raise DataError("The predictor must return one number for every row.")
        return values

    return predict


def _some_of_each(codes: Ints, k: int, random_state: int) -> Ints:
    order = generator(random_state, 42).permutation(len(codes))
    return np.sort(np.concatenate([order[codes[order] == g][:MOST_COMPARED] for g in range(k)]))


def _limits(readings: Readings, margin: Floats, level: float) -> Limits:
    """The limits for the sampling of people, with an independent margin of error added."""
    x, (low, high) = readings.estimate, readings.limits(level)
    return x - np.hypot(x - low, margin), x + np.hypot(high - x, margin)


@recorded
def counterfactual_fairness(
    data: Any,
    *,
    group: str,
    predictor: Any,
    model: StructuralModel | None = None,
    graph: Graph | str | os.PathLike[str] | None = None,
    outcome: str | None = None,
    threshold: float | None = None,
    tolerance: float = 0.1,
    draws: int = 20,
    min_group_size: int = MIN_GROUP_SIZE,
    categorical: str | Sequence[str] | None = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> CounterfactualFairness:
    """Switch each person's `group` in a structural `model`, and see whether `predictor` moves.

    Give a `graph` to fit the model to, and the intervals allow for that fit; a `model` that you
    give is taken as exact. `predictor` is a function of a dict of columns, a
    fitted estimator, or the name of a node. A prediction has changed if it moves by more than
    `tolerance` standard deviations or, given a `threshold`, if it crosses that. Paths marked fair
    are held as they are; name the `outcome` for marks on its edges to apply to the predictor.
    """
    check_level(level)
    check_group_size(min_group_size)
    if (model is None) == (graph is None):
        raise DataError("Give either model=, a StructuralModel, or graph= to fit one to.")
    source = open_table(data)
    design: dict[str, Any] = {
        "counts": counts,
        "weights": weights,
        "cluster": cluster,
        "categorical": categorical,
    }
    fitted_here = model is None
    if model is None:
        assert graph is not None
        model = StructuralModel.fit(
            source, graph=as_graph(graph), random_state=random_state, n_jobs=n_jobs, **design
        )
    graph = model.graph
    graph.known([group] if outcome is None else [group, outcome])
    graph.require_columns(source.names)
    names = [name for name in graph.nodes if name in source.names]
    dataset = Dataset.load(source, names, **design)
    n_rows = len(source.read(group))
    dataset = dataset.complete(*names)
    column, sampling = dataset[group], dataset.sampling
    if not 2 <= (k := column.n_distinct) <= MAX_GROUPS:
        raise DataError(f"{group!r} has {k:,} value(s). It must have from 2 to {MAX_GROUPS}.")
    predict = _as_function(predictor, model)
    is_node = isinstance(predictor, str)
    ends = set(graph.nodes) - (set() if outcome is None else graph.ancestors(outcome))
    along = not_fair(graph, group, [predictor] if is_node else ends)
    reads_group_fairly = (group, outcome) in graph.edges_with("fair")
    small = too_small(sampling, column.codes, k, np.ones(len(dataset), dtype=bool), min_group_size)
    uncertain = any(model.mechanisms[name].levels is not None for _, name in along)
    actual = predict({name: values_of(dataset[name]) for name in names})
    least = tolerance * np.sqrt(sampling.mean((actual - sampling.mean(actual)) ** 2))
    assumptions: dict[str, None] = {}

    def switched(under: StructuralModel, rows: Ints) -> Floats:
        """For each group that they might be in, these rows' change and their chance of changing."""
        found, people, was = np.zeros((k, 2, len(rows))), as_table(dataset.take(rows)), actual[rows]
        for (change, changed), label in zip(found, column.labels, strict=True):
            worlds = under.counterfactual(
                people,
                do={group: label},
                along=along,
                draws=draws if uncertain else 1,
                random_state=random_state,
            )
            kept = {group: worlds.factual[group]} if reads_group_fairly else {}
            for draw in range(worlds.draws):
                would = predict({name: worlds[name][draw] for name in names} | kept)
                change += would - was
                if threshold is None:
                    changed += np.abs(would - was) > least + 1e-9 * np.abs(was)
                else:
                    changed += (would >= threshold) != (was >= threshold)
            if under is model:
                assumptions.update(dict.fromkeys(worlds.assumptions))
        return found / (draws if uncertain else 1)

    moves = switched(model, np.arange(len(dataset)))
    some = _some_of_each(column.codes, k, random_state)
    shares = sampling.mass[some, None] * (column.codes[some, None] == np.arange(k))
    margins = np.zeros((k, 2, k)) + fitting_margins(
        model,
        dataset,
        {name for _, name in along} if fitted_here else (),
        lambda other: np.einsum(
            "osr,rg->osg", switched(other, some) - moves[:, :, some], shares / shares.sum(axis=0)
        ),
        level,
        random_state,
        n_jobs,
    )
    tally, switches, changes = Tally.of(sampling), [], {}
    for other, (label, (change, changed)) in enumerate(zip(column.labels, moves, strict=True)):
        changes[label] = np.full(n_rows, np.nan)
        changes[label][dataset.rows] = change
        rates = group_means(tally, column.codes, k, changed, None, "share")[0]
        fewest, most = np.clip(_limits(rates, margins[other, 1], level), 0, 1)
        for i in np.flatnonzero(~small & (np.arange(k) != other)).tolist():
            means = group_means(
                tally, column.codes, k, change, 1.0 * (column.codes == i), "signed"
            )[0]
            low, high = _limits(means, margins[other, 0], level)
            switches.append(
                Switch(
                    column.labels[i],
                    label,
                    int(means.n[i]),
                    float(means.estimate[i]),
                    (float(low[i]), float(high[i])),
                    float(rates.estimate[i]),
                    (float(fewest[i]), float(most[i])),
                )
            )
    if not switches:
        raise NotEstimable(f"No group has {min_group_size} people. Lower min_group_size.")
    exempt = sorted(graph.edges_with("fair"))
    notes = [
        *wording.data_notes(dataset),
        "The intervals are for the sampling of people"
        + (
            ", and for the fitting of the model."
            if fitted_here
            else ". They take the model as exact: give graph= to allow for its fitting."
        ),
        "A person's counterfactual rests on the form of the mechanisms, which no data can confirm.",
        *assumptions,
    ]
    if exempt:
        notes.append(
            f"Paths that are fair by {listing(f'{a} -> {b}' for a, b in exempt)} are held "
            "as they are."
        )
    if small.any():
        notes.append(f"Not shown, to protect their members: {small.sum()} very small group(s).")
    counted = (
        f"the prediction would move by more than {tolerance:g} standard deviations"
        if threshold is None
        else "the decision would differ"
    )
    return CounterfactualFairness(group, switches, changes, counted, graph, notes)
