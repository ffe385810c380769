"""`paribus invariance`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from paribus.cli import options as o
from paribus.cli.options import option
from paribus.errors import DataError

app = typer.Typer()

# The options that each way of running takes, besides those about the data.
_TAKES = {
    "find_invariant_causes": {"alpha", "hidden", "test", "max_predictors", "exhaustive", "n_jobs"},
    "compare_predictors": {"alpha", "graph", "gamma", "max_predictors", "n_jobs"},
    "train_invariant": {"selection", "test_data", "steps", "checkpoints"},
}


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


@app.command()
def invariance(
    data: o.Data,
    outcome: Annotated[str, option("What is to be explained or predicted.")],
    environment: Annotated[str, option("The site, time or experiment of each row.")],
    predictors: Annotated[
        str | None, option("The candidates; by default all other columns.", "A,B,...")
    ] = None,
    alpha: Annotated[
        float | None, option("The chance of naming a non-cause; by default 0.05.", "SHARE")
    ] = None,
    test: Annotated[str | None, option("linear (the default) or nonlinear.", "NAME")] = None,
    hidden: Annotated[bool, _flag("--hidden", "Allow for hidden confounders.")] = False,
    max_predictors: Annotated[int | None, option("Screen down to this many.", "N")] = None,
    exhaustive: Annotated[
        bool, _flag("--exhaustive", "Also test the sets that cannot change the answer.")
    ] = False,
    compare: Annotated[
        bool, _flag("--compare", "Instead, compare predictors on each environment left out.")
    ] = False,
    graph: Annotated[
        str | None, option("With --compare: also predict from the parents in this graph.", "FILE")
    ] = None,
    gamma: Annotated[
        float | None, option("With --compare: anchor regression's; by default 4.", "NUMBER")
    ] = None,
    train: Annotated[
        bool, _flag("--train", "Instead, train a linear layer by ERM, IRM, V-REx and group DRO.")
    ] = False,
    selection: Annotated[
        str | None, option("With --train: invariant, worst, average or oracle.", "RULE")
    ] = None,
    test_data: Annotated[Path | None, option("With --train: rows to test on.", "FILE")] = None,
    steps: Annotated[int | None, option("With --train: by default 500.", "N")] = None,
    checkpoints: Annotated[
        Path | None, option("With --train: where to save runs, and resume them.", "FOLDER")
    ] = None,
    positive: o.Positive = None,
    categorical: o.Categorical = None,
    counts: o.Counts = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    random_state: o.RandomState = 0,
    n_jobs: o.Jobs = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Which predictors are causes, and what will still predict at another site?"""
    given = {k: v for k, v in locals().items() if v is not None and v is not False}
    import paribus

    if compare and train:
        raise DataError("--compare and --train are separate analyses. Ask for one at a time.")
    function = list(_TAKES)[compare + 2 * train]
    if stray := sorted(given.keys() & set.union(*_TAKES.values()) - _TAKES[function]):
        mode = "--compare" if compare else "--train" if train else "the search for causes"
        raise DataError(f"--{stray[0].replace('_', '-')} does not apply to {mode}. Leave it out.")
    if selection == "oracle" and test_data is None:
        raise DataError("--selection oracle selects on test data. Give them with --test-data.")
    o.check_outputs([report], [data, graph, test_data])
    for name in ("compare", "train", "report", "as_json", "test_data"):
        given.pop(name, None)
    read = {
        "predictors": o.names(predictors),
        "categorical": o.names(categorical),
        "graph": o.read_graph(graph),
        "test": test_data,
    }
    given |= {name: value for name, value in read.items() if value is not None}
    o.emit(getattr(paribus, function)(**given), report, as_json)
