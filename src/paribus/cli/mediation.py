"""`paribus mediation`."""

from typing import Annotated

import typer

from paribus.cli import options as o
from paribus.cli.options import option

app = typer.Typer()


@app.command()
def mediation(
    data: o.Data,
    treatment: o.Treatment,
    outcome: o.Outcome,
    mediators: Annotated[
        str | None, option("What the effect may run through; by default the graph's.", "A,B,...")
    ] = None,
    graph: o.GraphFile = None,
    adjust: Annotated[
        str | None, option('In place of a graph, the confounders; "" for none.', "A,B,...")
    ] = None,
    held_at: Annotated[
        str | None,
        option("Add the controlled effect: a value, or for several mediators A=1,B=no.", "VALUE"),
    ] = None,
    treated: o.Treated = None,
    control: o.Control = None,
    positive: o.Positive = None,
    scale: Annotated[str, option("difference, risk_ratio or odds_ratio.", "NAME")] = "difference",
    method: Annotated[str, option("auto, aipw or dml.", "NAME")] = "auto",
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    categorical: o.Categorical = None,
    level: o.Level = 0.95,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Split an effect into its direct and indirect parts."""
    arguments = dict(locals())
    del arguments["report"], arguments["as_json"]
    import paribus

    o.check_outputs([report], [data, graph])
    arguments |= {name: o.names(arguments[name]) for name in ("mediators", "adjust", "categorical")}
    parts = [part.partition("=") for part in o.names(held_at) or ()]
    if parts and all(name and equals and name[-1] not in "<>" for name, equals, _ in parts):
        arguments["held_at"] = {name.strip(): value.strip() for name, _, value in parts}
    arguments["graph"] = o.read_graph(graph)
    o.emit(paribus.estimate_mediation(**arguments), report, as_json)
