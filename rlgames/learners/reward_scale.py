"""One divisor that brings any reward scheme's values near 1, keeping the ratios of its terms."""

import numpy as np

from rlgames.core.learner import Transition
from rlgames.core.storage import Arrays

ASSUMED_STEPS = 1_000_000  # An adopted scale weighs as much as this many observed steps.


class RewardScale:
    """The root mean square, over all training so far, of each episode's discounted reward sum.

    A rare, large reward hardly moves that. With a `ceiling`, the divisor is at least large enough
    to bring every such sum within it.
    """

    def __init__(self, envs: int, ceiling: float = 0) -> None:
        self.ceiling, self.running, self.largest = ceiling, np.zeros(envs), np.zeros(1)
        self.squares_and_count = np.zeros(2)

    @property
    def value(self) -> float:
        squares, count = self.squares_and_count
        least = self.largest[0] / self.ceiling if self.ceiling else 0
        return float(max(np.sqrt(squares / count), least)) if squares else 1.0

    def observe(self, step: Transition, gamma: float, limit: float = np.inf) -> None:
        """Count a step of each game, with its reward held within ±`limit`."""
        self.running *= np.where(step.first, 0, gamma ** step.events["elapsed"])
        self.running += step.rewards.clip(-limit, limit)
        self.squares_and_count += np.square(self.running).sum(), len(self.running)
        if self.ceiling:
            self.largest[0] = max(self.largest[0], abs(self.running).max())

    def assume(self, value: float) -> None:
        """Start from the scale under which adopted weights were trained."""
        self.squares_and_count[:] = ASSUMED_STEPS * value**2, ASSUMED_STEPS

    def state(self) -> Arrays:
        state = {"running": self.running, "squares_and_count": self.squares_and_count}
        return {**state, "largest": self.largest} if self.ceiling else state

    def restore(self, state: Arrays) -> None:
        for name, array in self.state().items():
            array[:] = state[name]
