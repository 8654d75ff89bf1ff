"""A network's parameters as one flat tensor, its buffers, and the arrays that save both."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.core.storage import Arrays, part


@contextmanager
def seeded(key: np.uint64) -> Iterator[None]:
    """Within it, torch draws from `key`. Afterwards its global generator is as it was."""
    before = torch.get_rng_state()
    torch.default_generator.manual_seed(int(key))
    try:
        yield
    finally:
        torch.set_rng_state(before)


@contextmanager
def training_mode(network: nn.Module) -> Iterator[None]:
    """Within it, layers such as dropout and batch norm behave as they do in training."""
    network.train()
    try:
        yield
    finally:
        network.eval()


def flatten(network: nn.Module) -> Tensor:
    """Make the parameters views into one tensor, so that a step on all is one operation."""
    parameters = list(network.parameters())
    flat = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters))
    for parameter, view in zip(parameters, views(flat, parameters), strict=True):
        parameter.data = view.copy_(parameter.data)
    return flat


def views(flat: Tensor, tensors: Iterable[Tensor]) -> Iterable[Tensor]:
    """Cut `flat` into one view for each of `tensors`, with its shape and its memory layout."""
    offset = 0
    for tensor in tensors:
        yield flat.as_strided(tensor.shape, tensor.stride(), offset)
        offset += tensor.numel()


def in_memory_order(tensor: Tensor, like: Tensor) -> Tensor:
    """The tensor with its axes in the order in which those of `like` lie in memory."""
    return tensor.permute(sorted(range(like.dim()), key=like.stride, reverse=True))


def _as_array(tensor: Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type, and float32 holds it exactly.
        tensor = tensor.float()
    return tensor.detach().cpu().numpy().copy()


def export_weights(network: nn.Module) -> Arrays:
    """The network's `state_dict`, which is what a policy file holds."""
    return {name: _as_array(tensor) for name, tensor in network.state_dict().items()}


def import_weights(network: nn.Module, weights: Arrays) -> None:
    """The reverse of `export_weights`."""
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise UserError("its weights do not fit a network with these settings")
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def network_state(network: nn.Module, flat: Tensor, name: str) -> Arrays:
    """For a checkpoint: the flat parameters as `name`, and every buffer under `name_buffers`."""
    buffers = {f"{name}_buffers.{key}": _as_array(each) for key, each in network.named_buffers()}
    return {name: flat.cpu().numpy(), **buffers}


@torch.no_grad()
def restore_network(network: nn.Module, flat: Tensor, name: str, state: Arrays) -> None:
    """The reverse of `network_state`."""
    saved = torch.from_numpy(state[name])
    flat.copy_(saved[: len(flat)])
    if len(saved) > len(flat):
        # Up to 0.3.0, the buffers named running_* followed the parameters, and no other was saved.
        running = [each for key, each in network.named_buffers() if ".running_" in key]
        for buffer, view in zip(running, views(saved[len(flat) :].clone(), running), strict=True):
            buffer.copy_(view)
    for key, array in part(state, f"{name}_buffers").items():
        path, _, attribute = key.rpartition(".")
        module, value = network.get_submodule(path), torch.tensor(array, device=flat.device)
        buffer = getattr(module, attribute)
        if buffer is not None and buffer.shape == value.shape:
            buffer.copy_(value)
        else:  # The layer has filled or resized this buffer since it was built.
            setattr(module, attribute, value)
