"""What training is told about every action of a position. No policy sees any of it."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from rlgames.core.simulator import Simulator
from rlgames.runs.config import Config


class Labels(NamedTuple):
    """Each is (samples, actions)."""

    safe: Tensor
    chances: Tensor  # what the network's chance of safety should be
    rewards: Tensor | None


def label(config: Config, simulator: Simulator, state: np.ndarray) -> np.ndarray:
    """A row for each game, as replay stores it."""
    settings, safe = config.learner, simulator.labels(state)
    if not (settings.exact_odds or settings.dense_rewards):
        return safe
    planes = [safe, simulator.odds(state) if settings.exact_odds else safe]
    if settings.dense_rewards:
        planes.append(_every_reward(config, simulator, state))
    return np.stack(planes, axis=1, dtype=np.float16)


def unpack(stored: Tensor) -> Labels:
    if stored.dim() == 2:
        return Labels(stored, stored.float(), None)
    safe, chances, *rewards = stored.float().unbind(dim=1)
    return Labels(safe.bool(), chances, rewards[0] if rewards else None)


def _every_reward(config: Config, simulator: Simulator, state: np.ndarray) -> np.ndarray:
    """Each action, tried on its own copy of the game."""
    actions = np.arange(simulator.action_count)
    rewards = np.empty((len(state), len(actions)))
    opaque = state.view((np.void, state.itemsize))  # copies far faster than a record
    for row in range(len(state)):  # the copies of all games at once could take gigabytes
        copies = opaque[row : row + 1].repeat(len(actions)).view(state.dtype)
        rewards[row] = config.reward(simulator.step(copies, actions), 0.0)
    return rewards.clip(-1, 1) if config.learner.clip_reward else rewards
