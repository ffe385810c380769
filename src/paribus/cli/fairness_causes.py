"""The commands of `paribus fairness` that ask where a disparity comes from."""

from __future__ import annotations

from typing import Annotated

import typer

from paribus.cli import fairness_options as f
from paribus.cli import options as o
from paribus.cli.options import check_outputs, emit, names, option, read_graph

commands = typer.Typer()


@commands.command("decompose")
def decompose(
    data: o.Data,
    group: f.Group,
    baseline: Annotated[str, option("The group that the others are compared with.", "LABEL")],
    outcome: Annotated[str, option("What differs between the groups.")],
    graph: o.GraphFile = None,
    mediators: Annotated[
        str | None, option("In place of a graph: what the group affects.", "A,B,...")
    ] = None,
    confounders: Annotated[
        str | None, option("In place of a graph: what comes with it.", "A,B,...")
    ] = None,
    compared: Annotated[
        str | None, option("One other group; by default everyone else.", "LABEL")
    ] = None,
    prediction: Annotated[
        str | None, option("Split the gap in a model's predictions instead.")
    ] = None,
    features: Annotated[str | None, option("What that model reads.", "A,B,...")] = None,
    positive: o.Positive = None,
    categorical: o.Categorical = None,
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    level: o.Level = 0.95,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Split a gap into direct, indirect, spurious and unfair parts."""
    from paribus.fairness import decompose_disparity

    check_outputs([report], [data, graph])
    result = decompose_disparity(
        data,
        group=group,
        baseline=baseline,
        outcome=outcome,
        graph=read_graph(graph),
        mediators=names(mediators),
        confounders=names(confounders),
        compared=compared,
        prediction=prediction,
        features=names(features),
        positive=positive,
        categorical=names(categorical),
        counts=counts,
        weights=weights,
        cluster=cluster,
        level=level,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    emit(result, report, json)


@commands.command("proxies")
def proxies(
    data: o.Data,
    group: f.Group,
    features: f.Features = None,
    min_auc: Annotated[float, option("A proxy's AUC is surely above this.", "NUMBER")] = 0.6,
    categorical: o.Categorical = None,
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    level: o.Level = 0.95,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Which features, alone or together, stand in for the group."""
    from paribus.fairness import find_proxies

    check_outputs([report], [data])
    result = find_proxies(
        data,
        group=group,
        features=names(features),
        min_auc=min_auc,
        categorical=names(categorical),
        counts=counts,
        weights=weights,
        cluster=cluster,
        level=level,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    emit(result, report, json)


@commands.command("counterfactual")
def counterfactual(
    data: o.Data,
    group: f.Group,
    predictor: Annotated[str, option("The predictions: a column that is a node of the graph.")],
    graph: f.Graph,
    threshold: f.Threshold = None,
    tolerance: Annotated[
        float, option("Smaller changes, in standard deviations, pass.", "NUMBER")
    ] = 0.1,
    draws: Annotated[int, option("Draws for each person, where a value is discrete.", "N")] = 20,
    min_group_size: f.MinGroupSize = 10,
    categorical: o.Categorical = None,
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    level: o.Level = 0.95,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Would a prediction have differed, had the person been in another group?"""
    from paribus.fairness import counterfactual_fairness

    check_outputs([report], [data, graph])
    result = counterfactual_fairness(
        data,
        group=group,
        predictor=predictor,
        graph=read_graph(graph),
        threshold=threshold,
        tolerance=tolerance,
        draws=draws,
        min_group_size=min_group_size,
        categorical=names(categorical),
        counts=counts,
        weights=weights,
        cluster=cluster,
        level=level,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    emit(result, report, json)


@commands.command("predict")
def predict(
    data: o.Data,
    group: f.Group,
    outcome: Annotated[str, option("What to predict.")],
    graph: f.Graph,
    baseline: Annotated[str | None, option("Everyone is treated as this group.", "LABEL")] = None,
    positive: o.Positive = None,
    apply: f.Apply = None,
    output: f.Output = None,
    categorical: o.Categorical = None,
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Predict the outcome along fair paths only."""
    from paribus.fairness import PathFairPredictor

    f.require_output(output, apply=apply)
    check_outputs([report, output], [data, graph, apply])
    predictor = PathFairPredictor(
        read_graph(graph) or graph,
        group=group,
        outcome=outcome,
        baseline=baseline,
        positive=positive,
        random_state=random_state,
        n_jobs=n_jobs,
    ).fit(data, categorical=names(categorical), counts=counts, weights=weights, cluster=cluster)
    if output is not None:
        f.write_rows(output, {"prediction": predictor.predict(apply or data).tolist()})
    emit(predictor, report, json)


@commands.command("feedback")
def feedback(
    rates: Annotated[
        str, option("True incidents a round, as 10,10 or north=10,south=10.", "AMOUNTS")
    ] = "10,10",
    records: Annotated[str | None, option("Incidents on file at the start.", "AMOUNTS")] = None,
    policy: Annotated[str, option("hotspot or proportional.", "NAME")] = "hotspot",
    reported: Annotated[float, option("The incidents that the public report.", "SHARE")] = 0.0,
    explore: Annotated[float, option("The patrols that are spread evenly.", "SHARE")] = 0.1,
    rounds: Annotated[int, option("The length of a run.", "N")] = 200,
    runs: Annotated[int, option("How many runs.", "N")] = 500,
    random_state: o.RandomState = 0,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Simulate decisions that feed back into their own data."""
    from paribus.fairness import simulate_feedback

    check_outputs([report], [])
    result = simulate_feedback(
        rates=f.amounts(rates, "--rates"),
        records=f.amounts(records, "--records"),
        policy=policy,
        reported=reported,
        explore=explore,
        rounds=rounds,
        runs=runs,
        random_state=random_state,
    )
    emit(result, report, json)
