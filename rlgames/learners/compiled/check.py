"""Whether a run may use the compiled update, which it may only if that changes no result.

The torch code must be unedited, the network must be of a kind that the copy covers, and the two
updates must agree on random batches. The last finds what a game has done to its own network.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from rlgames.core.player import Turn
from rlgames.learners.compiled.originals import edited_file
from rlgames.learners.compiled.update import CompiledUpdate
from rlgames.nn.encoder import Encoder
from rlgames.nn.networks import DenseNetwork, Stream
from rlgames.nn.replay import Batch

KNOWN_LAYERS = (DenseNetwork, Stream, nn.Sequential, nn.Linear, nn.LayerNorm, nn.ReLU)
RETURN_SIZES = (0.1, 3, 1000)  # two losses may differ only on small errors, or only on large ones
SAMPLES, TOLERANCE = 32, 1e-4


def accelerate(dqn: Any) -> tuple[CompiledUpdate | None, str]:
    """The compiled update of a new `Dqn` or None, and a line that says which."""
    settings, body = dqn.settings, dqn.online.body
    covered = (
        all(type(part) in KNOWN_LAYERS or isinstance(part, Encoder) for part in body.modules())
        and body.action_stream[-1].out_features == body.actions
        and dqn.target.weights.is_cpu
        # Any method of a subclass might change the update, so it always runs in torch.
        and type(dqn).__module__ == type(dqn.online).__module__ == "rlgames.learners.dqn"
        and not (settings.muon or settings.clip_gradient_norm or settings.clip_gradient_value)
    )
    if not (settings.compiled and covered):
        return None, "The update runs in torch."
    if file := edited_file():
        return None, f"The update runs in torch, because the code of {file} has been changed."
    compiled, random = CompiledUpdate(dqn), np.random.default_rng(0)
    # A second batch, because rounding now and then tips a ReLU or a tie one way in each.
    if all(any(_agree(dqn, compiled, random, size) for _ in range(2)) for size in RETURN_SIZES):
        return compiled, "The update runs compiled, after a check against the one in dqn.py."
    return None, "The update runs in torch, because it differs from the compiled one."


def _agree(dqn: Any, compiled: CompiledUpdate, random: np.random.Generator, size: float) -> bool:
    """Take the same step with both, as if in the middle of a run, and leave no trace of it."""
    adam, batch = dqn.optimizer, _random_batch(dqn, random, size)
    tensors = [adam.weights, dqn.target.weights, adam.mean, adam.square, adam.steps, adam.gradient]
    originals = [tensor.clone() for tensor in tensors]
    noise = torch.from_numpy(random.normal(0, 0.05, len(adam.weights)).astype(np.float32))
    midway = [originals[0], originals[0] + noise, noise, noise.square() + 0.01, adam.steps + 9]
    turn, results = Turn(*batch[1:4], np.zeros(SAMPLES, np.uint64), np.empty(SAMPLES)), []
    for player, update in ((dqn.online.player(), dqn), (compiled, compiled)):
        for tensor, value in zip(tensors, midway, strict=False):
            tensor.copy_(value)
        outcome = [player.act(turn), *update.learn(batch, 0.01, 0.1)]
        changes = [tensor - value for tensor, value in zip(tensors, originals, strict=True)]
        results.append([torch.as_tensor(each).double() for each in (*outcome, *changes)])
    for tensor, value in zip(tensors, originals, strict=True):
        tensor.copy_(value)
    return all((a - b).norm() <= TOLERANCE * a.norm() for a, b in zip(*results, strict=True))


def _random_batch(dqn: Any, random: np.random.Generator, size: float) -> Batch:
    space, actions, history = dqn.task.observation_space, dqn.task.action_count, dqn.history
    chosen = random.integers(actions, size=SAMPLES)

    def inputs() -> tuple[np.ndarray, ...]:
        frames = random.normal(0, 2, (SAMPLES, history, *space.shape)).clip(space.low, space.high)
        masks = (random.random((SAMPLES, actions)) < 0.7) | (np.arange(actions) == chosen[:, None])
        return frames.astype(space.dtype), random.integers(-1, actions, (SAMPLES, history)), masks

    returns, discounts, weights = random.random((3, SAMPLES), np.float32)
    discounts[::4] = 0
    outcomes = chosen, size * (2 * returns - 1), discounts
    labels = np.zeros((SAMPLES, 0), bool)
    return Batch._make((np.arange(SAMPLES), *inputs(), *outcomes, *inputs(), weights, labels))
