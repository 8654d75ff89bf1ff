"""Playing a fixed set of episodes to their ends."""

from collections.abc import Callable

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.metrics import Totals
from rlgames.core.player import Player
from rlgames.core.progress import ProgressLines
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout, Step
from rlgames.core.simulator import Simulator

# Observation entries in a batch: enough to hide Python's overhead, few enough to stay in cache.
_BATCH_ENTRIES = 2**15


def play_episodes(
    simulator: Simulator,
    player: Player,
    reward: RewardScheme,
    episodes: int,
    seed: int = 0,
    stream: Stream = Stream.EVALUATION,
    batch: int | None = None,
    watch: Callable[[np.ndarray, Step], object] | None = None,
    gamma: float = 1.0,
    title: str = "Playing",
) -> Totals:
    """The totals of each episode, in the order of their numbers.

    `watch` is told of each step: the numbers of the episodes, and the `Step`. A potential is
    shaped with `gamma`. If play is slow, lines under the `title` say how far it has come.
    """
    entries = int(np.prod(simulator.observation_space.shape))
    batch = batch or max(player.smallest_batch, _BATCH_ENTRIES // entries)
    rollout = Rollout.of(player, simulator, reward, stream, seed, batch, episodes)
    totals = np.zeros(episodes, rollout.totals_type)
    lines, steps, ended = ProgressLines(title), 0, 0
    while rollout.playing:
        numbers = rollout.rows.episodes.copy()
        step = rollout.step(player.act(rollout.turn()), gamma)
        if watch:
            watch(numbers, step)
        totals[step.episodes] = step.totals
        steps, ended = steps + len(numbers), ended + len(step.episodes)
        lines.update(ended / episodes, steps)
    return totals
