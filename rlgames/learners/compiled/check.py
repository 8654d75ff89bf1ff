"""Whether a run may use the compiled update, which it may only if that changes no result.

The torch code must be unedited, the network must be of a kind that the copy covers, and the two
updates must agree on random batches. That comparison catches a game that has changed how its
network computes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.frames import NO_ACTION, Inputs
from rlgames.core.player import Player, Turn
from rlgames.learners.compiled.originals import edited_file
from rlgames.learners.compiled.update import CompiledUpdate
from rlgames.nn.encoder import Encoder
from rlgames.nn.networks import DenseNetwork, Stream
from rlgames.nn.replay import Batch

if TYPE_CHECKING:
    from rlgames.learners.dqn import Dqn

KNOWN_LAYERS = (DenseNetwork, Stream, nn.Sequential, nn.Linear, nn.LayerNorm, nn.ReLU)
RETURN_SIZES = (0.1, 3, 1000)  # Two losses may differ only on small errors, or only on large ones.
SAMPLES, TOLERANCE = 32, 1e-4


def compiled_update(dqn: Dqn) -> tuple[CompiledUpdate | None, str]:
    """The compiled update of a new `Dqn`, or None if it must use torch; and a line that says so."""
    if not (dqn.settings.compiled and _is_covered(dqn)):
        return None, "The update runs in torch."
    if file := edited_file():
        return None, f"The update runs in torch, because the code of {file} has been changed."
    compiled, random = CompiledUpdate(dqn), np.random.default_rng(0)
    for size in RETURN_SIZES:
        # Rounding now and then tips a ReLU or a tie differently in each, so there is a second try.
        if not any(_agree(dqn, compiled, random, size) for _ in range(2)):
            return None, "The update runs in torch, because it differs from the compiled one."
    return compiled, "The update runs compiled, after a check against the one in dqn.py."


def _is_covered(dqn: Dqn) -> bool:
    settings, body = dqn.settings, dqn.online.body
    return (
        all(type(part) in KNOWN_LAYERS or isinstance(part, Encoder) for part in body.modules())
        and body.action_stream[-1].out_features == body.actions
        and dqn.target.weights.is_cpu
        # Any method of a subclass might change the update, so a subclass always runs in torch.
        and type(dqn).__module__ == type(dqn.online).__module__ == "rlgames.learners.dqn"
        and not (settings.muon or settings.clip_gradient_norm or settings.clip_gradient_value)
    )


def _agree(dqn: Dqn, compiled: CompiledUpdate, random: np.random.Generator, size: float) -> bool:
    """Whether both updates choose the same actions, and take the same step on a random batch."""
    batch = _random_batch(dqn, random, size)
    noise = torch.from_numpy(random.normal(0, 0.05, len(dqn.target.weights)).astype(np.float32))
    expected = _trial_step(dqn, dqn.online.player(), dqn, batch, noise)
    found = _trial_step(dqn, compiled, compiled, batch, noise)
    return all((a - b).norm() <= TOLERANCE * a.norm() for a, b in zip(expected, found, strict=True))


def _trial_step(
    dqn: Dqn,
    player: Player | CompiledUpdate,
    update: Dqn | CompiledUpdate,
    batch: Batch[np.ndarray],
    noise: Tensor,
) -> list[Tensor]:
    """Return the actions, the loss, the errors and the change in each tensor; then undo it all."""
    adam = dqn.optimizer
    tensors = [adam.weights, dqn.target.weights, adam.mean, adam.square, adam.steps, adam.gradient]
    originals = [tensor.clone() for tensor in tensors]
    # As in the middle of a run, the target network differs and Adam's averages are not zero.
    dqn.target.weights.add_(noise)
    adam.mean.copy_(noise)
    adam.square.copy_(noise.square() + 0.01)
    adam.steps.add_(9)
    frames, previous_actions, masks = batch.inputs
    assert masks is not None
    turn = Turn(frames, previous_actions, masks, np.zeros(SAMPLES, np.uint64), np.empty(SAMPLES))
    results = [player.act(turn), *update.learn(batch, 0.01, 0.1)]
    for tensor, original in zip(tensors, originals, strict=True):
        results.append(tensor - original)
        tensor.copy_(original)
    return [torch.as_tensor(each).double() for each in results]


def _random_batch(dqn: Dqn, random: np.random.Generator, size: float) -> Batch[np.ndarray]:
    """A batch with returns of up to `size`, and with some illegal actions and some ended games."""
    space, count, history = dqn.task.observation_space, dqn.task.action_count, dqn.history
    actions = random.integers(count, size=SAMPLES)

    def inputs() -> Inputs[np.ndarray]:
        frames = random.normal(0, 2, (SAMPLES, history, *space.shape)).clip(space.low, space.high)
        masks = (random.random((SAMPLES, count)) < 0.7) | (np.arange(count) == actions[:, None])
        previous_actions = random.integers(NO_ACTION, count, (SAMPLES, history))
        return Inputs(frames.astype(space.dtype), previous_actions, masks)

    returns, discounts, weights = random.random((3, SAMPLES), np.float32)
    discounts[::4] = 0
    return Batch(
        slots=np.arange(SAMPLES),
        inputs=inputs(),
        actions=actions,
        returns=size * (2 * returns - 1),
        discounts=discounts,
        next_inputs=inputs(),
        weights=weights,
        labels=np.zeros((SAMPLES, 0), bool),
    )
