"""The forest and the blend against grf, on data with known effects.

python -m benchmarks.forest_accuracy [folder in which grf's predictions are kept]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import paribus as pb
from benchmarks.forest_designs import DESIGNS, draw
from benchmarks.forest_grf import run_grf
from benchmarks.harness import header, row, target

# The design, its rows and its replications.
CASES = [*((d, 2000, 5) for d in DESIGNS), ("W", 5000, 4), ("N", 5000, 6), ("IHDP", 747, 10)]


def interval_score(low, high, truth):
    """Width plus 40 times any miss (Gneiting and Raftery 2007), so width alone cannot win."""
    return np.mean(high - low + 40 * (np.maximum(low - truth, 0) + np.maximum(truth - high, 0)))


def measure(design, rows, replication, cache):
    sample, path = draw(design, rows, replication), cache / f"{design}-{rows}-{replication}.npy"
    if not path.exists():
        np.save(path, run_grf(sample, threads=1)[:2])
    theirs, errors = np.load(path)
    data, truth = (sample.features, sample.outcome, sample.treatment), sample.truth
    low, high = pb.CausalForest(n_jobs=1).fit(*data).predict_interval(sample.new_features)
    blend = pb.MetaLearner(n_jobs=1).fit(*data).predict(sample.new_features)
    intervals = (theirs - 1.96 * errors, theirs + 1.96 * errors), (low, high)
    return [
        *(np.sqrt(np.mean((found - truth) ** 2)) for found in (theirs, (low + high) / 2, blend)),
        *(np.mean((low <= truth) & (truth <= high)) for low, high in intervals),
        *(np.mean(high - low) for low, high in intervals),
        *(interval_score(low, high, truth) for low, high in intervals),
    ]


def main(cache):
    columns = ["grf RMSE", "Forest / grf", "Blend / grf", "grf covers", "Forest covers"]
    header("Design", "Rows", "Runs", *columns, "Width / grf", "Interval score / grf")
    every = []
    for design, rows, runs in CASES:
        means = np.mean([measure(design, rows, r, cache) for r in range(runs)], axis=0)
        every.append([*means[1:3] / means[0], *means[3:5], *means[6::2] / means[5::2]])
        row(design, f"{rows:,}", runs, f"{means[0]:.3f}", *(f"{x:.2f}" for x in every[-1]))
    row("Mean", "", "", "", *(f"{x:.2f}" for x in np.mean(every, axis=0)))
    forest, blend, theirs, covered = np.array(every).T[:4]
    worst, mean, gain = forest.max(), forest.mean(), (covered - theirs).min()
    target("Forest's RMSE over grf's, worst design", f"{worst:.2f}", "at most 1.05", worst <= 1.05)
    target("Forest's RMSE over grf's, mean", f"{mean:.2f}", "under 1", mean < 1)
    target("Forest's coverage less grf's, worst design", f"{gain:+.2f}", "at least 0", gain >= 0)
    target("Blend's RMSE over grf's", f"{blend.mean():.2f}", "at most 0.8", blend.mean() <= 0.8)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
