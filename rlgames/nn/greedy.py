"""A network as a player, and the device that it runs on."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.learner import Task
from rlgames.core.player import Player, Turn, best_legal
from rlgames.nn.hardware import choose_device, to_device

Module = TypeVar("Module", bound=nn.Module)


def tensors_for(network: nn.Module, arrays: Iterable[np.ndarray]) -> list[Tensor]:
    device = next(network.parameters()).device
    return [to_device(array, device) for array in arrays]


def on_best_device(network: Module, task: Task, history: int, batch_size: int) -> Module:
    """`network`, which takes frames, previous actions and masks, where its updates are fastest."""
    space = task.observation_space

    def forward_pass() -> Tensor:
        frames = np.zeros((batch_size, history, *space.shape), space.dtype)
        masks = np.ones((batch_size, task.action_count), bool)
        return network(*tensors_for(network, (frames, np.zeros(frames.shape[:2], int), masks)))

    return network.eval().to(choose_device(task.device, forward_pass))


class GreedyPlayer(Player):
    """Takes the legal action that the network prefers. `shown` gives the values to display."""

    def __init__(
        self, network: nn.Module, history: int, value_name: str, shown: Callable[..., Tensor]
    ) -> None:
        self.network, self.history, self.value_name = network, history, value_name
        self.shown = shown

    @torch.inference_mode()
    def act(self, turn: Turn) -> np.ndarray:
        preferences = self.network(*tensors_for(self.network, turn[:3]))
        return best_legal(preferences.cpu().numpy(), turn.masks)

    @torch.inference_mode()
    def values(self, turn: Turn) -> np.ndarray:
        return self.shown(*tensors_for(self.network, turn[:3])).cpu().numpy()

    def preference_network(self) -> nn.Module:
        return self.network
