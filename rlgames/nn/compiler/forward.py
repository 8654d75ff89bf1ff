"""A network's forward pass in play, on batches of any size."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.nn.compiler.compiled import Compiled
from rlgames.nn.hardware import tensors_for

# A graph is for one size of batch, so a batch is filled up to a power of two. A larger batch than
# this is cut into parts, which also stay in the processor's cache.
MOST_ROWS = 256


class Forward:
    """Calls `function` without gradients, with arrays in place of its tensors and its results.

    Each of those has a row for each position. `network` and `enabled` are as for `Compiled`.
    """

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], network: nn.Module, enabled: bool = True
    ) -> None:
        self.function, self.network = function, network
        self.enabled = enabled and not has_convolutions(network)
        self.compiled: Compiled | None = None  # It is made once the network is on its device.
        self.lock = threading.Lock()  # All calls of a graph share its memory.

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a network compiles its own graphs, since a graph reads one network's memory."""
        return {"function": self.function, "network": self.network, "enabled": self.enabled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, compiled=None, lock=threading.Lock())

    def __call__(self, *arrays: Any) -> list[np.ndarray]:
        if not self.enabled or torch.is_autocast_enabled("cpu"):
            with torch.no_grad():
                results = self.function(*tensors_for(self.network, arrays))
            return [each.cpu().numpy() for each in results]
        count = len(arrays[0])
        if count > MOST_ROWS:
            starts = range(0, count, MOST_ROWS)
            parts = [self(*_rows(arrays, slice(n, n + MOST_ROWS))) for n in starts]
            return [np.concatenate(each) for each in zip(*parts, strict=True)]
        size = 1 << (count - 1).bit_length()
        if size > count:
            arrays = _rows(arrays, np.arange(size) % count)
        with self.lock:
            self.compiled = self.compiled or Compiled(torch.no_grad()(self.function), self.network)
            return [each.cpu().numpy()[:count] for each in self.compiled(*arrays)]


def has_convolutions(network: nn.Module) -> bool:
    """Such a network is faster in torch."""
    return any(isinstance(each, nn.Conv1d | nn.Conv2d | nn.Conv3d) for each in network.modules())


def _rows(arrays: Sequence[np.ndarray | None], rows: slice | np.ndarray) -> tuple[Any, ...]:
    return tuple(None if each is None else each[rows] for each in arrays)
