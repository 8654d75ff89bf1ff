"""Exploration that lasts for more than a step, for rewards that are hard to find.

Single random moves cancel each other out, and leave an agent near where it started. A random move
that is repeated for many steps takes it much farther.
"""

import math

import numpy as np

from rlgames.core.learner import Transition
from rlgames.core.randomness import derive_each, normal_rows
from rlgames.core.storage import Arrays

ENOUGH_INFORMATIVE_STEPS = 20
LONGEST_REPEAT_POWER = 6  # A move is repeated at most 2**6 times.


class ExtendedExploration:
    """Temporally extended epsilon-greedy (Dabney et al., 2021), for numbered actions.

    It says when a learner should repeat random moves, and gives the keys that make them repeat.
    It starts after `after` steps, or never if that is 0, and lasts until enough steps have been
    informative. A step is informative if it ends the game, or if its reward differs from that of
    the run's first step.
    """

    def __init__(self, key: np.uint64, envs: int, after: int) -> None:
        self.keys, self.after = derive_each(np.full(envs, key), np.arange(envs)), after
        self.first_reward, self.informative_steps = np.inf, 0  # No reward has been seen yet.

    def observe(self, step: Transition) -> None:
        if not self.after or self.informative_steps >= ENOUGH_INFORMATIVE_STEPS:
            return
        if np.isinf(self.first_reward):
            self.first_reward = step.rewards[0]
        informative = (step.rewards != self.first_reward) | (step.events["terminated"] > 0)
        self.informative_steps += int(informative.sum())

    def is_active(self, steps: int) -> bool:
        return 0 < self.after <= steps and self.informative_steps < ENOUGH_INFORMATIVE_STEPS

    def repeating_keys(self, steps: int) -> np.ndarray:
        """A key for each game, which stays the same for as long as its move should be repeated.

        For each block of 64 moves, a game draws how often its key changes: every 1, 2, 4... or 64.
        """
        block, move = divmod(steps // len(self.keys), 2**LONGEST_REPEAT_POWER)
        keys = derive_each(self.keys, np.full(len(self.keys), block))
        powers = (keys % np.uint64(LONGEST_REPEAT_POWER + 1)).astype(np.int64)
        return derive_each(keys, move >> powers)

    def state(self) -> Arrays:
        if not self.after:
            return {}
        return {"seen": np.array([self.first_reward, self.informative_steps])}

    def restore(self, state: Arrays) -> None:
        if self.after:
            self.first_reward, informative_steps = state["seen"]
            self.informative_steps = int(informative_steps)


class ActionNoise:
    """Normal noise for continuous actions. It is new in each step, or in some games it drifts.

    Drifting noise is a sum of draws that last for 8, 16 and 32 steps, so it follows from the step's
    number alone. Eberhard et al. (2023) show why noise that is correlated in time explores further.
    It also turns a running robot on its back, so it stops once enough steps have been paid.
    """

    def __init__(self, key: np.uint64, envs: int, entries: int) -> None:
        self.envs, self.entries, self.paid_steps = envs, entries, 0
        self.durations = np.repeat([1, 8, 16, 32], envs)
        self.keys = derive_each(np.full(len(self.durations), key), np.arange(len(self.durations)))

    def observe(self, step: Transition) -> None:
        self.paid_steps += int((step.rewards > 0).sum())

    def at(self, steps: int, share: float) -> np.ndarray:
        """Noise as (envs, entries), which drifts in that `share` of the games."""
        keys = derive_each(self.keys, steps // self.envs // self.durations)
        draws = normal_rows(keys, self.entries).reshape(-1, self.envs, self.entries)
        noise, drifting = draws[0], math.ceil(share * self.envs)
        if self.paid_steps < ENOUGH_INFORMATIVE_STEPS:
            noise[:drifting] = draws[1:, :drifting].sum(axis=0)
        return noise
