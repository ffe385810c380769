"""Labelled inputs in environments, and the batches that are drawn from them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Task = Literal["binary", "classes", "regression"]


@dataclass(frozen=True, eq=False)
class Examples:
    """`environment` is coded 0, 1, ... without gaps. `weight` is a row's weight within its own.

    Labels are 0 or 1 for a binary task, codes for several classes, and numbers otherwise.
    """

    inputs: Tensor
    labels: Tensor
    environment: Tensor
    weight: Tensor
    task: Task

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def members(self) -> list[Tensor]:
        """The rows of each environment."""
        codes = range(int(self.environment.max()) + 1)
        return [torch.nonzero(self.environment == code)[:, 0] for code in codes]

    def take(self, rows: Tensor | slice, device: torch.device | str | None = None) -> Examples:
        parts = (self.inputs, self.labels, self.environment, self.weight)
        inputs, labels, environment, weight = (part[rows].to(device) for part in parts)
        return Examples(inputs, labels, environment, weight, self.task)

    def draw(self, size: int, rng: np.random.Generator) -> Tensor:
        """The rows of one batch: `size` from each environment, or all of a smaller one."""
        return torch.cat(
            [
                rows[rng.choice(len(rows), min(size, len(rows)), replace=False)]
                for rows in self.members
            ]
        )

    def losses(self, outputs: Tensor) -> Tensor:
        """Each row's log loss or, for numbers, its squared error."""
        if self.task == "classes":
            return functional.cross_entropy(outputs, self.labels.long(), reduction="none")
        outputs = outputs.reshape(len(self))
        if self.task == "binary":
            return functional.binary_cross_entropy_with_logits(
                outputs, self.labels, reduction="none"
            )
        return (outputs - self.labels).square()

    def means(self, values: Tensor) -> Tensor:
        """The weighted mean of `values` in each environment."""
        return torch.stack(
            [(values[r] * self.weight[r]).sum() / self.weight[r].sum() for r in self.members]
        )

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.inputs, self.labels, self.environment, self.weight)


def digest(*tensors: Tensor) -> str:
    """A hash of the values of tensors."""
    hashed = hashlib.sha256()
    for tensor in tensors:
        hashed.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()
