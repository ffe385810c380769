"""A disparity split into its direct, indirect and spurious parts (Plečko and Bareinboim 2024)."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from paribus.data import Dataset, Label, as_names, open_table
from paribus.effects.routes.nested import NestedMeans
from paribus.effects.routes.weighting import support_check
from paribus.errors import DataError, NotEstimable, listing
from paribus.fairness import wording
from paribus.fairness.decomposition_result import Decomposition, sure_sign
from paribus.fairness.groups import MIN_GROUP_SIZE
from paribus.fairness.marks import Judgement, judge_edges
from paribus.fairness.outcomes import holds_scores, load
from paribus.fairness.path_means import path_mean
from paribus.fairness.roles import (
    Roles,
    blocks,
    judge_nodes,
    read_roles,
    standard_graph,
    with_prediction,
)
from paribus.graphs import Graph, as_graph
from paribus.results import (
    Check,
    recorded,
)
from paribus.stats.estimate import Estimate, check_level


def _judged(
    nested: NestedMeans,
    roles: Roles,
    judgements: Mapping[str, Judgement],
    start: Estimate,
    end: Estimate,
) -> dict[str, Estimate]:
    """Switch the group along one kind of path after another.

    That of the direct path goes first, so that these parts agree with the direct and indirect.
    """
    first = judgements.get(roles.outcome)
    kinds = sorted(set(judgements.values()), key=lambda kind: (kind != first, -kind))
    parts = {kind.name.lower(): start * 0 for kind in reversed(Judgement)}
    for i, kind in enumerate(kinds, 1):
        # An edge to the outcome that the graph lacks goes with the first kind.
        arms = {roles.outcome: 1} | {
            name: int(its in kinds[:i]) for name, its in judgements.items()
        }
        mean = end if i == len(kinds) else path_mean(nested, blocks(roles, arms))
        parts[kind.name.lower()], start = mean - start, mean
    return parts


def _two_groups(
    dataset: Dataset, group: str, baseline: Label, compared: Label | None
) -> tuple[Dataset, str, str]:
    column = dataset[group]
    first = column.code_of(baseline, "baseline")
    others = [label for code, label in enumerate(column.labels) if code != first]
    if compared is not None:
        second = column.code_of(compared, "compared")
        others = [column.labels[second]] * (second != first)
        dataset = dataset.drop(~np.isin(column.codes, [first, second]), f"with another {group!r}")
    if not others:
        raise DataError(f"There is no other value of {group!r} to compare with {baseline!r}.")
    other = f"{group} = {others[0]}" if len(others) == 1 else "everyone else"
    return dataset, f"{group} = {column.labels[first]}", other


def _assumptions(graph: Graph) -> list[str]:
    said = [
        "The graph is right: beyond the confounders, the group, the mediators and the outcome have "
        "no common cause. No data can confirm this.",
        "Whatever carries the gap and is not among the mediators counts as direct.",
    ]
    return said + ["The answer holds for the selected population only."] * bool(graph.selected)


def _notes(graph: Graph, roles: Roles, dataset: Dataset) -> list[str]:
    notes = wording.data_notes(dataset)
    marked = graph.edges_with("fair") | graph.edges_with("unfair")
    off_path = marked - judge_edges(graph, roles.group, [roles.outcome]).keys()
    if idle := {
        (a, b) for a, b in off_path if b == roles.outcome or b in graph.ancestors(roles.outcome)
    }:
        notes.append(
            f"The marks on {listing(f'{a} -> {b}' for a, b in sorted(idle))} are on no causal path "
            f"from {roles.group!r}. What runs along those edges is in the spurious part."
        )
    return notes


@recorded
def decompose_disparity(
    data: Any,
    *,
    group: str,
    baseline: Label,
    outcome: str,
    graph: Graph | str | os.PathLike[str] | None = None,
    mediators: str | Sequence[str] | None = None,
    confounders: str | Sequence[str] | None = None,
    compared: Label | None = None,
    prediction: Any = None,
    features: str | Sequence[str] | None = None,
    positive: Label | None = None,
    learner: Any = None,
    categorical: str | Sequence[str] | None = None,
    counts: Any = None,
    weights: Any = None,
    cluster: Any = None,
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Decomposition:
    """Split the gap in `outcome` between `compared` (by default everyone else) and `baseline`.

    The roles come from `graph`, or else from the lists `mediators` and `confounders`. With
    `prediction`, a column or array of a model's predictions of the outcome, the gap in those is
    split instead; the model is taken to read `features`, by default all the outcome's causes.

    The parts are the counterfactual effects of Zhang and Bareinboim (2018) in the baseline group,
    by cross-fitted doubly robust scores. Edges marked `[fair]` or `[unfair]` add the unfair part.
    Raises `NotIdentifiable` where the graph does not identify one of these.
    """
    check_level(level)
    if (graph is None) == (mediators is None and confounders is None):
        raise DataError("Give either graph=, or the lists mediators= and confounders=.")
    if features is not None and prediction is None:
        raise DataError("features= names what a model reads. Give its prediction= too.")
    if graph is None:
        graph = standard_graph(group, outcome, as_names(mediators), as_names(confounders))
    graph, source, target = as_graph(graph), open_table(data), outcome
    graph.known([group, outcome])
    graph.require_columns([*source.names, outcome] if prediction is not None else source.names)
    if prediction is not None:
        target = prediction if isinstance(prediction, str) else f"predicted {outcome}"
        if target not in graph:
            graph = with_prediction(graph, group, outcome, target, as_names(features))
        elif features is not None:
            raise DataError(f"The graph already says what {target!r} reads. Leave out features=.")
    roles = read_roles(graph, group, target)
    marked = any(max(found) for found in judge_edges(graph, group, [target]).values())
    judgements = judge_nodes(graph, roles) if marked else {}
    dataset, named = load(
        source,
        {"group": group, "outcome": outcome if prediction is None else prediction},
        [*roles.mediators, *roles.confounders],
        counts=counts,
        weights=weights,
        cluster=cluster,
        categorical=as_names(categorical),
    )
    dataset, *names = _two_groups(dataset, group, baseline, compared)
    dataset = dataset.unfolded()
    arms = (dataset[group].codes != dataset[group].code_of(baseline, "baseline")).astype(np.intp)
    for arm, name in enumerate(names):
        if dataset.sampling.units[arms == arm].sum() < MIN_GROUP_SIZE:
            raise NotEstimable(f"Fewer than {MIN_GROUP_SIZE} people have {name}. Bring more data.")
    column = dataset[named["outcome"]]
    dataset.refuse_codes(column.name, *roles.mediators)
    if prediction is not None and positive is not None:
        truth = source.read(outcome) if outcome in source.names and outcome != target else None
        if holds_scores(column, truth):
            raise DataError(
                f"The prediction {column.name!r} holds scores, and positive= names a class. Leave "
                "it out to split the gap in the scores, or give the decisions made from them."
            )
    numeric = column.levels is None and positive is None
    values = column.values if numeric else column.indicator(positive)
    quantity = target if positive is None else f"the rate of {target} = {positive}"
    nested = NestedMeans(
        dataset,
        arms,
        tuple(names),
        values,
        roles.mediators,
        roles.confounders,
        learner,
        random_state,
        n_jobs,
    )
    own, theirs = (Estimate.mean(values, dataset.sampling, arms == arm) for arm in (0, 1))
    switched = nested.mean(1, 1, 0) if roles.confounders else theirs
    treated = nested.mean(1, 0, 0) if roles.mediators else switched
    parts = [theirs - own, treated - own, switched - treated, theirs - switched]
    total, direct, indirect, spurious = (part.at_level(level) for part in parts)
    judged = _judged(nested, roles, judgements, own, switched) if marked else {}
    checks = [support_check([*nested.supports(1, 0, 0), *nested.supports(1, 1, 0)])]
    if group not in roles.shown.parents(target):
        finding = (
            f"The graph has no edge from {group} to {target}, and the direct part is {direct}."
        )
        checks.append(
            Check("No direct path", "contradicts" if sure_sign(direct) else "supports", finding)
        )
    return Decomposition(
        total,
        direct,
        indirect,
        spurious,
        {name: part.at_level(level) for name, part in judged.items()},
        graph,
        roles,
        names[0],
        names[1],
        quantity,
        binary=bool(np.isin(values, (0, 1)).all()),
        checks=checks,
        assumptions=_assumptions(graph),
        notes=_notes(graph, roles, dataset),
        description=f"Doubly robust, with the outcome modelled by {nested.model.description}.",
    )
