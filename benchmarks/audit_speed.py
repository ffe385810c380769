"""Time and peak memory of the whole command on 100,000 embeddings of 384 features."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.audit_designs import UNBIASED, study
from benchmarks.harness import header, python, row, size, target
from paribus.runtime.output import csv_text

ROWS = size(100_000, 10_000)


def write(folder):
    table, features = study(0, round(0.52 * ROWS), sites=(4, 3, 2, 1), width=384, more_common=0.2)
    rng = np.random.default_rng(0)
    table["age"] = rng.integers(18, 90, len(features))
    table["split"] = np.where(rng.random(len(features)) < 0.8, "train", "test")
    (folder / "table.csv").write_text(csv_text({k: v[:ROWS].tolist() for k, v in table.items()}))
    (folder / "graph.dag").write_text(UNBIASED)
    np.save(folder / "embeddings.npy", features[:ROWS])


def main():
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        command = "audit table.csv --graph graph.dag --groups age --embeddings embeddings.npy "
        command += (
            "--reference reference --score score --threshold 0.3 --split split --report a.html"
        )
        seconds, processor, peak, _ = python("-m", "paribus", *command.split(), folder=folder)
    gigabytes = peak / 1e9
    header("Rows", "Seconds", "CPU seconds", "Peak GB")
    row(f"{ROWS:,}", f"{seconds:.1f}", f"{processor:.1f}", f"{gigabytes:.2f}")
    name = f"audit: {ROWS:,} x 384 embeddings"
    target(f"{name}, time", f"{seconds:.1f} s", "under 60 s", seconds < 60)
    target(f"{name}, memory", f"{gigabytes:.2f} GB", "under 2 GB", gigabytes < 2)


if __name__ == "__main__":
    main()
