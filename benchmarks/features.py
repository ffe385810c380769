"""Every public feature, through Python and the command, on a small and a large table.

    python -m benchmarks.features [WORD ...]

Each measurement has a process of its own. "First" is the first call in a process, with the imports
that it causes, and "again" the best of the next few. The command reads a Parquet file and prints
its result, and "cold" is its first run after installation, with nothing compiled. A peer's time is
taken like "again", after a call on 500 rows, and it is stopped once it is far behind.
"""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.feature_cases import CASES, write_registry
from benchmarks.harness import QUICK, header, python, row, size, target, timed

# A peer is stopped after this many seconds, or after this many times ours if that is longer.
PATIENCE, BEHIND = 12, 2.2


class Overdue(BaseException):
    """Not an Exception, which a peer might catch."""


def _ring(*_):
    raise Overdue


def within(seconds, function):
    """The time of a call and its value, or Nones if it is stopped. Short calls are repeated."""
    signal.signal(signal.SIGALRM, _ring)
    with suppress(Overdue):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        taken, value = timed(function)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return min(taken, timed(function, 4)[0]) if taken < 0.5 else taken, value
    return None, None


def child(name, path, patience):
    """Print the times and the error, as JSON. With a patience, they are the peer's."""
    case, table = CASES[name], pd.read_parquet(path)
    with warnings.catch_warnings(action="ignore"):
        if patience:
            first, _ = within(PATIENCE, lambda: case.peer(table[:500]))
            again, found = within(patience, lambda: case.peer(table))
        else:
            first, found = timed(lambda: case.run(table, Path(path)))
            again = within(0, lambda: case.run(table, Path(path)))[0]
            found = case.estimate(found) if case.estimate else None
    error = "" if found is None else f"{np.sqrt(np.mean(np.square(found - case.truth))):.3f}"
    print(json.dumps([first, again, error]), flush=True)
    # A peer may have left workers or threads running.
    for worker in multiprocessing.active_children():
        worker.terminate()
    os._exit(0)


def in_python(name, path, patience=0):
    code = f"from benchmarks.features import child; child({name!r}, {str(path)!r}, {patience})"
    return json.loads(python("-c", code).printed.splitlines()[-1])


def by_command(case, path, cold):
    if case.command is None:
        return "", "", ""
    command = ["-m", "paribus", *case.arguments(path)]
    usage = python(*command)
    with tempfile.TemporaryDirectory() as empty:
        fresh = f"{python(*command, NUMBA_CACHE_DIR=empty).seconds:.1f}" if cold else ""
    return fresh, f"{usage.seconds:.2f}", f"{usage.peak_bytes / 1e6:.0f}"


def against_peer(name, path, rows, ours):
    peer = CASES[name].peer
    if peer is None or QUICK:
        return "", "", "", ""
    patience = max(PATIENCE, round(BEHIND * ours))
    _, theirs, error = in_python(name, path, patience)
    over, theirs = ("over ", patience) if theirs is None else ("", theirs)
    ratio = f"{over}{theirs / ours:.1f}x"
    target(f"{name}, {rows:,} rows, against {peer.__doc__}", ratio, "no slower", ours <= theirs)
    return peer.__doc__, f"{over}{theirs:.3g}", error, ratio


def measure(name, path, rows):
    case = CASES[name]
    if case.saved:
        python("-m", "paribus", *CASES[case.saved].arguments(path), "--save", case.model(path))
    first, again, error = in_python(name, path)
    command = by_command(case, path, cold=rows == 1_000 and not QUICK)
    peer = against_peer(name, path, rows, again)
    row(name, f"{first:.2f}", f"{again:.3g}", *command, error, *peer)


def main(words):
    chosen = [name for name in CASES if not words or any(word in name.lower() for word in words)]
    for rows in size([1_000, 100_000], [1_000]):
        ours = "First", "Again", "Command, cold", "Command", "MB", "Error"
        header(f"{rows:,} rows; seconds", *ours, "Peer", "Its time", "Its error", "Ratio")
        with tempfile.TemporaryDirectory() as folder:
            path = write_registry(rows, Path(folder))
            for name in chosen[:: size(1, 4)]:
                measure(name, path, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
