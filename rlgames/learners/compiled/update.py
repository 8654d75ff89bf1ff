"""The DQN update for small dense networks, compiled, where torch's time would go to overhead.

It works on the memory of the torch networks, so policies and checkpoints are the same for both.
"""

from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from rlgames.core.frames import Inputs
from rlgames.core.kernels import kernel
from rlgames.core.player import Turn
from rlgames.learners.compiled.dense_kernels import (
    LAYER,
    Trace,
    adam_and_soft_update,
    backward,
    forward,
)
from rlgames.nn.networks import DenseNetwork
from rlgames.nn.optimizer import ADAM_BETAS, ADAM_EPSILON
from rlgames.nn.replay import Batch

if TYPE_CHECKING:
    from rlgames.learners.dqn import Dqn

# Kernels take plain tuples, because numba needs much longer to recognise a named one in each call.
# A layout is the layers, the factors that scale a frame, and where the action stream ends.
Layout = tuple[np.ndarray, np.ndarray, int]
# A position is the frames after any encoder, the previous actions and the masks.
Position = tuple[np.ndarray, np.ndarray, np.ndarray]


class CompiledUpdate:
    """Does what a `Dqn`'s greedy player and its `learn` do, on that learner's own tensors."""

    def __init__(self, dqn: "Dqn") -> None:
        body, adam = dqn.online.body, dqn.optimizer
        self.settings, self.layout, self.encoder = dqn.settings, _lay_out(body), body.encoder
        tensors = (adam.weights, dqn.target.weights, adam.gradient, adam.mean, adam.square)
        self.arrays = tuple(tensor.numpy() for tensor in tensors)
        self.weights, self.steps = adam.weights.numpy(), adam.steps.numpy()
        buffers = self.encoder.buffers() if self.encoder else ()
        self.encoder_buffers = [buffer.numpy() for buffer in buffers]

    def _position(self, inputs: Inputs[np.ndarray]) -> Position:
        frames, previous_actions, masks = inputs
        assert masks is not None  # The DQN and its replay fill in masks that are absent.
        if self.encoder:
            frames = self.encoder.compiled(frames, *self.encoder_buffers)
        return frames, previous_actions, masks

    def act(self, turn: Turn) -> np.ndarray:
        return _greedy(self.layout, self.weights, self._position(turn.inputs))

    def learn(
        self, batch: Batch[np.ndarray], learning_rate: float, tau: float
    ) -> tuple[float, np.ndarray]:
        self.steps += 1
        return _learn(
            self.layout,
            self.arrays,
            self._position(batch.inputs),
            self._position(batch.next_inputs),
            (batch.actions, batch.returns, batch.discounts, batch.weights),
            (self.settings.double, self.settings.clip_error),
            float(self.steps),
            (learning_rate, *ADAM_BETAS, ADAM_EPSILON),
            tau,
        )


def _lay_out(network: DenseNetwork) -> Layout:
    """Describe the network's linear layers: the trunk, the action stream, then any state stream."""
    rows: list[tuple[int, int, int, int, bool, bool]] = []

    def add(chain: nn.Sequential, source: int) -> int:
        """Add a chain that reads activation `source`, and return the number of its output."""
        for place, module in enumerate(chain):
            if isinstance(module, nn.Linear):
                after = [type(later) for later in list(chain)[place + 1 :]]
                sizes = (module.in_features, module.out_features)
                offset = int(module.weight.storage_offset())
                rows.append((source, *sizes, offset, after[:1] == [nn.LayerNorm], nn.ReLU in after))
                source = len(rows)
        return source

    features = add(network.trunk, 0)
    per_action = add(network.action_stream, features)
    add(network.state_stream or nn.Sequential(), features)
    return np.array(rows, LAYER), network.scale.numpy(), per_action


@kernel
def _encode(scale: np.ndarray, position: Position) -> np.ndarray:
    """The trunk's input, as `DenseNetwork.features` builds it."""
    frames, previous_actions, masks = position
    (samples, history), actions = previous_actions.shape, masks.shape[1]
    values = frames.reshape(samples, history, len(scale))
    encoded = np.zeros((samples, history * len(scale) + (history - 1) * actions), np.float32)
    for sample in range(samples):
        for place in range(history):
            slot, frame = encoded[sample, place * len(scale) :], values[sample, place]
            for entry in range(len(scale)):
                slot[entry] = frame[entry] * scale[entry]
            previous_action = previous_actions[sample, place]
            if place > 0 and previous_action >= 0:
                encoded[sample, history * len(scale) + (place - 1) * actions + previous_action] = 1
    return encoded


@kernel
def _q_values(
    layout: Layout, weights: np.ndarray, encoded: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, list[Trace]]:
    layers, _, per_action = layout
    traces = forward(layers, weights, encoded)
    values = traces[per_action][0].copy()
    if per_action < len(layers):  # A state stream follows, so this is a dueling network.
        for sample, row in enumerate(values):
            advantage, legal = np.float32(0), 0
            for action in range(len(row)):
                if masks[sample, action]:
                    advantage, legal = advantage + row[action], legal + 1
            shift = traces[-1][0][sample, 0] - advantage / np.float32(max(1, legal))
            for action in range(len(row)):
                row[action] += shift
    return values, traces


@kernel
def _advantages(layout: Layout, weights: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    """The action stream's outputs, which rank actions as Q-values do, but with less work."""
    layers, _, per_action = layout
    return forward(layers[:per_action], weights, encoded)[-1][0]


@kernel
def _best_legal(values: np.ndarray, masks: np.ndarray) -> np.ndarray:
    best = np.zeros(len(values), np.int64)
    for sample in range(len(values)):
        highest = -np.inf
        for action in range(values.shape[1]):
            if masks[sample, action] and values[sample, action] > highest:
                best[sample], highest = action, values[sample, action]
    return best


@kernel
def _greedy(layout: Layout, weights: np.ndarray, position: Position) -> np.ndarray:
    _, scale, _ = layout
    _, _, masks = position
    return _best_legal(_advantages(layout, weights, _encode(scale, position)), masks)


@kernel
def _learn(
    layout: Layout,
    arrays: tuple[np.ndarray, ...],
    current: Position,
    following: Position,
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    switches: tuple[bool, bool],
    step: float,
    adam: tuple[float, float, float, float],
    tau: float,
) -> tuple[float, np.ndarray]:
    """Do what `Dqn.learn` does: find the TD targets, the loss and its gradient, and take one step.

    `mean` and `square` are Adam's two running averages. Return the loss and the TD errors.
    """
    layers, scale, per_action = layout
    weights, target, gradient, mean, square = arrays
    actions, returns, discounts, importance = outcomes
    double, clip_error = switches
    (_, _, masks), (_, _, next_masks), samples = current, following, len(actions)

    encoded = _encode(scale, following)
    next_values, _ = _q_values(layout, target, encoded, next_masks)
    preferences = _advantages(layout, weights, encoded) if double else next_values
    best = _best_legal(preferences, next_masks)
    values, traces = _q_values(layout, weights, _encode(scale, current), masks)

    # Each delta is the loss's gradient at an output, and `slope` is its derivative by the error.
    loss, errors = 0.0, np.empty(samples, np.float32)
    action_delta, state_delta = np.zeros_like(values), np.empty((samples, 1), np.float32)
    for sample, action in enumerate(actions):
        td_target = returns[sample] + discounts[sample] * next_values[sample, best[sample]]
        errors[sample] = error = td_target - values[sample, action]
        slope = min(1.0, max(-1.0, error)) if clip_error else 2.0 * error
        share = importance[sample] / samples
        loss += share * (slope * (error - slope / 2) if clip_error else error**2)
        action_delta[sample, action] = state_delta[sample, 0] = -share * slope
        if per_action < len(layers):
            spread = state_delta[sample, 0] / masks[sample].sum()
            for other in range(masks.shape[1]):
                if masks[sample, other]:
                    action_delta[sample, other] -= spread

    deltas = [np.empty((0, 0), np.float32) for _ in traces]
    deltas[-1] = state_delta
    deltas[per_action] = action_delta  # Without dueling, this replaces the last entry.
    backward(layers, weights, traces, deltas, gradient)
    adam_and_soft_update(weights, target, gradient, mean, square, step, adam, tau)
    return loss, errors
