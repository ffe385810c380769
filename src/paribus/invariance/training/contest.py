"""Every objective trained from the same start on the same rows, and judged by one rule."""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paribus.data import Dataset, Mask, as_names
from paribus.data.sampling import generator
from paribus.errors import DataError, NotEstimable, check_choice
from paribus.invariance.training import checkpoints as saved
from paribus.invariance.training.examples import Examples
from paribus.invariance.training.inputs import Target, read_test, read_training
from paribus.invariance.training.loop import (
    Record,
    Schedule,
    outputs_of,
    own_randomness,
    reseed,
    train,
)
from paribus.invariance.training.objectives import ERM, IRM, GroupDRO, Objective, VREx
from paribus.invariance.training.result import NAMES, Entry, TrainedModels
from paribus.invariance.training.selection import RULES, performance, validate

_CPU = torch.device("cpu")
_WHOLE_BATCH_CELLS = 2**25
_BATCH = 128
_DRO_STEP = 0.01


def hold_contest(
    data: Any,
    *,
    outcome: Any,
    environment: Any,
    model: Any,
    objectives: Any,
    strengths: Any,
    selection: str,
    test: Any,
    steps: int,
    warm_up: int | None,
    learning_rate: float | None,
    weight_decay: float,
    batch_size: int | None,
    patience: int | None,
    checkpoints: Any,
    device: str | None,
    positive: object,
    random_state: int,
    **reading: Any,
) -> TrainedModels:
    """See `train_invariant`."""
    strengths = np.atleast_1d(strengths).tolist()
    _check_settings(selection, test, steps, warm_up, batch_size, patience)
    _check_amounts(strengths, learning_rate, weight_decay)
    where, start = _device(device), None if model is None else _built(model, random_state)
    dtype = torch.float32 if start is None else next(start.parameters()).dtype
    roles = {"outcome": outcome, "environment": environment}
    dataset, called, inputs, tensor = read_training(
        data, roles, start is not None, dtype, **reading
    )
    column, sites = dataset[called["outcome"]], dataset[called["environment"]]
    target = Target.of(column, positive, None if start is None else _n_outputs(start, tensor))
    if start is None:
        start = _linear(tensor.shape[1], len(target.labels) if target.task == "classes" else 1)
    labels = torch.tensor(target.encode(column), dtype=dtype)
    weight = torch.tensor(dataset.sampling.mass * len(dataset), dtype=dtype)
    examples = Examples(tensor, labels, torch.tensor(sites.codes), weight, target.task)
    held = _held_out(dataset, sites.name, random_state)
    training, validation = (examples.take(torch.tensor(rows)) for rows in (~held, held))
    sampling = dataset.sampling.take(held)
    testing = None if test is None else read_test(test, inputs, target)

    if batch_size is None and (tensor.ndim > 2 or tensor.numel() > _WHOLE_BATCH_CELLS):
        batch_size = _BATCH
    rate = learning_rate or (0.02 if model is None else 0.001)
    whole = (None if n is None else int(n) for n in (batch_size, patience))
    schedule = Schedule(
        int(steps),
        float(rate),
        float(weight_decay),
        next(whole),
        10,
        next(whole),
        int(random_state),
    )
    folder = None if checkpoints is None else Path(checkpoints).expanduser()
    if folder is not None:
        saved.keep_start(folder, start)

    def on_test(network: nn.Module) -> Record:
        if testing is None:
            return {}
        return {"test": performance(outputs_of(network, testing.inputs), testing)}

    def assess(network: nn.Module) -> Record:
        record = validate(outputs_of(network, validation.inputs), validation, sampling)
        return record | (on_test(network) if selection == "oracle" else {})

    watched = [validation, testing] if selection == "oracle" else [validation]
    context = " ".join([selection, *(e.fingerprint for e in watched if e and folder)])
    warm_up = min(100, steps // 2) if warm_up is None else int(warm_up)
    entries: dict[str, Entry] = {}
    for name, strength, objective in _objectives(objectives, strengths, warm_up, sites.n_distinct):
        # ERM stands for ordinary practice, which stops at the best average.
        rank = RULES["average" if name == "erm" and selection == "invariant" else selection][0]
        file = name + ("" if strength is None else f"-{strength!r}") + ".pt"
        run = train(
            start,
            objective,
            training,
            schedule,
            assess=assess,
            rank=rank,
            device=where,
            checkpoint=folder and folder / file,
            context=context,
        )
        if name not in entries or rank(run.selected) < rank(entries[name].record):
            record = run.selected | on_test(run.model)
            entries[name] = Entry(run.model.cpu(), strength, record, run.history)
    best = min(entries, key=lambda name: RULES[selection][0](entries[name].record))
    environments = tuple(map(str, sites.labels))
    return TrainedModels(
        entries,
        best,
        selection,
        environments,
        int(held.sum()),
        dataset.notes,
        inputs,
        target,
        where,
    )


def _objectives(
    asked: Any, strengths: list[float], warm_up: int, n_environments: int
) -> Iterator[tuple[str, float | None, Objective]]:
    names = as_names(asked)
    for name in names:
        check_choice("objective", name, NAMES)
    yield "erm", None, ERM()
    for name, penalised in (("irm", IRM), ("vrex", VREx)):
        for strength in strengths if name in names else ():
            yield name, float(strength), penalised(strength, warm_up)
    if "group_dro" in names:
        yield "group_dro", None, GroupDRO(n_environments, _DRO_STEP)


def _held_out(dataset: Dataset, environment: str, random_state: int) -> Mask:
    sites = dataset[environment]
    held: Mask = dataset.sampling.folds(5, generator(random_state), sites.codes) == 0
    for code, label in enumerate(sites.labels):
        if len(np.unique(held[sites.codes == code])) < 2:
            raise NotEstimable(
                f"The environment {label!r} has too few rows or clusters to hold a fifth of them "
                "out. Merge small environments."
            )
    return held


def _linear(n_inputs: int, n_outputs: int) -> nn.Module:
    with own_randomness(_CPU):
        layer = nn.Linear(n_inputs, n_outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _built(model: Any, random_state: int) -> nn.Module:
    if callable(model) and not isinstance(model, nn.Module):
        with own_randomness(_CPU):
            reseed(int(generator(random_state).integers(2**62)), _CPU)
            model = model()
    if not isinstance(model, nn.Module) or not any(p.requires_grad for p in model.parameters()):
        raise DataError(
            "model must be a torch.nn.Module with trainable parameters, or a function giving one."
        )
    return deepcopy(model).cpu()


def _n_outputs(model: nn.Module, inputs: Tensor) -> int:
    """Run the model once, which also gives lazy layers their shapes."""
    try:
        with own_randomness(_CPU):
            reseed(0, _CPU)
            outputs = outputs_of(model.eval(), inputs[:2])
    except (RuntimeError, TypeError, AttributeError) as error:
        raise DataError(
            f"The model must turn a batch of examples of shape {tuple(inputs.shape[1:])} into one "
            f"tensor, but it failed: {error}"
        ) from error
    if len(outputs) != 2 or outputs.ndim > 2:
        raise DataError(
            f"The model turns 2 examples into shape {tuple(outputs.shape)}. It must give one row "
            "of outputs for each."
        )
    return outputs[0].numel()


def _device(asked: str | None) -> torch.device:
    try:
        device = torch.device(asked or ("cuda" if torch.cuda.is_available() else "cpu"))
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise DataError(f"The device {asked!r} is not available. Try device='cpu'.") from error


def _check_settings(
    selection: str, test: Any, steps: Any, warm_up: Any, batch_size: Any, patience: Any
) -> None:
    check_choice("selection", selection, RULES)
    if selection == "oracle" and test is None:
        raise DataError("selection='oracle' selects on test data. Give them as test=.")
    counts = {
        "steps": steps or 0,
        "warm_up": warm_up,
        "batch_size": batch_size,
        "patience": patience,
    }
    for name, value in counts.items():
        least = 0 if name == "warm_up" else 1
        if value is not None and not (isinstance(value, int | np.integer) and value >= least):
            raise DataError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    if warm_up is not None and warm_up >= steps:
        raise DataError(f"warm_up is {warm_up}, so no penalty would apply. Keep it below steps.")


def _check_amounts(strengths: list[Any], learning_rate: Any, weight_decay: Any) -> None:
    def amount(value: Any) -> bool:
        return isinstance(value, int | float) and 0 <= value < math.inf

    if not strengths or not all(map(amount, strengths)):
        raise DataError(f"strengths is {strengths!r}. Give one or more numbers, 0 or more.")
    if learning_rate is not None and not (amount(learning_rate) and learning_rate > 0):
        raise DataError(f"learning_rate is {learning_rate!r}. Give a number above 0.")
    if not amount(weight_decay):
        raise DataError(f"weight_decay is {weight_decay!r}. Give a number, 0 or more.")
