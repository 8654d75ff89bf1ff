"""What `Dqn.learn` does, in one kernel that works on the memory of the learner's own tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn

from rlgames.core.frames import Inputs
from rlgames.core.kernels import background_kernel, kernel
from rlgames.core.player import legal_actions
from rlgames.core.schedule import Clock
from rlgames.learners.by_hand.dense_kernels import LAYER, backward, forward
from rlgames.learners.by_hand.originals import is_edited
from rlgames.nn.compiler import Compiled
from rlgames.nn.networks import DenseNetwork, Stream
from rlgames.nn.replay import Batch
from rlgames.nn.steps import adam_kernel, move_toward_kernel

if TYPE_CHECKING:
    from rlgames.learners.dqn import Dqn

MOST_WEIGHTS = 16_000  # On a larger network, the compiled graph is as fast.
KNOWN_LAYERS = (Stream, nn.Sequential, nn.Linear, nn.ReLU)

# Kernels take plain tuples, because numba needs much longer to recognise a named one in each call.
Layout = tuple[np.ndarray, int]  # the layers, and where the action stream ends among them
Positions = tuple[np.ndarray, np.ndarray]  # the trunk's inputs, and the masks


def is_covered(dqn: Dqn) -> bool:
    """Whether the update by hand would do just what this learner's own does, and faster."""
    settings, body = dqn.settings, dqn.online.body
    return (
        # Any method of a subclass might change the update.
        type(dqn).__module__ == type(dqn.online).__module__ == "rlgames.learners.dqn"
        and type(body) is DenseNetwork
        and all(type(part) in KNOWN_LAYERS for part in nn.Sequential(*_chains(body)).modules())
        and all(each.requires_grad and each.is_cpu for each in body.parameters())
        and len(dqn.optimizer.weights) <= MOST_WEIGHTS
        and settings.compiled
        and settings.quantiles <= 1
        and not (settings.muon or settings.clip_gradient_norm or settings.clip_gradient_value)
        and not is_edited()
    )


class UpdateByHand:
    def __init__(self, dqn: Dqn) -> None:
        assert isinstance(dqn.online.body, DenseNetwork)
        self.dqn, self.body, adam = dqn, dqn.online.body, dqn.optimizer
        self.layout = _lay_out(self.body)
        tensors = adam.weights, dqn.target.weights, adam.mean, adam.square, adam.steps
        self.arrays = tuple(tensor.numpy() for tensor in tensors)
        self.compiled_encode = Compiled(self._encode, self.body)

    def _encode(self, *positions: Inputs[Tensor]) -> list[Tensor]:
        return [self.body.encode(each.frames, each.previous_actions) for each in positions]

    def job(self, samples: Batch[np.ndarray], updates: range, clock: Clock) -> Callable[[], None]:
        """Do all that needs Python now, so that the job itself is little more than the kernel."""
        dqn, settings, both = self.dqn, self.dqn.settings, (samples.inputs, samples.next_inputs)
        positions = tuple(
            (encoded.numpy(), legal_actions(each.masks, len(encoded), self.body.actions))
            for each, encoded in zip(both, self.compiled_encode(*both), strict=True)
        )
        taus = np.array([dqn.tau(update, clock) for update in updates])
        outcomes = samples.actions, samples.returns, samples.discounts, samples.weights
        choices = settings.double, settings.clip_error, settings.learning_rate.at(clock)
        learn = partial(_learn, self.layout, self.arrays, positions, outcomes, choices, taus)

        def job() -> None:
            losses, errors = learn()
            dqn.updates = updates[-1]
            dqn.record(samples.slots, losses, errors)

        return job


def _chains(network: DenseNetwork) -> list[nn.Sequential]:
    return [network.trunk, network.action_stream, network.state_stream or nn.Sequential()]


def _lay_out(network: DenseNetwork) -> Layout:
    """Describe the network's linear layers: the trunk, the action stream, then any state stream."""
    rows: list[tuple[int, int, int, int, bool]] = []

    def add(chain: nn.Sequential, source: int) -> int:
        """Add a chain that reads activation `source`, and return the number of its output."""
        for place, module in enumerate(chain):
            if isinstance(module, nn.Linear):
                sizes = (module.in_features, module.out_features)
                has_relu = place + 1 < len(chain)
                rows.append((source, *sizes, int(module.weight.storage_offset()), has_relu))
                source = len(rows)
        return source

    trunk, action_stream, state_stream = _chains(network)
    features = add(trunk, 0)
    per_action = add(action_stream, features)
    add(state_stream, features)
    return np.array(rows, LAYER), per_action


@kernel
def _q_values(
    layout: Layout, weights: np.ndarray, encoded: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    layers, per_action = layout
    activations = forward(layers, weights, encoded)
    values = activations[per_action].copy()
    if per_action < len(layers):  # A state stream follows, so this is a dueling network.
        for sample, row in enumerate(values):
            advantage, legal = np.float32(0), 0
            for action in range(len(row)):
                if masks[sample, action]:
                    advantage, legal = advantage + row[action], legal + 1
            shift = activations[-1][sample, 0] - advantage / np.float32(max(1, legal))
            for action in range(len(row)):
                row[action] += shift
    return values, activations


@kernel
def _advantages(layout: Layout, weights: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    """The action stream's outputs, which rank actions as Q-values do, but with less work."""
    layers, per_action = layout
    return forward(layers[:per_action], weights, encoded)[-1]


@kernel
def _best_legal(values: np.ndarray, masks: np.ndarray) -> np.ndarray:
    best = np.zeros(len(values), np.int64)
    for sample in range(len(values)):
        highest = -np.inf
        for action in range(values.shape[1]):
            if masks[sample, action] and values[sample, action] > highest:
                best[sample], highest = action, values[sample, action]
    return best


@background_kernel
def _learn(
    layout: Layout,
    arrays: tuple[np.ndarray, ...],
    positions: tuple[Positions, ...],
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    choices: tuple[bool, bool, float],
    taus: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Take an update for each of `taus`. Return each one's loss, and each sample's TD error."""
    weights, target, mean, square, steps = arrays
    (inputs, masks), (next_inputs, next_masks) = positions
    actions, returns, discounts, importance = outcomes
    double, clip_error, learning_rate = choices
    losses, errors = np.empty(len(taus)), np.empty(len(actions), np.float32)
    gradient, size = np.empty_like(weights), len(actions) // len(taus)
    for update, tau in enumerate(taus):
        start, end = update * size, (update + 1) * size
        best = _best(
            layout, weights, target, (next_inputs[start:end], next_masks[start:end]), double
        )
        targets = returns[start:end] + discounts[start:end] * best
        batch = inputs[start:end], masks[start:end], actions[start:end], importance[start:end]
        losses[update], errors[start:end] = _gradient(
            layout, weights, batch, targets, clip_error, gradient
        )
        adam_kernel(weights, gradient, mean, square, steps, learning_rate)
        if tau:
            move_toward_kernel(target, weights, tau)
    return losses, errors


@kernel
def _best(
    layout: Layout, weights: np.ndarray, target: np.ndarray, positions: Positions, double: bool
) -> np.ndarray:
    """The target network's value of the best legal action in each position."""
    inputs, masks = positions
    values, _ = _q_values(layout, target, inputs, masks)
    best = _best_legal(_advantages(layout, weights, inputs) if double else values, masks)
    return np.array([values[sample, best[sample]] for sample in range(len(best))])


@kernel
def _gradient(
    layout: Layout,
    weights: np.ndarray,
    batch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    targets: np.ndarray,
    clip_error: bool,
    gradient: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Fill `gradient`, and return the loss and the TD errors."""
    layers, per_action = layout
    inputs, masks, actions, importance = batch
    samples = len(actions)
    values, activations = _q_values(layout, weights, inputs, masks)

    # Each delta is the loss's gradient at an output, and `slope` is its derivative by the error.
    loss, errors = 0.0, np.empty(samples, np.float32)
    action_delta, state_delta = np.zeros_like(values), np.empty((samples, 1), np.float32)
    for sample, action in enumerate(actions):
        errors[sample] = error = targets[sample] - values[sample, action]
        slope = min(1.0, max(-1.0, error)) if clip_error else 2.0 * error
        share = importance[sample] / samples
        loss += share * (slope * (error - slope / 2) if clip_error else error**2)
        action_delta[sample, action] = state_delta[sample, 0] = -share * slope
        if per_action < len(layers):
            spread = state_delta[sample, 0] / masks[sample].sum()
            for other in range(masks.shape[1]):
                if masks[sample, other]:
                    action_delta[sample, other] -= spread

    deltas = [np.empty((0, 0), np.float32) for _ in activations]
    deltas[-1] = state_delta
    deltas[per_action] = action_delta  # Without dueling, this replaces the last entry.
    backward(layers, weights, activations, deltas, gradient)
    return loss, errors
