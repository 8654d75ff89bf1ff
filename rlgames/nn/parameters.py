"""A network's weights as one flat tensor, so that each step on them is one operation."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.core.storage import Arrays


@contextmanager
def seeded(key: np.uint64) -> Iterator[None]:
    """torch draws from `key` here, and its global generator is then as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(key))
        yield


@contextmanager
def training_mode(network: nn.Module, key: np.uint64) -> Iterator[None]:
    """Batch norm and dropout act as in training."""
    with seeded(key):
        network.train()
        try:
            yield
        finally:
            network.eval()


def has_training_mode(network: nn.Module) -> bool:
    names = [type(module).__name__ for module in network.modules()]
    return any("BatchNorm" in name or "Dropout" in name for name in names)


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
