"""The training loop. It knows nothing of what is minimised, nor of how a model is judged."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from paribus.data.sampling import generator
from paribus.errors import DataError, NotEstimable
from paribus.invariance.training import checkpoints
from paribus.invariance.training.examples import Examples
from paribus.invariance.training.objectives import Objective
from paribus.runtime.progress import progress

# What is known of a model at one step: plain values and tensors.
Record = dict[str, Any]


@dataclass(frozen=True)
class Schedule:
    """Adam for `steps` steps on `batch_size` rows of each environment (None: on all of them).

    `weight_decay` multiplies the sum of squared parameters. The model is assessed and saved
    `every` so many steps, and training stops after `patience` assessments with no new best.
    """

    steps: int
    learning_rate: float
    weight_decay: float = 0.0
    batch_size: int | None = None
    every: int = 10
    patience: int | None = None
    random_state: int = 0


@dataclass(frozen=True, eq=False)
class Run:
    """The model as it was at the `selected` record, and every record taken."""

    model: nn.Module
    selected: Record
    history: list[Record]


def train(
    model: nn.Module,
    objective: Objective,
    examples: Examples,
    schedule: Schedule,
    *,
    assess: Callable[[nn.Module], Record],
    rank: Callable[[Record], tuple[float, ...]],
    device: torch.device | str = "cpu",
    checkpoint: Path | None = None,
    context: str = "",
) -> Run:
    """Train a copy of `model`, and keep the state whose record has the lowest `rank`.

    A run resumes from its `checkpoint` and ends exactly as it would have without the break.
    It may be given more steps than before. `context` names whatever else a resumed run must
    share, such as what `assess` looks at.
    """
    device = torch.device(device)
    signature = {key: value for key, value in asdict(schedule).items() if key != "steps"} | {
        "objective": repr(objective),
        "starting model": checkpoints.weights_digest(model.state_dict()) if checkpoint else "",
        "data": examples.fingerprint if checkpoint else "",
        "selection": context,
    }
    model, objective = deepcopy(model).to(device), deepcopy(objective).to(device)
    decayed = [p for p in model.parameters() if p.requires_grad]
    optimiser = torch.optim.Adam([*decayed, *objective.parameters()], schedule.learning_rate)
    parts: dict[str, Any] = {"model": model, "objective": objective, "optimiser": optimiser}
    state: dict[str, Any] = {"history": [], "best": None, "best_model": None}
    if checkpoint and checkpoint.exists():
        state = checkpoints.load(checkpoint, signature)
        for name, part in parts.items():
            part.load_state_dict(state.pop(name))
    history = state["history"]
    whole = examples.take(slice(None), device) if schedule.batch_size is None else None
    first = history[-1]["step"] if history else 0
    if first > schedule.steps:
        raise DataError(
            f"The checkpoint {str(checkpoint)!r} is already at step {first:,}. Ask for at least as "
            "many steps, or choose another folder."
        )
    with own_randomness(device), progress("Training", schedule.steps - first) as advance:
        for step in range(first, schedule.steps):
            waited = 0 if state["best"] is None else len(history) - 1 - state["best"]
            if schedule.patience is not None and waited >= schedule.patience:
                break
            # Each step has its own seed, so there is no generator state to restore.
            rng = generator(schedule.random_state, step)
            reseed(int(rng.integers(2**62)), device)
            batch = whole or examples.take(examples.draw(schedule.batch_size or 0, rng), device)
            if objective.restart and step == objective.warm_up:
                optimiser.state.clear()
            model.train()
            decay = schedule.weight_decay * sum(p.square().sum() for p in decayed)
            loss = (objective(model, batch, step) + decay) / objective.scale(step)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            advance()
            done = step + 1
            if done % schedule.every and done < schedule.steps:
                continue
            if not (loss.isfinite() and all(p.isfinite().all() for p in decayed)):
                raise NotEstimable(
                    f"Training with {objective!r} diverged by step {done:,}. Lower learning_rate=, "
                    "or bring the inputs to a scale near 1."
                )
            history.append({"step": done, **assess(model.eval())})
            eligible = done > objective.warm_up or done == schedule.steps
            if eligible and (
                state["best"] is None or rank(history[-1]) < rank(history[state["best"]])
            ):
                state |= {"best": len(history) - 1, "best_model": deepcopy(model.state_dict())}
            if checkpoint:
                now = {name: part.state_dict() for name, part in parts.items()}
                checkpoints.save(checkpoint, signature, state | now)
    model.load_state_dict(state["best_model"])
    model.zero_grad()
    return Run(model.eval(), history[state["best"]], history)


def outputs_of(model: nn.Module, inputs: Tensor, batch_size: int = 1024) -> Tensor:
    """The model's outputs, a row for each input, computed on its device and brought back."""
    device = next(model.parameters()).device
    with torch.no_grad():
        pieces = [model(piece.to(device)).cpu() for piece in torch.split(inputs, batch_size)]
    return torch.cat([piece if piece.ndim else piece[None] for piece in pieces])


def own_randomness(device: torch.device) -> Any:
    """Dropout and initialisers draw from PyTorch's global generators: put them back after."""
    if device.type == "cpu":
        return torch.random.fork_rng(devices=[])
    return torch.random.fork_rng(devices=[device], device_type=device.type)


def reseed(seed: int, device: torch.device) -> None:
    """Seed the generators of the CPU and of `device`, and no others."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        fresh = torch.Generator(device).manual_seed(seed)
        torch.get_device_module(device).set_rng_state(fresh.get_state(), device)
