"""A learner's head on a game's network, and that head as a player."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.frames import Inputs
from rlgames.core.player import Player, Turn, best_legal
from rlgames.nn.compiler import Forward
from rlgames.nn.hardware import tensors_for
from rlgames.nn.networks import Network


class Head(nn.Module):
    """Reads the outputs of a game's network, which is its `body`, as a learner needs them.

    A subclass's `forward` maps `Inputs` to a preference for each action, as (batch, actions).
    """

    def __init__(self, body: Network, compiled: bool = True) -> None:
        super().__init__()
        self.body = body
        self.compiled_forward = Forward(self._forward_as_tuple, self, compiled)
        self.eval()

    def _forward_as_tuple(self, *inputs: Tensor) -> tuple[Tensor]:
        return (self(*inputs),)

    def prepared(self, inputs: Inputs[np.ndarray]) -> Inputs[np.ndarray]:
        """The inputs after the network's part in NumPy, and without masks that forbid nothing."""
        frames, previous_actions, masks = inputs
        if masks is not None and masks.all():
            masks = None
        return Inputs(self.body.prepare(frames), previous_actions, masks)


class GreedyPlayer(Player):
    """Takes the legal action to which the network gives the highest output.

    `shown` takes the same inputs as the network, and gives the values that a window displays
    under the name `value_name`.
    """

    def __init__(
        self, network: Head, history: int, value_name: str, shown: Callable[..., Tensor]
    ) -> None:
        self.network, self.history, self.value_name = network, history, value_name
        self.shown = shown

    def act(self, turn: Turn) -> np.ndarray:
        (preferences,) = self.network.compiled_forward(*self.network.prepared(turn.inputs))
        return best_legal(preferences, turn.masks)

    @torch.inference_mode()
    def values(self, turn: Turn) -> np.ndarray:
        inputs = tensors_for(self.network, self.network.prepared(turn.inputs))
        return self.shown(*inputs).cpu().numpy()

    def preference_network(self) -> nn.Module:
        return self.network
