"""Run every benchmark, and end with how many targets hold.

    python -m benchmarks [WORD ...]

With PARIBUS_QUICK=1 the sizes are reduced and the longest scripts left out. Timed scripts run one
at a time, and simulations one to a core. Each script's output is kept in build/benchmarks.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import QUICK, header, row, size

TIMED = ["effects_speed", "fairness_speed", "forest_speed", "graph_speed", "invariance_speed"]
TIMED += ["discovery_speed", "audit_speed", "remedies_speed", "scale_commands", "features"]
TIMED += ["interrupts"]
SIMULATED = [
    "effects_coverage",
    "intervals",
    "routes_coverage",
    "effects_accuracy",
    "fairness_honesty",
    "uplift_validity",
    "effects_real",
    "graph_checks",
    "invariance_errors",
    "graph_identification",
    "audit_alarms",
    "audit_real",
    "audit_pathways",
    "remedies_table",
    "discovery_accuracy",
    "discovery_oracle",
    "scale_agreement",
]
LONG = ["colored_mnist", "forest_accuracy", "fairness_census"]
LONG += ["invariance_prediction", "invariance_real", "scale_bias"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
FOLDER = Path("build/benchmarks")


def run(name, environment):
    """The script's targets, or None if it failed."""
    log, targets = FOLDER / f"{name}.md", FOLDER / f"{name}.jsonl"
    targets.write_text("")
    started = time.perf_counter()
    with log.open("w") as file:
        status = subprocess.call(
            [sys.executable, "-m", f"benchmarks.{name}"],
            stdout=file,
            stderr=file,
            env=os.environ | environment | {"PARIBUS_TARGETS": str(targets.resolve())},
        )
    print(f"{name}: {time.perf_counter() - started:.0f} s", f"FAILED: see {log}" * bool(status))
    return None if status else [json.loads(line) for line in targets.read_text().splitlines()]


def main(words):
    def chosen(names):
        return [name for name in names if not words or any(word in name for word in words)]

    FOLDER.mkdir(parents=True, exist_ok=True)
    results = [run(name, {}) for name in chosen(TIMED)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results += pool.map(lambda name: run(name, ONE_THREAD), chosen(size(LONG, []) + SIMULATED))
    targets = [each for result in results for each in result or []]
    missed, failed = [each[:3] for each in targets if not each[3]], results.count(None)
    if missed:
        header("Missed", "Measured", "Target")
        for each in missed:
            row(*each)
    line = f"{len(targets) - len(missed)} of {len(targets)} targets hold"
    print(f"\n{line}{' at the reduced size' * QUICK}{f'; {failed} scripts failed' * bool(failed)}.")
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
