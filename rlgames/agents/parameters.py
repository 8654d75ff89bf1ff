"""A network's weights as one flat tensor, so that each step on them is one operation."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from rlgames.errors import UserError
from rlgames.storage import Arrays

Module = TypeVar("Module", bound=nn.Module)

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8


def seeded(build: Callable[[], Module], key: np.uint64) -> Module:
    """Build a network from `key`, leaving torch's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(key))
        return build()


def flatten(network: nn.Module) -> Tensor:
    """Make parameters, then batch-norm statistics, views into the one tensor returned."""
    statistics = [buffer for name, buffer in network.named_buffers() if ".running_" in name]
    tensors = [*network.parameters(), *statistics]
    flat = tensors[0].new_zeros(sum(tensor.numel() for tensor in tensors))
    for tensor, view in zip(tensors, _views(flat, tensors), strict=True):
        tensor.data = view.copy_(tensor.data)
    return flat


def _views(flat: Tensor, tensors: Iterable[Tensor]) -> Iterable[Tensor]:
    offset = 0
    for tensor in tensors:
        yield flat.as_strided(tensor.shape, tensor.stride(), offset)  # keeps channels-last
        offset += tensor.numel()


class Optimizer:
    """Adam with gradient clipping, for a network whose weights it flattens."""

    def __init__(self, network: nn.Module, clip_norm: float = 0, clip_value: float = 0) -> None:
        self.clip_norm, self.clip_value = clip_norm, clip_value
        self.weights = flatten(network)
        parameters = list(network.parameters())
        self.trained = self.weights[: sum(parameter.numel() for parameter in parameters)]
        self.gradient, self.mean, self.square = (torch.zeros_like(self.trained) for _ in range(3))
        self.steps = self.weights.new_zeros(())
        for parameter, view in zip(parameters, _views(self.gradient, parameters), strict=True):
            parameter.grad = view

    def descend(self, loss: Tensor, learning_rate: float) -> None:
        self.gradient.zero_()
        loss.backward()
        if self.clip_value:
            self.gradient.clamp_(-self.clip_value, self.clip_value)
        if self.clip_norm:
            self.gradient *= (self.clip_norm / (self.gradient.norm() + 1e-6)).clamp(max=1)
        adam(
            [self.trained],
            [self.gradient],
            [self.mean],
            [self.square],
            [],
            [self.steps],
            fused=True,
            amsgrad=False,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            lr=learning_rate,
            weight_decay=0.0,
            eps=ADAM_EPSILON,
            maximize=False,
        )

    def _tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in ("weights", "mean", "square", "steps")}

    def state(self) -> Arrays:
        return {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()}

    def restore(self, state: Arrays) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))


def export_weights(network: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def import_weights(network: nn.Module, weights: Arrays) -> None:
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise UserError("its weights do not fit a network with these settings")
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
