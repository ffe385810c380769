"""`paribus simulate`: samples, interventions and counterfactuals from a structural model."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from paribus.cli import options
from paribus.cli.options import names, option
from paribus.errors import DataError

app = typer.Typer()
Settings = "A=1,..."


def _settings(text: str | None, argument: str) -> dict[str, Any] | None:
    if text is None:
        return None
    pairs = [part.partition("=") for part in names(text) or [""]]
    found = {name.strip(): value.strip() for name, _, value in pairs}
    if len(found) < len(pairs) or not all(found) or not all(found.values()):
        raise DataError(f"{argument} gives each node one value, as in {argument} smoker=no,dose=2.")
    return found


def _edges(text: str | None) -> list[tuple[str, str]] | None:
    if text is None:
        return None
    pairs = [part.partition("->") for part in names(text) or [""]]
    if not all(arrow for _, arrow, _ in pairs):
        raise DataError("--along lists edges, as in --along 'sex->job,job->pay'.")
    return [(cause.strip(), effect.strip()) for cause, _, effect in pairs]


@app.command("simulate")
def simulate(
    graph: Annotated[str, option("The causal graph: a file, or DAGitty text.", "FILE")],
    data: Annotated[
        Path | None, typer.Argument(help="A table to fit the model to.", metavar="[DATA]")
    ] = None,
    do: Annotated[str | None, option("The intervention.", Settings)] = None,
    versus: Annotated[
        str | None, option("What it is compared with; by default, no action.", Settings)
    ] = None,
    given: Annotated[
        str | None, option("Keep only simulated units with these values.", Settings)
    ] = None,
    counterfactual: Annotated[
        bool, typer.Option("--counterfactual", help="Ask about the rows of DATA, not new units.")
    ] = False,
    along: Annotated[
        str | None, option("The only edges that pass a counterfactual on.", "A->B,...")
    ] = None,
    mechanisms: Annotated[
        str | None, option("To fit: auto, linear, boosted or discrete.", "KIND")
    ] = None,
    random: Annotated[
        str | None, option("Without data: a random linear, nonlinear or discrete model.", "KIND")
    ] = None,
    rows: Annotated[
        int | None, option("How many units to simulate; by default 10,000.", "N")
    ] = None,
    output: Annotated[Path | None, option("Write the units, under --do, as CSV.", "FILE")] = None,
    categorical: options.Categorical = None,
    counts: options.Counts = None,
    weights: options.Weights = None,
    cluster: options.Cluster = None,
    random_state: options.RandomState = 0,
    n_jobs: options.Jobs = None,
    report: options.Report = None,
    json: options.Json = False,
) -> None:
    """Simulate interventions and counterfactuals from a structural model.

    The model is fitted to DATA, drawn at random, or read from [beta=...] on the graph's edges.
    """
    from paribus import structural
    from paribus.data import open_table
    from paribus.runtime.output import csv_text, write_text

    options.check_outputs([output, report], [data, graph])
    drawn = options.read_graph(graph)
    assert drawn is not None
    action, other = _settings(do, "--do"), _settings(versus, "--versus")
    kept, edges = _settings(given, "--given") or {}, _edges(along)
    design = {"counts": counts, "weights": weights, "cluster": cluster}
    if data is None and (counterfactual or any([mechanisms, categorical, *design.values()])):
        raise DataError(
            "These options describe a table. Name one: paribus simulate DATA --graph ..."
        )
    if data is not None and random is not None:
        raise DataError("A model is fitted to DATA or drawn with --random, not both.")
    if counterfactual and (action is None or kept or rows is not None):
        raise DataError("--counterfactual needs --do, and takes neither --given nor --rows.")
    if edges is not None and not counterfactual:
        raise DataError("--along is for counterfactuals. Add --counterfactual.")

    if data is not None:
        table = open_table(data)
        model = structural.StructuralModel.fit(
            table,
            graph=drawn,
            mechanisms=mechanisms or "auto",
            categorical=names(categorical),
            random_state=random_state,
            n_jobs=n_jobs,
            **design,
        )
    elif random is not None:
        model = structural.random_model(drawn, random, random_state=random_state)
    else:
        model = structural.linear_model(drawn)

    result: structural.Counterfactuals | structural.Simulation
    if counterfactual and action:
        result = model.counterfactual(
            table,
            action,
            along=edges,
            baseline=other,
            counts=counts,
            weights=weights,
            random_state=random_state,
        )
        units = result.table()
    else:
        kept = dict.fromkeys(sorted(drawn.selected), 1) | kept
        n = 10_000 if rows is None else rows
        result = model.simulate(n, do=action, versus=other, given=kept, random_state=random_state)
        units = dict(result.sample)
    if output is not None:
        write_text(output, csv_text({name: values.tolist() for name, values in units.items()}))
    options.emit(result, report, json)
