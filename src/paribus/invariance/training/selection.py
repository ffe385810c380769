"""Judging a model on held-out rows, and the rules that choose among models."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from paribus.data import Sampling
from paribus.invariance.sandwich import scores
from paribus.invariance.training.examples import Examples
from paribus.invariance.training.loop import Record
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import joint_p_value

ALPHA = 0.05


def performance(outputs: Tensor, examples: Examples) -> Record:
    """Each environment's loss and, where there are labels, its accuracy."""
    record = {"losses": examples.means(examples.losses(outputs)).tolist()}
    if examples.task != "regression":
        guesses = outputs.argmax(dim=1) if examples.task == "classes" else outputs.reshape(-1) > 0
        record["accuracies"] = examples.means(guesses == examples.labels).tolist()
    return record


def validate(outputs: Tensor, examples: Examples, sampling: Sampling) -> Record:
    """Performance, whether it beats a constant, and the p-value of `calibration_test`."""
    record = performance(outputs, examples)
    useful = float(np.mean(record["losses"])) < constant_loss(examples)
    return record | {"useful": useful, "p_value": calibration_test(outputs, examples, sampling)}


def constant_loss(examples: Examples) -> float:
    """The mean of the environments' losses under the best prediction that ignores the inputs."""
    labels = examples.labels
    if examples.task == "regression":
        return float(examples.means((labels - examples.means(labels).mean()) ** 2).mean())
    shares = torch.stack([examples.means(labels == label).mean() for label in labels.unique()])
    return float(-(shares * shares.log()).sum())


def calibration_test(outputs: Tensor, examples: Examples, sampling: Sampling) -> float:
    """The p-value that the outcome's line on the prediction is the same in every environment.

    It is for a predictor from causes, even where the environments' losses differ (Wald, Feder,
    Greenfeld and Shalit 2021). With several classes, the line is that of being right on confidence.
    """
    outputs, target = outputs.double(), examples.labels.double()
    if examples.task == "classes":
        prediction, guesses = outputs.softmax(dim=1).max(dim=1)
        target = (guesses == target).double()
    else:
        prediction = (outputs.sigmoid() if examples.task == "binary" else outputs).reshape(-1)
    spread = prediction.numpy() - sampling.mean(prediction.numpy())
    matrix = np.column_stack([np.ones(len(spread)), spread / (spread.std() or 1.0)])
    inside = examples.environment.numpy()[:, None] == np.arange(len(examples.members))
    columns = (inside[:, :, None] * matrix[:, None]).reshape(len(matrix), -1)
    with serial_blas():
        root = np.sqrt(sampling.mass)
        line = np.linalg.lstsq(matrix * root[:, None], target.numpy() * root)[0]
        residuals = target.numpy() - matrix @ line
        if np.abs(residuals).max() < 1e-9 * (1 + float(target.abs().max())):
            return 1.0
        differences = scores(columns, matrix, residuals, sampling.mass, sampling)
        return joint_p_value(differences) if differences else 1.0


def is_invariant(record: Record) -> bool:
    """A constant means the same everywhere too, so the model must also be of some use."""
    return bool(record["useful"] and record["p_value"] > ALPHA)


def _mean(losses: list[float]) -> float:
    return sum(losses) / len(losses)


# Each rule ranks a record, the lowest first, and completes "Selected by ...".
RULES: dict[str, tuple[Callable[[Record], tuple[float, ...]], str]] = {
    "invariant": (
        lambda r: (0, _mean(r["losses"])) if is_invariant(r) else (1, max(r["losses"])),
        "the lowest held-out loss among models whose predictions mean the same in every training "
        "environment or, failing any, by the worst environment's loss",
    ),
    "worst": (lambda r: (max(r["losses"]),), "the worst training environment's held-out loss"),
    "average": (lambda r: (_mean(r["losses"]),), "the training environments' mean held-out loss"),
    "oracle": (
        lambda r: (r["test"]["losses"][0],),
        "the loss on the test data, so the test figures overstate how well it will do",
    ),
}
