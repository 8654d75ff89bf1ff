"""A target network: a copy that is never trained, and follows the network that is."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from rlgames.nn.parameters import flatten
from rlgames.nn.steps import move_toward

Module = TypeVar("Module", bound=nn.Module)


class Target(Generic[Module]):
    """`network` is the copy, and `weights` is all of its parameters as one flat tensor."""

    def __init__(self, online: Module) -> None:
        self.network = copy.deepcopy(online).requires_grad_(False)
        self.weights = flatten(self.network)
        pairs = zip(self.network.modules(), online.modules(), strict=True)
        self._with_buffers = [(ours, theirs) for ours, theirs in pairs if theirs._buffers]

    def follow(self, online_weights: Tensor, tau: float, with_buffers: bool = True) -> None:
        """Move the parameters and buffers the share `tau` of the way to the online network's."""
        move_toward(self.weights, online_weights, tau)
        if not with_buffers:
            return
        # A layer may assign a new tensor to its buffer, so each is looked up by name every time.
        for ours, theirs in self._with_buffers:
            for name, new in theirs.named_buffers(recurse=False):
                old = getattr(ours, name)
                alike = old is not None and (old.shape, old.dtype) == (new.shape, new.dtype)
                if alike and not old.is_inference():
                    old.copy_(_blend(old, new.detach(), tau))
                else:  # The old tensor cannot take the new values in place.
                    setattr(ours, name, new.detach().clone())


def _blend(old: Tensor, new: Tensor, tau: float) -> Tensor:
    """Average two floats. Counts, flags and infinities have no average, so they are copied."""
    if not old.is_floating_point():
        return new
    return torch.where(old.isinf(), new, old.lerp(new, tau))
