"""A network's weights as one flat tensor, so that each step on them is one operation."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.core.storage import Arrays

Module = TypeVar("Module", bound=nn.Module)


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
    for tensor, view in zip(tensors, views(flat, tensors), strict=True):
        tensor.data = view.copy_(tensor.data)
    return flat


def views(flat: Tensor, tensors: Iterable[Tensor]) -> Iterable[Tensor]:
    offset = 0
    for tensor in tensors:
        yield flat.as_strided(tensor.shape, tensor.stride(), offset)  # keeps channels-last
        offset += tensor.numel()


def export_weights(network: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def import_weights(network: nn.Module, weights: Arrays) -> None:
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise UserError("its weights do not fit a network with these settings")
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
