"""Checkpoints: tensors and plain values only, so that loading one runs no code."""

import pickle
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from torch import Tensor, nn

from paribus.errors import DataError
from paribus.invariance.training.examples import digest

_WAY_OUT = "Delete it to start again, or choose another folder."


def _write(path: Path, content: dict[str, Any]) -> None:
    """Write the whole file or, on any failure, leave the one before."""
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            torch.save(content, file)
        draft.replace(path)
    except OSError as error:
        raise DataError(
            f"Cannot write the checkpoint {str(path)!r}: {error.strerror}. Choose another folder."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def _read(path: Path, *keys: str) -> dict[str, Any]:
    damaged = DataError(f"{str(path)!r} is damaged or is not a checkpoint. {_WAY_OUT}")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError, LookupError, OSError, RuntimeError) as error:
        raise damaged from error
    if not isinstance(content, dict) or not set(keys) <= set(content):
        raise damaged
    return content


def weights_digest(state: dict[str, Any]) -> str:
    return digest(*(value for value in state.values() if isinstance(value, Tensor)))


def save(path: Path, signature: dict[str, Any], state: dict[str, Any]) -> None:
    _write(path, {"signature": signature, "state": state})


def load(path: Path, signature: dict[str, Any]) -> dict[str, Any]:
    """The saved state, provided that it comes from the very run that `signature` describes."""
    saved = _read(path, "signature", "state")
    if differing := [key for key in signature if saved["signature"].get(key) != signature[key]]:
        raise DataError(
            f"The checkpoint {str(path)!r} comes from a run that differs in its "
            f"{', '.join(differing)}. {_WAY_OUT}"
        )
    state: dict[str, Any] = saved["state"]
    return state


def keep_start(folder: Path, model: nn.Module) -> None:
    """Save the starting weights, so that even a run that began at random can be resumed."""
    path = folder / "start.pt"
    if not path.exists():
        _write(path, model.state_dict())
    elif weights_digest(_read(path)) != weights_digest(model.state_dict()):
        raise DataError(
            f"The checkpoints in {str(folder)!r} began from other weights. To resume them, first "
            f"call model.load_state_dict(torch.load({str(path)!r})); or choose another folder."
        )
