"""Data with known effects, on which the forest and the meta-learners are judged.

W follows Wager and Athey (2018) and N follows set-up A of Nie and Wager (2021). In each simulated
design X is uniform and Y = b + (T − ½)τ + N(0, 1).
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

IHDP = Path(__file__).parents[2] / "shared" / "data" / "ihdp"


@dataclass(frozen=True)
class Sample:
    """Training rows, and the true effects at `new_features` (out of bag where that is None)."""

    features: np.ndarray
    outcome: np.ndarray
    treatment: np.ndarray
    new_features: np.ndarray | None
    truth: np.ndarray


def _w(x):
    effect = (1 + expit(20 * (x[0] - 1 / 3))) * (1 + expit(20 * (x[1] - 1 / 3)))
    return effect, (1 + 20 * x[2] * (1 - x[2]) ** 3) / 4, 2 * x[2] - 1


def _n(x):
    wave = np.sin(np.pi * x[0] * x[1])
    return (x[0] + x[1]) / 2, wave.clip(0.1, 0.9), wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2


def _discontinuous(x):
    effect = 1.5 * (x[0] > 0.6) - 1.0 * ((x[1] > 0.3) & (x[2] > 0.5))
    return effect, 0.3 + 0.4 * (x[3] > 0.5), 2.0 * (x[3] > 0.5) + x[0]


def _smooth(x):
    effect = np.sin(2 * np.pi * x[0]) * x[1] + x[2] ** 2
    return effect, expit(2 * (x[1] + x[3] - 1)), np.exp(x[1]) + 2 * x[3] * x[4]


def _no_effect(x):
    return 0 * x[0], expit(3 * (x[0] - 0.5)), 3 * x[0] + np.cos(np.pi * x[1])


def _noise_features(x):
    return 2 * np.maximum(x[0] + x[1] - 1, 0), 0.5 + 0 * x[0], x[2] + x[3]


# Each design gives the effect, the propensity and the baseline, and has a number of features.
DESIGNS: dict[str, tuple[Callable, int]] = {
    "W": (_w, 20),
    "N": (_n, 20),
    "discontinuous": (_discontinuous, 10),
    "smooth": (_smooth, 10),
    "no effect": (_no_effect, 10),
    "noise features": (_noise_features, 100),
}


def draw(design: str, rows: int, replication: int, new_rows: int = 1000) -> Sample:
    """One replication of a design. IHDP has 747 rows whatever is asked for."""
    if design == "IHDP":
        covariates = np.loadtxt(IHDP / "covariates.csv", delimiter=",", skiprows=1)[:, 1:]
        table = np.genfromtxt(IHDP / "outcomes.csv.gz", delimiter=",", names=True)
        table = table[table["replication"] == replication + 1]
        truth = table["mu1"] - table["mu0"]
        return Sample(covariates, table["y_factual"], table["treatment"], None, truth)
    functions, width = DESIGNS[design]
    rng = np.random.default_rng([list(DESIGNS).index(design), rows, replication])
    features = rng.random((rows, width))
    effect, propensity, baseline = functions(features.T)
    treatment = (rng.random(rows) < propensity).astype(float)
    outcome = baseline + (treatment - 0.5) * effect + rng.standard_normal(rows)
    new_features = rng.random((new_rows, width))
    return Sample(features, outcome, treatment, new_features, functions(new_features.T)[0])
