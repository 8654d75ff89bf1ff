"""A target network: a copy that is never trained, and follows the network that is."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from rlgames.nn.parameters import flatten

Module = TypeVar("Module", bound=nn.Module)


class Target(Generic[Module]):
    """`network` is the copy, and `weights` is all of its parameters as one flat tensor."""

    def __init__(self, online: Module) -> None:
        self.network = copy.deepcopy(online).requires_grad_(False)
        self.weights = flatten(self.network)
        pairs = zip(self.network.modules(), online.modules(), strict=True)
        self._with_buffers = [(ours, theirs) for ours, theirs in pairs if theirs._buffers]

    def follow(self, online_weights: Tensor, tau: float) -> None:
        """Move the parameters and buffers the share `tau` of the way to the online network's."""
        self.weights.lerp_(online_weights, tau)
        # A layer may assign a new tensor to its buffer, so each is looked up by name every time.
        for ours, theirs in self._with_buffers:
            for name, buffer in theirs.named_buffers(recurse=False):
                setattr(ours, name, _blend(getattr(ours, name), buffer.detach(), tau))


def _blend(old: Tensor | None, new: Tensor, tau: float) -> Tensor:
    """What has no average is copied: counts, flags, infinities, and a buffer of a new shape."""
    if old is None or old.shape != new.shape or not new.is_floating_point():
        return new.clone()
    return torch.where(old.isinf(), new, old.to(new.dtype).lerp(new, tau))
