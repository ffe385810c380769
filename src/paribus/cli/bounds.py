"""`paribus bounds`."""

from typing import Annotated

import typer

from paribus.cli import options as o
from paribus.cli.options import option

app = typer.Typer()


@app.command()
def bounds(
    data: o.Data,
    treatment: o.Treatment,
    outcome: o.Outcome,
    graph: o.GraphFile = None,
    instrument: Annotated[str | None, option("An instrument, which narrows the bounds.")] = None,
    outcome_range: Annotated[
        str | None, option("The outcomes possible; by default those seen.", "LOW,HIGH")
    ] = None,
    monotone: Annotated[
        str | None, option("increasing or decreasing, if the effect is so for everyone.", "WAY")
    ] = None,
    treated: o.Treated = None,
    control: o.Control = None,
    positive: o.Positive = None,
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    categorical: o.Categorical = None,
    level: o.Level = 0.95,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Bound an effect that nothing identifies."""
    arguments = dict(locals())
    del arguments["report"], arguments["as_json"]
    import paribus

    o.check_outputs([report], [data, graph])
    arguments |= {name: o.names(arguments[name]) for name in ("outcome_range", "categorical")}
    arguments["graph"] = o.read_graph(graph)
    o.emit(paribus.effect_bounds(**arguments), report, as_json)
