"""`paribus uplift` and `paribus risk`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from paribus.cli import options as o
from paribus.cli.options import option
from paribus.errors import DataError

app = typer.Typer()

Features = Annotated[
    str | None,
    option("Baseline columns to predict from; by default those adjusted for.", "A,B,..."),
]


def _costs(text: str) -> float | dict[str, float]:
    """One number, or `arm=number` for each arm."""
    try:
        if "=" not in text:
            return float(text)
        pairs = (item.rpartition("=") for item in o.names(text) or ())
        return {arm.strip(): float(value) for arm, _, value in pairs}
    except ValueError:
        raise DataError(
            f"--cost is {text!r}. Give a number, or one for each arm, as in email=0.1,call=2."
        ) from None


def _run(function: str, arguments: dict[str, Any]) -> None:
    import paribus

    output, report, as_json = (arguments.pop(name) for name in ("output", "report", "as_json"))
    o.check_outputs([output, report], [arguments["data"], arguments["graph"]])
    arguments["graph"] = o.read_graph(arguments["graph"])
    arguments |= {name: o.names(arguments[name]) for name in ("features", "adjust", "categorical")}
    result = getattr(paribus, function)(**arguments)
    if output is not None:
        result.write(output)
    o.emit(result, report, as_json)


@app.command()
def uplift(
    data: o.Data,
    treatment: o.Treatment,
    outcome: o.Outcome,
    features: Features = None,
    graph: o.GraphFile = None,
    adjust: o.Adjust = None,
    treated: o.Treated = None,
    control: o.Control = None,
    positive: o.Positive = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="The outcome is to be avoided.")
    ] = False,
    cost: Annotated[
        str, option("Of treating one unit, in the outcome's units; or arm=cost,...", "NUMBER")
    ] = "0",
    budget: Annotated[float | None, option("The largest share to treat.", "SHARE")] = None,
    depth: Annotated[int, option("The levels of the policy tree.", "N")] = 2,
    method: Annotated[str, option("blend, best, forest, s, t, x, r or dr.", "NAME")] = "blend",
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    categorical: o.Categorical = None,
    level: o.Level = 0.95,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    output: Annotated[
        Path | None, option("Write each row's effect and recommended arm as CSV.", "FILE")
    ] = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """For whom does the treatment work, and whom should we treat?"""
    _run("estimate_uplift", locals() | {"cost": _costs(cost)})


@app.command()
def risk(
    data: o.Data,
    treatment: o.Treatment,
    outcome: o.Outcome,
    under: Annotated[str | None, option("The treatment; by default, none.", "LABEL")] = None,
    features: Features = None,
    graph: o.GraphFile = None,
    adjust: o.Adjust = None,
    positive: o.Positive = None,
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    categorical: o.Categorical = None,
    level: o.Level = 0.95,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    output: Annotated[Path | None, option("Write each row's two risks as CSV.", "FILE")] = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """What is each unit's risk under a chosen treatment, and what does prediction get wrong?"""
    _run("risk_under_treatment", dict(locals()))
