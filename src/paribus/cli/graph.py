"""`paribus graph`: what a graph implies, and whether it can answer a question."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paribus.cli import options
from paribus.cli.options import names, option
from paribus.errors import DataError, NotIdentifiable, check_choice

if TYPE_CHECKING:
    from paribus.results import Result

app = typer.Typer()
Nodes = "A,B,..."


@app.command("graph")
def graph(
    source: Annotated[
        str, typer.Argument(help="A graph: a file, or DAGitty text.", metavar="GRAPH")
    ],
    treatment: Annotated[
        str | None, option("By default the nodes marked [exposure].", Nodes)
    ] = None,
    outcome: Annotated[str | None, option("By default the nodes marked [outcome].", Nodes)] = None,
    adjust: Annotated[str | None, option("Judge this adjustment set.", Nodes)] = None,
    between: Annotated[str | None, option("Explain the paths between two nodes.", "A,B")] = None,
    given: Annotated[
        str | None, option("What the paths, or else the effect, are given.", Nodes)
    ] = None,
    population: Annotated[str, option("Under selection: whole or selected.", "NAME")] = "whole",
    differs: Annotated[
        str | None, option("Nodes that work otherwise in the target population.", Nodes)
    ] = None,
    external: Annotated[
        str | None, option("Nodes whose distribution there is known.", Nodes)
    ] = None,
    experiment: Annotated[
        bool, typer.Option("--experiment", help="The treatment was randomised.")
    ] = False,
    data: Annotated[Path | None, option("Test the graph against this table.", "FILE")] = None,
    alpha: Annotated[float, option("The chance of rejecting a right graph.", "SHARE")] = 0.05,
    categorical: options.Categorical = None,
    counts: options.Counts = None,
    weights: options.Weights = None,
    cluster: options.Cluster = None,
    random_state: options.RandomState = 0,
    n_jobs: options.Jobs = None,
    export: Annotated[
        str | None, option("Only print the graph, as dagitty or dot.", "FORMAT")
    ] = None,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Show what a graph implies, and whether it can answer a question.

    The exit status is 3 if the effect asked about is not identified.
    """
    from paribus import identification
    from paribus.graphs.overview import Overview
    from paribus.report.terminal import harmless

    options.check_outputs([report], [source, data])
    drawn = options.read_graph(source)
    assert drawn is not None
    if export is not None:
        check_choice("format", export, ("dagitty", "dot"))
        if any([treatment, outcome, adjust, between, given, data, report, json]):
            raise DataError("--export only converts the graph. Ask other questions without it.")
        print(harmless(drawn.to_dot() if export == "dot" else drawn.to_dagitty()))
        return
    if data is None and any([categorical, counts, weights, cluster]):
        raise DataError(
            "--categorical, --counts, --weights and --cluster describe --data. Give it."
        )
    pair = names(between) or []
    if between is not None and len(pair) != 2:
        raise DataError("--between takes two nodes, as in --between age,income.")

    marked = bool(drawn.nodes_with("exposure") and drawn.nodes_with("outcome")) and not pair
    asked = marked or experiment or population != "whole" or bool(given and not pair)
    asked |= any(value is not None for value in (treatment, outcome, adjust, differs, external))
    treatments, outcomes = drawn.roles(names(treatment), names(outcome)) if asked else ((), ())
    parts: dict[str, Result] = {}
    refused = None
    if asked:
        try:
            parts["identification"] = identification.identify(
                drawn,
                treatments,
                outcomes,
                given=() if pair else names(given) or (),
                population=population,
                external=names(external) or (),
                differs=names(differs),
                experiment=experiment,
            )
        except identification.Obstructed as error:
            parts["identification"], refused = error.refusal, error.refusal.headline
    if data is not None:
        parts["check"] = identification.check_graph(
            data,
            graph=drawn,
            alpha=alpha,
            categorical=names(categorical),
            counts=counts,
            weights=weights,
            cluster=cluster,
            random_state=random_state,
            n_jobs=n_jobs,
        )
    result = Overview(
        drawn.without_arrows(into=treatments) if experiment else drawn,
        treatments,
        outcomes,
        None if adjust is None else tuple(names(adjust) or ()),
        tuple(pair),
        tuple(names(given) or ()),
        population,
        parts,
    )
    options.emit(result, report, json)
    if refused:
        raise NotIdentifiable(refused)
