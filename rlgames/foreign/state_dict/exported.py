"""State dicts that `export` wrote. They say how they are to be read, so nothing is guessed."""

from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.core.player import Player
from rlgames.core.simulator import Simulator
from rlgames.foreign.state_dict.files import Tensors
from rlgames.foreign.state_dict.network import ModulePlayer

MARK = "rlgames"


def marked(tensors: Mapping[str, Tensor], plain: bool, value_name: str = "") -> Tensors:
    """A state dict with a note of how to read it, placed where `load_state_dict` ignores it."""
    state = OrderedDict((name, each.detach().cpu().clone()) for name, each in tensors.items())
    state._metadata = {MARK: {"plain": plain, "value_name": value_name}}  # type: ignore[attr-defined]
    return state


class PlainPlayer(ModulePlayer):
    """Plays an exported chain of `fc1`, perhaps `norm1`, `fc2` and so on, with ReLUs between."""

    def __init__(self, state: Tensors, inputs: int, actions: int, value_name: str) -> None:
        super().__init__()
        self.actions, self.value_name = actions, value_name
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        depth = sum(key.startswith("fc") and key.endswith(".weight") for key in state)
        for number in range(1, depth + 1):
            name, norm = f"fc{number}", f"norm{number}"
            outputs, width = state[f"{name}.weight"].shape
            layers[name] = nn.Linear(width, outputs)
            layers[norm] = nn.LayerNorm(outputs) if f"{norm}.weight" in state else nn.Identity()
            layers[f"after_{name}"] = nn.ReLU()
        # Its input is `history` observations, and the one-hot actions between them.
        self.history, rest = divmod(state["fc1.weight"].shape[1] + actions, inputs + actions)
        if rest or outputs != actions:
            raise ValueError("the sizes differ")
        self.layers = nn.Sequential(layers)[:-1]  # The last layer has no ReLU.
        self.layers.load_state_dict(state)
        self.requires_grad_(False).eval()

    def forward(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None = None
    ) -> Tensor:
        moves = previous_actions[:, 1:, None] == torch.arange(self.actions)
        return self.layers(torch.cat([frames.flatten(1).float(), moves.flatten(1).float()], dim=1))


def read_exported(path: Path, state: Any, simulator: Simulator) -> tuple[Player, str] | None:
    """The player and a sentence about it, or None if `export` did not write this `state`."""
    if not (mark := (getattr(state, "_metadata", None) or {}).get(MARK)):
        return None
    if not mark["plain"]:
        raise UserError(
            f"{path} holds the weights of a network that they do not describe; "
            "name the run that it was exported from"
        )
    sizes = int(np.prod(simulator.observation_space.shape)), simulator.action_count
    try:
        player = PlainPlayer(state, *sizes, mark["value_name"])
    except (KeyError, ValueError, RuntimeError):
        raise UserError(f"{path} was exported for another game, or changed since") from None
    return player, f"Read {path} as rlgames exported it."
