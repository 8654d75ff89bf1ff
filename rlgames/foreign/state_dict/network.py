"""A checkpoint's network in one wiring and one style, as a player."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.player import Player, Turn, best_legal
from rlgames.foreign.state_dict.layers import Layer
from rlgames.foreign.state_dict.wiring import Chain, Wiring

ACTIVATION_MODULES = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "mish": nn.Mish,
    "relu6": nn.ReLU6,
    "softplus": nn.Softplus,
    "none": nn.Identity,
}


class Style(NamedTuple):
    """What the author's `forward` did between the layers. A field is None if it does not apply."""

    activation: str | None
    norm_side: str | None
    frame_order: str | None
    distribution: str | None


class ModulePlayer(nn.Module, Player):
    """Takes the legal action to which its own `forward` gives the highest value."""

    def values(self, turn: Turn) -> np.ndarray:
        return self(torch.from_numpy(turn.frames), torch.from_numpy(turn.previous_actions)).numpy()

    def act(self, turn: Turn) -> np.ndarray:
        return best_legal(self.values(turn), turn.masks)

    def preference_network(self) -> nn.Module:
        return self


class StateDictPlayer(ModulePlayer):
    """The rebuilt network. `support` has the values of a categorical head's atoms, if known."""

    def __init__(
        self, wiring: Wiring, style: Style, inputs: int, actions: int, support: Tensor | None
    ) -> None:
        super().__init__()
        self.style, self.actions = style, actions
        self.history = wiring.to_actions[0].inputs // inputs
        self.to_actions, self.to_value = (_sequence(chain, style) for chain in wiring)
        atoms = wiring.to_actions[-1].outputs // actions
        if support is None or support.numel() != atoms:
            support = torch.linspace(0, 1, atoms)  # Any even spacing gives the same actions.
            self.value_name = "Preference" if style.distribution == "categorical" else "Q-value"
        self.support = nn.Parameter(support.float().flatten())
        self.requires_grad_(False).eval()

    def forward(
        self, frames: Tensor, previous_actions: Tensor | None = None, masks: Tensor | None = None
    ) -> Tensor:
        frames = frames[:, -self.history :].float()
        if self.style.frame_order == "newest":
            frames = frames.flip(1)
        elif self.style.frame_order == "interleaved":
            frames = frames.transpose(1, 2)
        inputs = frames.flatten(1)
        outputs = self.to_actions(inputs).unflatten(1, (self.actions, -1))
        if self.to_value:
            outputs = self.to_value(inputs)[:, None] + outputs - outputs.mean(dim=1, keepdim=True)
        if self.style.distribution == "categorical":
            return outputs.softmax(dim=2) @ self.support
        return outputs.mean(dim=2)


def _sequence(chain: Chain, style: Style) -> nn.Sequential:
    """The chain's layers, with an activation between each linear one and the next."""
    modules = [_module(layer) for layer in chain]
    linears = [place for place, layer in enumerate(chain) if not layer.is_norm]
    # An activation directly follows a linear layer, or else directly precedes the next one.
    gaps = [place + 1 for place in linears[:-1]] if style.norm_side == "after" else linears[1:]
    name, _, slope = (style.activation or "none").partition(":")
    for gap in reversed(gaps):
        modules.insert(gap, nn.LeakyReLU(float(slope)) if slope else ACTIVATION_MODULES[name]())
    return nn.Sequential(*modules)


def _module(layer: Layer) -> nn.Module:
    module: nn.Module
    if not layer.is_norm:
        module = nn.Linear(layer.inputs, layer.outputs, device="meta")
    elif layer.mean is None:
        module = nn.LayerNorm(layer.inputs)
    else:
        module = nn.BatchNorm1d(layer.inputs)
        module.running_mean, module.running_var = layer.mean, layer.variance
    module.weight, module.bias = nn.Parameter(layer.weight), nn.Parameter(layer.bias)
    return module
