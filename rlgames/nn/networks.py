"""The parts from which games build their networks.

A game's network turns observations into features. The learner decides what is computed from them.
It may ask in its `NetworkSpec` for a number of outputs for each action and for the state, which
the game lays out as suits its actions. Or it may ask for none, and put its own layers on the
features, as a critic Q(s, a) of continuous actions must.
"""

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

# The outputs for each action, as (batch, actions, per_action), and those for the state, as
# (batch, per_state). The second is None if the learner asked for none.
Outputs = tuple[Tensor, Tensor | None]
Activation = Callable[[], nn.Module]
USERS_FEATURES = 128  # A user's network is asked for this many outputs to serve as features.


class NoisyLinear(nn.Linear):
    """A layer with factorised Gaussian noise (Fortunato et al., 2018), which is 0 until drawn."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight_spread = nn.Parameter(torch.full_like(self.weight, 0.5 / inputs**0.5))
        self.bias_spread = nn.Parameter(torch.full_like(self.bias, 0.5 / inputs**0.5))
        # This is no buffer, because the target network draws its own and no file should hold it.
        self.noise = torch.zeros(inputs + outputs)

    def draw_noise(self, generator: torch.Generator | None) -> None:
        """Draw new noise from `generator`, or make it zero for None.

        It changes in place, so that a traced forward pass sees it.
        """
        self.noise = self.noise.to(self.weight.device)
        if generator is None:
            self.noise.zero_()
        else:
            normal = torch.randn(len(self.noise), generator=generator)
            self.noise.copy_(to_device(normal.sign() * normal.abs().sqrt(), self.noise.device))

    def forward(self, inputs: Tensor) -> Tensor:
        incoming, outgoing = self.noise.split([self.in_features, self.out_features])
        weight = self.weight + self.weight_spread * outgoing.outer(incoming)
        return nn.functional.linear(inputs, weight, self.bias + self.bias_spread * outgoing)


class Stream(nn.Sequential):
    """A network's last layers. They stay in float32, since bfloat16 would round values to 0.4%."""

    def forward(self, features: Tensor) -> Tensor:
        device = "cuda" if features.is_cuda else "cpu"
        if not torch.is_autocast_enabled(device):
            return super().forward(features)
        with torch.autocast(device, enabled=False):
            return super().forward(features.float())


@dataclass(frozen=True)
class NetworkSpec:
    """What a learner asks of a game's network. Its methods build layers of the kind asked for.

    With `per_action` and `per_state` both 0, the network has no output layers, and the learner
    calls only its `features`.
    """

    history: int = 1  # how many frames the network reads
    per_action: int = 1  # how many outputs it gives for each action
    per_state: int = 0  # how many outputs it gives for the state as a whole
    noisy: bool = False  # whether the streams have noisy layers
    batch_norm: bool = False  # whether batch norm follows each hidden dense layer
    role: Literal["q-values", "policy"] = "q-values"  # for a game that has a network for each

    def hidden(
        self,
        widths: Sequence[int],
        activation: Activation = nn.ReLU,
        layer_norm: bool = False,
        noisy: bool = False,
    ) -> nn.Sequential:
        """Dense layers of these widths, where the first width is that of the input."""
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
        self, widths: Sequence[int], outputs: int, activation: Activation = nn.ReLU
    ) -> nn.Sequential:
        """Hidden layers and then an output layer. For no outputs, it has no layers at all."""
        if not outputs:
            return Stream()
        layers = self.hidden(widths, activation, noisy=self.noisy)
        return Stream(*layers, (NoisyLinear if self.noisy else nn.Linear)(widths[-1], outputs))

    def state_stream(
        self, widths: Sequence[int], activation: Activation = nn.ReLU
    ) -> nn.Sequential | None:
        """The stream for the state's outputs, if the learner asked for any."""
        return self.stream(widths, self.per_state, activation) if self.per_state else None


class Network(nn.Module):
    """A game's network.

    Its inputs are frames of the shape (batch, history, *observation shape), and the actions that
    led to them, of the shape (batch, history).
    """

    feature_size: int

    def prepare(self, frames: np.ndarray) -> np.ndarray:
        """Do any fixed first part of the network that is faster in NumPy than on tensors.

        The network gives the same outputs for the result as for the frames themselves, and
        preparing the result again changes nothing.
        """
        return frames

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        """A summary of each position, with the shape (batch, feature_size)."""
        raise NotImplementedError

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        """The outputs that the learner asked for in its `NetworkSpec`."""
        raise NotImplementedError


class VectorNetwork(Network):
    """A network whose outputs all come from its one vector of features.

    A subclass builds its own layers, then calls `add_streams`, and implements `features`.
    """

    def add_streams(
        self,
        spec: NetworkSpec,
        widths: Sequence[int],
        actions: int,
        activation: Activation = nn.ReLU,
    ) -> None:
        """`widths` is the number of features, followed by those of each stream's hidden layers."""
        self.feature_size, self.actions = widths[0], actions
        self.action_stream = spec.stream(widths, actions * spec.per_action, activation)
        self.state_stream = spec.state_stream(widths, activation)

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        features = self.features(frames, previous_actions)
        per_action = self.action_stream(features).unflatten(1, (self.actions, -1))
        return per_action, self.state_stream(features) if self.state_stream else None


class DenseNetwork(VectorNetwork):
    """Dense layers over the scaled frames and, as one-hot vectors, the actions between them."""

    scale: Tensor

    def __init__(
        self,
        spec: NetworkSpec,
        scale: np.ndarray,
        actions: int,
        trunk: Sequence[int],
        stream: Sequence[int],
        layer_norm: bool = False,
        activation: Activation = nn.ReLU,
        encoder: Encoder | None = None,
    ) -> None:
        """`scale` has a factor for each entry of a frame, after any `encoder` has read it."""
        super().__init__()
        self.encoder, self.is_scaled = encoder, bool((scale != 1).any())
        self.register_buffer("scale", torch.tensor(scale.ravel()).float(), persistent=False)
        widths = [spec.history * scale.size + (spec.history - 1) * actions, *trunk]
        self.trunk = spec.hidden(widths, activation, layer_norm)
        self.add_streams(spec, [widths[-1], *stream], actions, activation)

    def prepare(self, frames: np.ndarray) -> np.ndarray:
        return self.encoder.precomputed(frames) if self.encoder else frames

    def encode(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        """The trunk's input, in which nothing is learned."""
        if self.encoder:
            frames = self.encoder(frames)
        inputs = frames.flatten(1).float()
        if self.is_scaled:
            inputs = (frames.flatten(2) * self.scale).flatten(1)
        if previous_actions.shape[1] > 1:
            actions = torch.arange(self.actions, device=frames.device)
            one_hot = previous_actions[:, 1:, None] == actions
            inputs = torch.cat([inputs, one_hot.flatten(1).float()], dim=1)
        return inputs

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        return self.trunk(self.encode(frames, previous_actions))


class UsersNetwork(Network):
    """Wraps a user's module, which maps float frames to one row of numbers for each position.

    That row is split into the outputs for the actions and those for the state.
    """

    def __init__(
        self, build: Callable[..., nn.Module], shape: Sequence[int], actions: int, spec: NetworkSpec
    ) -> None:
        super().__init__()
        if spec.noisy or spec.batch_norm:
            raise UserError("noisy and batch_norm cannot reach into a network of your own")
        require_type("a network", build, Callable, "a class or function that makes a module")
        self.actions, self.sizes = actions, [actions * spec.per_action, spec.per_state]
        self.feature_size = sum(self.sizes) or USERS_FEATURES
        self.module = build((spec.history, *shape), self.feature_size)
        if not isinstance(self.module, nn.Module) or not list(self.module.parameters()):
            raise UserError("a network should be a torch.nn.Module that has parameters")
        with torch.no_grad():  # This pass also gives lazy layers their sizes.
            given = tuple(self.module.eval()(torch.zeros(2, spec.history, *shape)).shape)
        if given != (wanted := (2, self.feature_size)):
            raise UserError(f"for a batch of 2, the network should give {wanted}, not {given}")

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        return self.module(frames.float()).float()

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        per_action, per_state = self.features(frames, previous_actions).split(self.sizes, dim=1)
        per_action = per_action.unflatten(1, (self.actions, -1))
        return per_action, per_state if per_state.shape[1] else None


class Estimates(NamedTuple):
    """All that an `IterativeNetwork` computes for a batch of positions."""

    safety_logits: list[Tensor]  # (batch, actions) for each round; the last is the best
    per_action: Tensor  # (batch, actions, per_action), before the log of safety is added
    per_state: Tensor | None  # (batch, per_state)


class IterativeNetwork(Network):
    """A network that estimates each action's chance of being safe, and refines that in rounds."""

    def estimates(self, frames: Tensor, context: Tensor | None = None) -> Estimates:
        """Run every round. `context` gives each position's rules, if not those of this game."""
        raise NotImplementedError

    def estimates_until_sure(self, frames: Tensor, sure_logit: float) -> Estimates:
        """As `estimates`, but a position gets one round only if that finds a sure action.

        Its `per_action` is then 0. The list of logits has only each position's last.
        """
        raise NotImplementedError

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        estimates = self.estimates(frames)
        log_chances = nn.functional.logsigmoid(estimates.safety_logits[-1])
        return estimates.per_action + log_chances[..., None], estimates.per_state
