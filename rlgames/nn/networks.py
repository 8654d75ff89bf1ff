"""The parts from which games build their networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError, require_type
from rlgames.nn.encoder import Encoder
from rlgames.nn.hardware import to_device

# Outputs for each action (batch, actions, per_action), and for the state (batch, per_state).
Outputs = tuple[Tensor, Tensor | None]
ILLEGAL_LOGIT = -1e9  # finite, so that a probability of 0 times its logarithm is 0


class Drafts(NamedTuple):
    """Of a network that works in rounds, from its `drafts(frames, context)`."""

    logits: list[Tensor]  # of each action's safety, ever better: (batch, actions)
    outputs: Outputs  # to which its `forward` adds the log of the last chance of safety


class NoisyLinear(nn.Linear):
    """A layer with factorised Gaussian noise (Fortunato et al., 2018), off unless drawn."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight_spread = nn.Parameter(torch.full_like(self.weight, 0.5 / inputs**0.5))
        self.bias_spread = nn.Parameter(torch.full_like(self.bias, 0.5 / inputs**0.5))
        self.noise: list[Tensor] | None = None

    def draw_noise(self, generator: torch.Generator | None) -> None:
        self.noise = None
        if generator is not None:
            normal = torch.randn(self.in_features + self.out_features, generator=generator)
            noise = to_device(normal.sign() * normal.abs().sqrt(), self.weight.device)
            self.noise = list(noise.split([self.in_features, self.out_features]))

    def forward(self, inputs: Tensor) -> Tensor:
        if self.noise is None:
            return super().forward(inputs)
        incoming, outgoing = self.noise
        weight = self.weight + self.weight_spread * outgoing.outer(incoming)
        return nn.functional.linear(inputs, weight, self.bias + self.bias_spread * outgoing)


class Stream(nn.Sequential):
    """A network's last layers. They stay in float32: bfloat16 would round values to 0.4%."""

    def forward(self, features: Tensor) -> Tensor:
        if not torch.is_autocast_enabled(device := "cuda" if features.is_cuda else "cpu"):
            return super().forward(features)
        with torch.autocast(device, enabled=False):
            return super().forward(features.float())


@dataclass(frozen=True)
class NetworkSpec:
    """What a learner asks of a game's network."""

    history: int = 1
    per_action: int = 1
    per_state: int = 0
    noisy: bool = False
    batch_norm: bool = False
    role: Literal["q-values", "policy"] = "q-values"

    def hidden(
        self,
        widths: Sequence[int],
        activation: Callable[[], nn.Module] = nn.ReLU,
        layer_norm: bool = False,
        noisy: bool = False,
    ) -> nn.Sequential:
        """Dense layers through `widths`, the first of which is the input's."""
        layers = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            layers.append((NoisyLinear if noisy else nn.Linear)(inputs, outputs))
            if layer_norm and len(layers) == 1:
                layers.append(nn.LayerNorm(outputs))
            layers.append(activation())
            if self.batch_norm:
                layers.append(nn.BatchNorm1d(outputs))
        return layers

    def stream(
        self, widths: Sequence[int], outputs: int, activation: Callable[[], nn.Module] = nn.ReLU
    ) -> nn.Sequential:
        """Hidden layers and an output layer. This is where noisy layers go."""
        layers = self.hidden(widths, activation, noisy=self.noisy)
        return Stream(*layers, (NoisyLinear if self.noisy else nn.Linear)(widths[-1], outputs))

    def state_stream(
        self, widths: Sequence[int], activation: Callable[[], nn.Module] = nn.ReLU
    ) -> nn.Sequential | None:
        return self.stream(widths, self.per_state, activation) if self.per_state else None


class Network(nn.Module):
    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        """From (batch, history, *observation shape) and (batch, history)."""
        raise NotImplementedError


class DenseNetwork(Network):
    """A trunk and one or two streams, over scaled frames and the actions between them."""

    scale: Tensor

    def __init__(
        self,
        spec: NetworkSpec,
        scale: np.ndarray,
        actions: int,
        trunk: Sequence[int],
        stream: Sequence[int],
        layer_norm: bool = False,
        activation: Callable[[], nn.Module] = nn.ReLU,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__()
        self.actions, self.encoder = actions, encoder
        self.register_buffer("scale", torch.tensor(scale.ravel()).float(), persistent=False)
        widths = [spec.history * scale.size + (spec.history - 1) * actions, *trunk]
        self.trunk = spec.hidden(widths, activation, layer_norm)
        widths = [widths[-1], *stream]
        self.action_stream = spec.stream(widths, actions * spec.per_action, activation)
        self.state_stream = spec.state_stream(widths, activation)

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        frames = self.encoder(frames) if self.encoder else frames
        inputs = (frames.flatten(2) * self.scale).flatten(1)
        if previous_actions.shape[1] > 1:
            moves = previous_actions[:, 1:, None] == torch.arange(
                self.actions, device=frames.device
            )
            inputs = torch.cat([inputs, moves.flatten(1).float()], dim=1)
        features = self.trunk(inputs)
        per_action = self.action_stream(features).unflatten(1, (self.actions, -1))
        return per_action, self.state_stream(features) if self.state_stream else None


class UsersNetwork(Network):
    """Any module from float frames to a row of outputs, which this shares among the heads."""

    def __init__(
        self, build: Callable[..., nn.Module], shape: Sequence[int], actions: int, spec: NetworkSpec
    ) -> None:
        super().__init__()
        if spec.noisy or spec.batch_norm:
            raise UserError("noisy and batch_norm cannot reach into a network of your own")
        require_type("a network", build, Callable, "a class or function that makes a module")
        self.actions, self.sizes = actions, [actions * spec.per_action, spec.per_state]
        self.module = build((spec.history, *shape), sum(self.sizes))
        if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
            raise UserError("a network should be a torch.nn.Module that has parameters")
        with torch.no_grad():  # also gives lazy layers their sizes
            given = tuple(self.module.eval()(torch.zeros(2, spec.history, *shape)).shape)
        if given != (wanted := (2, sum(self.sizes))):
            raise UserError(f"for a batch of 2, the network should give {wanted}, not {given}")

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        per_action, per_state = self.module(frames.float()).float().split(self.sizes, dim=1)
        return per_action.unflatten(1, (self.actions, -1)), per_state if self.sizes[1] else None


class ActorCritic(nn.Module):
    """A policy and a value, from a network with one output for each action and for the state."""

    def __init__(self, body: Network) -> None:
        super().__init__()
        self.body = body

    def predict(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits (batch, actions), under which no illegal action has a chance; values (batch,)."""
        logits, values = self.body(frames, previous_actions)
        return logits[..., 0].masked_fill(~masks, ILLEGAL_LOGIT), values[:, 0]

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor) -> Tensor:
        return self.predict(frames, previous_actions, masks)[0]
