"""What the benchmarks share."""

import atexit
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).parents[2] / "shared" / "data"
QUICK = bool(os.environ.get("PARIBUS_QUICK"))

# Printed last, so that the tables stay whole.
_verdicts = []
atexit.register(lambda: _verdicts and print("", *_verdicts, sep="\n"))


def size(full, quick):
    """The setting for a full run, or for the reduced one of `make benchmark-quick`."""
    return quick if QUICK else full


def target(name, measured, goal, holds):
    """Note whether a target holds, also in the file that the whole run is counted from."""
    _verdicts.append(f"{'holds ' if holds else 'MISSED'}  {name}: {measured} (target: {goal})")
    if path := os.environ.get("PARIBUS_TARGETS"):
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps([name, str(measured), goal, bool(holds)]), file=file)


def rate_target(name, share, runs, low=0.0, high=1.0):
    """A target for a coverage or a false-alarm rate.

    A reduced run is too short to show that a rate is in range, so it only asks whether a binomial
    test at 1% shows that it is not.
    """
    from scipy.special import bdtr, bdtrc

    ends = [f"at least {low:.0%}"] * (low > 0) + [f"at most {high:.0%}"] * (high < 1)
    goal, holds, count = " and ".join(ends), low <= share <= high, round(share * runs)
    if QUICK:
        goal += ", within chance"
        holds = min(bdtr(count, runs, low), bdtrc(count - 1, runs, high)) > 0.01
    target(name, f"{share:.1%} of {runs:,}", goal, holds)


def timed(function, repeats=1):
    """The shortest of several wall-clock times, and what the function returned."""
    best = float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        value = function()
        best = min(best, time.perf_counter() - started)
    return best, value


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_bytes: int
    printed: str


def python(*arguments, folder=None, **environment):
    """Run Python in a new process, and measure it."""
    command = [sys.executable, Path(__file__).with_name("measured.py"), sys.executable, *arguments]
    printed = subprocess.check_output(command, cwd=folder, env=os.environ | environment)
    return Usage(*json.loads(printed))


def row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))
