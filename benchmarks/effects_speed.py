"""Time and peak memory of estimating an effect, beside DoubleML, DoWhy and MatchIt.

Needs the `peers` group, and `Rscript` with MatchIt. Name parts to run only those.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import paribus as pb
from benchmarks import designs
from benchmarks.effects_accuracy import double_ml
from benchmarks.harness import QUICK, header, python, row, size, target, timed

MATCHIT = """
library(MatchIt)
d <- read.csv(commandArgs(TRUE)[1])
cat(system.time(matchit(reformulate(names(d)[-(1:2)], "t"), d, replace = TRUE))[["elapsed"]])
"""


def table_of(design, n, p, seed=0):
    data, options, _ = design(np.random.default_rng([3, seed]), n, p)
    return pd.DataFrame(data)[["t", "y", *options["adjust"]]], data["effect"].mean()


def ours(table, **options):
    adjust = list(table.columns[2:])
    return pb.estimate_effect(table, treatment="t", outcome="y", adjust=adjust, **options).estimate


def child(tool, n, seeds):
    """In a process of its own, so that peak memory is this tool's."""
    run = ours if tool == "paribus" else lambda table: double_ml(table, "ATE", n_jobs=None)
    run(table_of(designs.linear, 500, 5)[0])
    seconds, errors = [], []
    for seed in range(seeds):
        table, truth = table_of(designs.nonlinear, n, 20, seed)
        elapsed, estimate = timed(lambda table=table: run(table))
        seconds.append(elapsed)
        errors.append(abs(estimate - truth))
    print(json.dumps([np.median(seconds), np.mean(errors)]))


def aipw():
    header("Rows × 20", "Tool", "Seconds", "Mean absolute error", "Peak MB")
    for n, seeds in size([(10_000, 5), (200_000, 5)], [(200_000, 1)]):
        found = []
        for tool in ("paribus", "DoubleML"):
            code = f"from benchmarks.effects_speed import child; child({tool!r}, {n}, {seeds})"
            usage = python("-c", code)
            (seconds, error), peak = json.loads(usage.printed), usage.peak_bytes / 2**20
            row(f"{n:,}", tool, f"{seconds:.2f}", f"{error:.4f}", f"{peak:.0f}")
            found.append((seconds, error, peak))
    time, error, memory = np.divide(*found)
    target("Effect, 200,000 × 20, against DoubleML", f"{1 / time:.1f}x", "2x", time <= 0.5)
    target("Its memory over DoubleML's", f"{memory:.2f}", "at most 1", memory <= 1)
    if not QUICK:  # one dataset says nothing of error
        target("Its error over DoubleML's", f"{error:.2f}", "at most 1", error <= 1)


def do_why(table):
    from dowhy import CausalModel

    table = table.astype({"t": bool})
    model = CausalModel(table, "t", "y", common_causes=list(table.columns[2:]))
    estimand = model.identify_effect(proceed_when_unidentifiable=True)
    method = "backdoor.propensity_score_matching"
    return timed(lambda: model.estimate_effect(estimand, method, target_units="att").value)


def matching():
    table, _ = table_of(designs.linear, 200_000, 10)
    header("Propensity matching, 200,000 × 10", "Seconds", "Estimate (truth 1)")
    own, estimate = timed(lambda: ours(table, method="matching", target="att"), 3)
    row("paribus", f"{own:.3f}", f"{estimate:.3f}")
    peer, estimate = min(do_why(table) for _ in range(size(3, 2)))
    row("DoWhy", f"{peer:.3f}", f"{estimate:.3f}")
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "d.csv"), index=False)
        Path(folder, "m.R").write_text(MATCHIT)
        seconds = float(subprocess.check_output(["Rscript", "m.R", "d.csv"], cwd=folder))
    row("MatchIt (matching only)", f"{seconds:.3f}", "")
    ratio = min(peer, seconds) / own
    seconds, estimate = timed(
        lambda: ours(table[:20_000], method="matching", distance="mahalanobis", target="att"), 3
    )
    row("paribus, Mahalanobis on 20,000", f"{seconds:.3f}", f"{estimate:.3f}")
    target("Matching against the faster of DoWhy and MatchIt", f"{ratio:.1f}x", "3x", ratio >= 3)


def command():
    stones = "effect stones.csv --graph stones.dag --treatment treatment --treated open"
    stones += " --outcome success --counts patients"
    clinic = "effect clinic.csv --graph clinic.dag --treatment drug --outcome pressure"
    program, examples = (
        Path(sys.executable).with_name("paribus"),
        Path(__file__).parents[1] / "examples",
    )
    header("Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "--help": "--help",
            "kidney stones": stones,
            "kidney stones with a report": f"{stones} --report {folder}/r.html",
            "1,200 patients, learned models": clinic,
        }
        taken = {}
        for name, arguments in cases.items():
            call = [program, *arguments.split()]
            seconds, _ = timed(
                lambda call=call: subprocess.run(
                    call, cwd=examples, capture_output=True, check=True
                ),
                size(4, 2),
            )
            row(name, f"{seconds:.2f}")
            taken[name] = seconds
    for name, limit in (("--help", 0.3), ("kidney stones with a report", 1.5)):
        target(f"Command: {name}", f"{taken[name]:.2f} s", f"under {limit} s", taken[name] < limit)


if __name__ == "__main__":
    for part in (command, matching, aipw):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
