"""The DQN update for small dense networks, compiled, where torch's time would go to overhead.

It works on the memory of the torch networks, so policies and checkpoints are the same for both.
"""

from typing import Any

import numpy as np
from torch import nn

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

# The layers, the scale of a frame, and which activation holds the per-action outputs.
Layout = tuple[np.ndarray, np.ndarray, int]
# Frames, previous actions and masks.
Inputs = tuple[np.ndarray, np.ndarray, np.ndarray]


class CompiledUpdate:
    def __init__(self, dqn: Any) -> None:
        self.settings, self.layout, adam = dqn.settings, _lay_out(dqn.online.body), dqn.optimizer
        tensors = (adam.weights, dqn.target.weights, adam.gradient, adam.mean, adam.square)
        self.arrays = tuple(tensor.numpy() for tensor in tensors)
        self.steps, self.encoder = adam.steps.numpy(), dqn.online.body.encoder
        self.encoding = self.encoder and tuple(buffer.numpy() for buffer in self.encoder.buffers())

    def encoded(self, frames: np.ndarray) -> np.ndarray:
        return self.encoder.compiled(frames, *self.encoding) if self.encoder else frames

    def act(self, turn: Turn) -> np.ndarray:
        inputs = self.encoded(turn.frames), turn.previous_actions, turn.masks
        return _greedy(self.layout, self.arrays[0], inputs)

    def learn(self, batch: Batch, learning_rate: float, tau: float) -> tuple[float, np.ndarray]:
        self.steps += 1
        return _learn(
            self.layout,
            self.arrays,
            (self.encoded(batch.frames), batch.previous_actions, batch.masks),
            (self.encoded(batch.next_frames), batch.next_previous_actions, batch.next_masks),
            (batch.actions, batch.returns, batch.discounts, batch.weights),
            (self.settings.double, self.settings.clip_error),
            float(self.steps),
            (learning_rate, *ADAM_BETAS, ADAM_EPSILON),
            tau,
        )


def _lay_out(network: DenseNetwork) -> Layout:
    rows: list[tuple[int, int, int, int, bool, bool]] = []

    def add(chain: nn.Sequential, source: int) -> int:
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
def _encode(scale: np.ndarray, inputs: Inputs) -> np.ndarray:
    frames, previous_actions, masks = inputs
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
    if per_action < len(layers):
        for sample, row in enumerate(values):
            advantage, legal = np.float32(0), 0
            for action in range(len(row)):
                advantage += row[action] * masks[sample, action]
                legal += masks[sample, action]
            shift = traces[-1][0][sample, 0] - advantage / np.float32(max(1, legal))
            for action in range(len(row)):
                row[action] += shift
    return values, traces


@kernel
def _advantages(layout: Layout, weights: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    """They rank the actions as Q-values do, without the work of the value stream."""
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
def _greedy(layout: Layout, weights: np.ndarray, inputs: Inputs) -> np.ndarray:
    return _best_legal(_advantages(layout, weights, _encode(layout[1], inputs)), inputs[2])


@kernel
def _learn(
    layout: Layout,
    arrays: tuple[np.ndarray, ...],
    current: Inputs,
    following: Inputs,
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    switches: tuple[bool, bool],
    step: float,
    adam: tuple[float, float, float, float],
    tau: float,
) -> tuple[float, np.ndarray]:
    layers, scale, per_action = layout
    weights, target, gradient, mean, square = arrays
    actions, returns, discounts, importance = outcomes
    double, clip_error = switches
    masks, next_masks, samples = current[2], following[2], len(actions)

    encoded = _encode(scale, following)
    valued, _ = _q_values(layout, target, encoded, next_masks)
    chooser = _advantages(layout, weights, encoded) if double else valued
    best = _best_legal(chooser, next_masks)
    values, traces = _q_values(layout, weights, _encode(scale, current), masks)

    loss, errors = 0.0, np.empty(samples, np.float32)
    action_delta, state_delta = np.zeros_like(values), np.empty((samples, 1), np.float32)
    for sample, action in enumerate(actions):
        goal = returns[sample] + discounts[sample] * valued[sample, best[sample]]
        errors[sample] = error = goal - values[sample, action]
        pull = min(1.0, max(-1.0, error)) if clip_error else 2.0 * error
        share = importance[sample] / samples
        loss += share * (pull * (error - pull / 2) if clip_error else error**2)
        action_delta[sample, action] = state_delta[sample, 0] = -share * pull
        if per_action < len(layers):
            spread = state_delta[sample, 0] / masks[sample].sum()
            for other in range(masks.shape[1]):
                action_delta[sample, other] -= spread * masks[sample, other]

    deltas = [np.empty((0, 0), np.float32) for _ in traces]
    deltas[-1] = state_delta
    deltas[per_action] = action_delta  # without dueling, this is the last one
    backward(layers, weights, traces, deltas, gradient)
    adam_and_soft_update(weights, target, gradient, mean, square, step, adam, tau)
    return loss, errors
