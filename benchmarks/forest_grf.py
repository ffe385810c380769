"""Run grf's causal forest, at its defaults, through `Rscript`."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.forest_designs import Sample

SCRIPT = """
arguments <- commandArgs(TRUE)
setwd(arguments[1])
threads <- as.integer(arguments[2])
library(grf)
train <- as.matrix(read.csv("train.csv", header = FALSE))
new <- if (file.exists("new.csv")) as.matrix(read.csv("new.csv", header = FALSE))
seconds <- system.time({
  forest <- causal_forest(train[, -(1:2)], train[, 1], train[, 2], num.threads = threads, seed = 1)
  found <- predict(forest, new, estimate.variance = TRUE, num.threads = threads)
})[["elapsed"]]
write.csv(cbind(found$predictions, sqrt(found$variance.estimates)), "out.csv", row.names = FALSE)
cat(seconds)
"""


def run_grf(sample: Sample, threads: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Effects, their standard errors, and the seconds that the fit and the prediction took."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = np.column_stack([sample.outcome, sample.treatment, sample.features])
        np.savetxt(folder / "train.csv", train, delimiter=",")
        if sample.new_features is not None:
            np.savetxt(folder / "new.csv", sample.new_features, delimiter=",")
        (folder / "run.R").write_text(SCRIPT)
        command = ["Rscript", str(folder / "run.R"), name, str(threads)]
        seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        effects, errors = np.loadtxt(folder / "out.csv", delimiter=",", skiprows=1).T
    return effects, errors, seconds
