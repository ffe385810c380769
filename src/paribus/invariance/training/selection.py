"""Judging a model on held-out rows, and the rules that choose among models."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from paribus.data import Floats, Sampling
from paribus.invariance.sandwich import left_out, scores
from paribus.invariance.training.examples import Examples
from paribus.invariance.training.loop import Record
from paribus.runtime.threads import serial_blas
from paribus.stats.estimate import Estimate, joint_p_value


def performance(outputs: Tensor, examples: Examples) -> Record:
    """Each environment's loss and, where there are labels, its accuracy."""
    record = {"losses": examples.means(examples.losses(outputs)).tolist()}
    if examples.task != "regression":
        guesses = outputs.argmax(dim=1) if examples.task == "classes" else outputs.reshape(-1) > 0
        record["accuracies"] = examples.means(guesses == examples.labels).tolist()
    return record


def validate(outputs: Tensor, examples: Examples, sampling: Sampling) -> Record:
    """Performance, whether it beats a constant, the p-value of `calibration_test`, and a `score`.

    A shortcut always lowers the loss, so the lowest loss among the models that pass the test would
    use as much of it as the test can overlook. The score instead adds the evidence against
    invariance, each unit of chi-squared costing about one standard error of the relative loss.
    """
    record = performance(outputs, examples)
    relative = _mean(record["losses"]) / max(constant_loss(examples), 1e-300)
    robust, p_value = calibration_test(outputs, examples, sampling)
    evidence = -2 * math.log(max(robust, 1e-300))
    score = relative + evidence / math.sqrt(sampling.n_independent)
    return record | {"useful": relative < 1, "p_value": p_value, "score": score}


def constant_loss(examples: Examples) -> float:
    """The mean of the environments' losses under the best prediction that ignores the inputs."""
    labels = examples.labels
    if examples.task == "regression":
        return float(examples.means((labels - examples.means(labels).mean()) ** 2).mean())
    shares = torch.stack([examples.means(labels == label).mean() for label in torch.unique(labels)])
    return float(-(shares * shares.log()).sum())


def calibration_test(
    outputs: Tensor, examples: Examples, sampling: Sampling
) -> tuple[float, float]:
    """The p-value that the outcome's curve on the prediction is the same in every environment.

    It is for a predictor from causes, even where the environments' losses differ (Wald, Feder,
    Greenfeld and Shalit 2021). With several classes, it is that of being right on confidence.

    The first p-value has robust errors, and serves to rank models. They are too small where an
    environment happens to show no rare label, so the second, for verdicts, is the larger of that
    and the one from the labels' binomial variance.
    """
    outputs, target = outputs.double(), examples.labels.double()
    if examples.task == "classes":
        prediction, guesses = outputs.softmax(dim=1).max(dim=1)
        target = (guesses == target).double()
    else:
        prediction = (outputs.sigmoid() if examples.task == "binary" else outputs).reshape(-1)
    matrix = _curves(prediction.numpy(), sampling)
    inside = examples.environment.numpy()[:, None] == np.arange(len(examples.members))
    columns = (inside[:, :, None] * matrix[:, None]).reshape(len(matrix), -1)
    with serial_blas():
        root = np.sqrt(sampling.mass)
        line = np.linalg.lstsq(matrix * root[:, None], target.numpy() * root)[0]
        residuals = target.numpy() - matrix @ line
        if np.abs(residuals).max() < 1e-9 * (1 + float(target.abs().max())):
            return 1.0, 1.0
        differences = scores(columns, matrix, residuals, sampling.mass, sampling)
        robust = joint_p_value(differences) if differences else 1.0
        if examples.task == "regression" or not differences:
            return robust, robust
        chance = np.clip(matrix @ line, 0.005, 0.995)
        left = left_out(columns, matrix, sampling.mass, sampling) * np.sqrt(chance * (1 - chance))
        apart = replace(sampling, cluster=None)
        binomial = [
            Estimate(d.estimate, row, apart) for d, row in zip(differences, left, strict=True)
        ]
        return robust, max(robust, joint_p_value(binomial))


def _curves(prediction: Floats, sampling: Sampling) -> Floats:
    """A constant, a line, a step and a bend in the prediction, made orthonormal.

    A shortcut can shift confident predictions one way and the rest the other, which a line misses.
    A shape that adds little is left out: it would only tell apart almost equal predictions.
    """
    centred = prediction - sampling.mean(prediction)
    standard = np.clip(centred / (math.sqrt(sampling.mean(centred**2)) or 1.0), -3, 3)
    curves = [np.ones(len(prediction))]
    for curve in (standard, np.tanh(4 * standard), standard**2 / 2):
        for earlier in curves:
            curve = curve - earlier * sampling.mean(earlier * curve)
        if (variance := sampling.mean(curve**2)) > 0.02:
            curves.append(curve / math.sqrt(variance))
    return np.column_stack(curves)


def _mean(losses: list[float]) -> float:
    return sum(losses) / len(losses)


# Each rule ranks a record, the lowest first, and completes "Selected by ...".
RULES: dict[str, tuple[Callable[[Record], tuple[float, ...]], str]] = {
    "invariant": (
        # A constant means the same everywhere too, so the model must first be of some use.
        lambda r: (not r["useful"], r["score"]),
        "held-out loss, and by how nearly a prediction means the same in each training environment",
    ),
    "worst": (lambda r: (max(r["losses"]),), "the worst training environment's held-out loss"),
    "average": (lambda r: (_mean(r["losses"]),), "the training environments' mean held-out loss"),
    "oracle": (
        lambda r: (r["test"]["losses"][0],),
        "the loss on the test data, so the test figures overstate how well it will do",
    ),
}
