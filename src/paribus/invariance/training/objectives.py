"""What the training loop minimises.

An objective is a module, so any state or parameters of its own are moved to the device, trained
and checkpointed along with the model's.
"""

import torch
from torch import Tensor, nn

from paribus.invariance.training.examples import Examples


class Objective(nn.Module):
    """Subclasses define `forward`, and name their settings in `extra_repr`."""

    # Before this step the objective is not yet itself, so no checkpoint is selected.
    warm_up = 0
    # Whether the optimiser then forgets the earlier gradients, whose size would hold it back.
    restart = False

    def forward(self, model: nn.Module, batch: Examples, step: int) -> Tensor:
        raise NotImplementedError

    def scale(self, step: int) -> float:
        """The loop divides by this, weight decay included, to keep gradients in one range."""
        return 1.0


class ERM(Objective):
    """Empirical risk minimisation: the mean of the environments' risks."""

    def forward(self, model: nn.Module, batch: Examples, step: int) -> Tensor:
        return batch.means(batch.losses(model(batch.inputs))).mean()


class Penalised(Objective):
    """Mean risk plus a penalty, whose weight is at most 1 until `warm_up` and then `strength`."""

    def __init__(self, strength: float, warm_up: int = 0, *, restart: bool = True) -> None:
        super().__init__()
        self.strength, self.warm_up, self.restart = float(strength), warm_up, restart

    def extra_repr(self) -> str:
        return f"strength={self.strength}, warm_up={self.warm_up}" + ", restart" * self.restart

    def weight(self, step: int) -> float:
        return self.strength if step >= self.warm_up else min(self.strength, 1.0)

    def scale(self, step: int) -> float:
        return max(self.weight(step), 1.0)

    def penalty(self, outputs: Tensor, risks: Tensor, batch: Examples) -> Tensor:
        raise NotImplementedError

    def forward(self, model: nn.Module, batch: Examples, step: int) -> Tensor:
        outputs = model(batch.inputs)
        risks = batch.means(batch.losses(outputs))
        return risks.mean() + self.weight(step) * self.penalty(outputs, risks, batch)


class IRM(Penalised):
    """IRMv1: no environment should gain from rescaling the outputs.

    Arjovsky, Bottou, Gulrajani and Lopez-Paz (2019), "Invariant risk minimization".
    """

    def penalty(self, outputs: Tensor, risks: Tensor, batch: Examples) -> Tensor:
        # A multiplier for each environment gives all the slopes in one pass.
        multiplier = torch.ones_like(risks, requires_grad=True)
        rescaled = outputs.reshape(len(batch), -1) * multiplier[batch.environment, None]
        total = batch.means(batch.losses(rescaled)).sum()
        (slopes,) = torch.autograd.grad(total, multiplier, create_graph=True)
        return slopes.square().mean()


class VREx(Penalised):
    """Risk extrapolation: the variance of the environments' risks.

    Krueger et al. (2021), "Out-of-distribution generalization via risk extrapolation".
    """

    def penalty(self, outputs: Tensor, risks: Tensor, batch: Examples) -> Tensor:
        return risks.var()


class GroupDRO(Objective):
    """The worst environment's risk, tracked by exponentiated gradient steps on their weights.

    Sagawa, Koh, Hashimoto and Liang (2020), "Distributionally robust neural networks for group
    shifts".
    """

    log_weights: Tensor

    def __init__(self, n_environments: int, step_size: float) -> None:
        super().__init__()
        self.step_size = float(step_size)
        self.register_buffer("log_weights", torch.zeros(n_environments))

    def extra_repr(self) -> str:
        return f"step_size={self.step_size}"

    def forward(self, model: nn.Module, batch: Examples, step: int) -> Tensor:
        risks = batch.means(batch.losses(model(batch.inputs)))
        self.log_weights.copy_((self.log_weights + self.step_size * risks.detach()).log_softmax(0))
        return (self.log_weights.exp() * risks).sum()
