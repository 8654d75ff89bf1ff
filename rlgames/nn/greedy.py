"""A network as a player."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.player import Player, Turn, best_legal
from rlgames.nn.hardware import tensors_for


class GreedyPlayer(Player):
    """Takes the legal action to which the network gives the highest output.

    `shown` takes the same inputs as the network, and gives the values that a window displays
    under the name `value_name`.
    """

    def __init__(
        self, network: nn.Module, history: int, value_name: str, shown: Callable[..., Tensor]
    ) -> None:
        self.network, self.history, self.value_name = network, history, value_name
        self.shown = shown

    @torch.inference_mode()
    def act(self, turn: Turn) -> np.ndarray:
        preferences = self.network(*tensors_for(self.network, turn.inputs))
        return best_legal(preferences.cpu().numpy(), turn.masks)

    @torch.inference_mode()
    def values(self, turn: Turn) -> np.ndarray:
        return self.shown(*tensors_for(self.network, turn.inputs)).cpu().numpy()

    def preference_network(self) -> nn.Module:
        return self.network
