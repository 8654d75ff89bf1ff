"""Random play on one copy of an environment, and a record of what it gave."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.randomness import Stream, short_seed
from rlgames.games.gym import events
from rlgames.games.gym.description import Description
from rlgames.games.gym.instance import Copy, calling

# These seeds lie in a stream from which no training, validation or test episode comes.
FIRST_SEED = short_seed(Stream.LEARNER << 62)


class Record(NamedTuple):
    """One step of random play."""

    episode: int
    observation: np.ndarray  # before the step; flat, and in float64 so that nothing is rounded
    rewards: list[float]  # one, or the entries of a vector reward
    numbers: dict[events.Path, float]  # in `info`
    others: dict[events.Path, str]  # the type of each entry of `info` that is no number
    has_mask: bool
    ended: bool
    seconds: float
    reset_seconds: float  # of its episode


def random_play(copy: Copy, description: Description, seed: int = 0) -> Iterator[Record]:
    """Steps without end. On an environment that repeats, the same `seed` gives the same ones."""
    name, layout, actions = description.name, description.layout, description.actions
    generator = np.random.default_rng(seed)
    for episode in itertools.count():
        with calling(copy.global_generators):
            began = time.perf_counter()
            step = copy.reset(FIRST_SEED + 100_000 * seed + episode)
            reset_seconds = time.perf_counter() - began
        seen = layout.exact(step.observation, name)
        while not (step.terminated or step.truncated):
            has_mask = step.mask is not None
            legal = actions.legal(step.mask) if has_mask else np.ones(actions.count, bool)
            action = actions.unpack(actions.random(legal, generator))
            with calling(copy.global_generators):
                began = time.perf_counter()
                step = copy.step(action)
                seconds = time.perf_counter() - began
            if (rewards := events.reward_entries(step.reward)) is None:
                raise UserError(f"{name} gave {step.reward!r} as a reward")
            numbers, others = {}, {}
            for path, value in events.entries_of(step.info):
                if (number := events.as_number(value)) is None:
                    others[path] = type(value).__name__
                else:
                    numbers[path] = number
            ended = step.terminated or step.truncated
            yield Record(
                episode, seen, rewards, numbers, others, has_mask, ended, seconds, reset_seconds
            )
            seen = layout.exact(step.observation, name)
