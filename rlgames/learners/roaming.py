"""Exploration for a learner that has met nothing to learn from.

Single random moves cancel out, and stay near the start. Held ones travel (Dabney et al., 2021).
"""

import numpy as np

from rlgames.core.learner import Transition
from rlgames.core.randomness import derive_each
from rlgames.core.storage import Arrays

ENOUGH_NEWS = 20
LONGEST_HOLD = 6  # as a power of two


class Roaming:
    """News is a step that ends the game, or pays otherwise than the first step did."""

    def __init__(self, key: np.uint64, envs: int, after: int) -> None:
        self.keys, self.after = derive_each(np.full(envs, key), np.arange(envs)), after
        self.first_reward_and_news = np.array([np.inf, 0])

    def observe(self, step: Transition) -> None:
        seen = self.first_reward_and_news
        if self.after and seen[1] < ENOUGH_NEWS:
            seen[0] = step.rewards[0] if np.isinf(seen[0]) else seen[0]
            seen[1] += np.count_nonzero((step.rewards != seen[0]) | (step.events["terminated"] > 0))

    def is_due(self, steps: int) -> bool:
        return 0 < self.after <= steps and self.first_reward_and_news[1] < ENOUGH_NEWS

    def held_keys(self, steps: int) -> np.ndarray:
        """A key for each game. In each stretch of 64 moves, it changes every 1, 2, 4... or 64."""
        stretch, move = divmod(steps // len(self.keys), 2**LONGEST_HOLD)
        keys = derive_each(self.keys, np.full(len(self.keys), stretch))
        return derive_each(keys, move >> (keys % np.uint64(LONGEST_HOLD + 1)).astype(np.int64))

    def state(self) -> Arrays:
        return {"seen": self.first_reward_and_news} if self.after else {}

    def restore(self, state: Arrays) -> None:
        for name, array in self.state().items():
            array[:] = state[name]
