"""What the benchmarks share."""

import time
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared" / "data"


def timed(function, repeats=1):
    """The shortest of several wall-clock times, and what the function returned."""
    best = float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        value = function()
        best = min(best, time.perf_counter() - started)
    return best, value


def row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))
