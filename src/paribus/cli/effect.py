"""`paribus effect` and `paribus compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from paribus.cli import options as o
from paribus.cli.options import option

app = typer.Typer()

Target = Annotated[str, option("Whose effect: ate, att, atc or overlap.", "NAME")]
Scale = Annotated[str, option("difference, risk_ratio or odds_ratio.", "NAME")]
Covariates = Annotated[str | None, option("In an experiment, baseline columns.", "A,B,...")]
_LISTS = ("adjust", "covariates", "instrument", "differs", "benchmark", "categorical", "methods")


def _run(function: str, arguments: dict[str, Any]) -> None:
    import paribus

    report, as_json = arguments.pop("report"), arguments.pop("as_json")
    o.check_outputs([report], [arguments.get(name) for name in ("data", "graph", "population")])
    arguments["graph"] = o.read_graph(arguments["graph"])
    arguments |= {name: o.names(arguments[name]) for name in _LISTS if name in arguments}
    o.emit(getattr(paribus, function)(**arguments), report, as_json)


@app.command()
def effect(
    data: o.Data,
    treatment: o.Treatment,
    outcome: o.Outcome,
    graph: o.GraphFile = None,
    adjust: o.Adjust = None,
    covariates: Covariates = None,
    instrument: Annotated[str | None, option("Instruments for the treatment.", "A,B,...")] = None,
    treated: o.Treated = None,
    control: o.Control = None,
    positive: o.Positive = None,
    target: Target = "ate",
    scale: Scale = "difference",
    by: Annotated[str | None, option("Give the effect in each of its subgroups.")] = None,
    method: Annotated[
        str,
        option(
            "auto, aipw, dml, regression, ols, stratification, ipw, entropy, matching, wald, "
            "2sls, front_door or id.",
            "NAME",
        ),
    ] = "auto",
    distance: Annotated[
        str, option("For matching: propensity, mahalanobis or exact.", "NAME")
    ] = "propensity",
    caliper: Annotated[float | None, option("For matching: the greatest distance.", "SD")] = None,
    population: Annotated[Path | None, option("Reweight to this population.", "FILE")] = None,
    population_counts: Annotated[str | None, option("That population's counts.")] = None,
    population_weights: Annotated[str | None, option("That population's weights.")] = None,
    differs: Annotated[str | None, option("What differs in that population.", "A,B,...")] = None,
    benchmark: Annotated[
        str | None, option("Compare hidden confounding with these covariates.", "A,B,...")
    ] = None,
    negative_control: Annotated[str | None, option("An outcome that cannot be affected.")] = None,
    placebo: Annotated[bool, typer.Option("--placebo", help="Try shuffled treatments.")] = False,
    stability: Annotated[bool, typer.Option("--stability", help="Try subsamples.")] = False,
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
    """Estimate what happens if we act."""
    _run("estimate_effect", dict(locals()))


@app.command()
def compare(
    data: o.Data,
    treatment: o.Treatment,
    outcome: o.Outcome,
    graph: o.GraphFile = None,
    adjust: o.Adjust = None,
    covariates: Covariates = None,
    methods: Annotated[str | None, option("The methods; by default all.", "A,B,...")] = None,
    experiment: Annotated[
        str | None,
        option("A benchmark: an experiment's data, or its ESTIMATE[,STD_ERROR].", "FILE"),
    ] = None,
    treated: o.Treated = None,
    control: o.Control = None,
    positive: o.Positive = None,
    target: Target = "ate",
    scale: Scale = "difference",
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
    """Estimate one effect by every method, side by side."""
    arguments = dict(locals())
    try:
        arguments["experiment"] = experiment and tuple(map(float, experiment.split(",")))
    except ValueError:
        o.check_outputs([report], [experiment])
    _run("compare_methods", arguments)
