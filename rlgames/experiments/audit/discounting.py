"""Playing only as far as a discounted return still depends on what happens."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rlgames.core.learner import Transition
from rlgames.core.player import Turn
from rlgames.core.rollout import Rollout

NEGLIGIBLE_DISCOUNT = 0.01


class DiscountedStep(NamedTuple):
    """One step of each game in progress. Each array has the shape (games,)."""

    episodes: np.ndarray  # These are the numbers of the games' episodes.
    discounts: np.ndarray  # The step's reward counts this much in its episode's return.
    transition: Transition


def discounted_steps(
    rollout: Rollout,
    act: Callable[[np.ndarray, Turn], np.ndarray],
    gamma: float,
    first_steps: np.ndarray,
) -> Iterator[DiscountedStep]:
    """Play the rollout's episodes, until the discount is negligible in all that have not ended.

    `act` is given the episodes' numbers and the turn. `first_steps` has, for each episode, the step
    at which its return begins. Earlier steps are played, and have the discount 0.
    """
    discounts = np.ones(len(first_steps))
    while rollout.playing:
        episodes = rollout.rows.episodes.copy()
        all_begun = rollout.started == len(first_steps)
        if all_begun and discounts[episodes].max() <= NEGLIGIBLE_DISCOUNT:
            return
        counts = rollout.rows.steps >= first_steps[episodes]
        transition = rollout.step(act(episodes, rollout.turn()), gamma).transition
        yield DiscountedStep(episodes, np.where(counts, discounts[episodes], 0), transition)
        discounts[episodes[counts]] *= gamma ** transition.events["elapsed"][counts]
