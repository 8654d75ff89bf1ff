"""Finding the names of a reward function's terms, by a little random play."""

import math
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from reward_schemes import RewardScheme, SchemeError
from reward_schemes.function import OWN, UNLISTED, RewardFunction
from reward_schemes.scheme import ONCE
from rlgames.core import lifetime
from rlgames.core.game import Game
from rlgames.core.metrics import TERM

# No payment depends on these limits, since a term that they miss is still paid.
STEPS, SECONDS = 1000, 2.0
MOST_TERMS = 50
_TAKEN_NAMES = ("steps", "return", "clipping", UNLISTED)
_TAKEN_PREFIXES = (OWN, ONCE, TERM, "potential ")


@dataclass
class _Found:
    function: RewardFunction  # While this is held, no other function can get the same `id`.
    terms: tuple[str, ...]

    def close(self) -> None:
        """It holds nothing open."""


def find_terms(game: Game, options: Any, function: RewardFunction) -> tuple[str, ...]:
    """The events that its terms become. A command plays only once for each function and game."""
    key = "terms", id(function.call), game.name, repr(options)
    return lifetime.shared(key, lambda: _Found(function, _play(game, options, function))).terms


def _play(game: Game, options: Any, function: RewardFunction) -> tuple[str, ...]:
    from rlgames.core.player import RandomPlayer  # These three bring numba.
    from rlgames.core.randomness import Stream
    from rlgames.core.rollout import Rollout

    reward = RewardScheme("none", function=RewardFunction(function.reference, function.call))
    with closing(game.simulator(options)) as simulator:
        rollout, deadline = Rollout(simulator, reward, Stream.LEARNER, 0, batch=1), math.inf
        for _ in range(STEPS):
            rollout.step(RandomPlayer().act(rollout.turn()))
            # The clock starts after the first step, which may have had to compile the game.
            deadline = min(deadline, time.monotonic() + SECONDS)
            if time.monotonic() > deadline:
                break
    if not simulator.repeats:  # It may heed only its first seed, which must not be this one.
        lifetime.close_all()
    names = [str(name) for name in rollout.reward_events.column_of_name]
    if len(names) > MOST_TERMS:
        raise SchemeError(f"{function.reference} gave {len(names)} terms; {MOST_TERMS} is the most")
    taken = {*(simulator.event_type.names or ()), *game.catalog(options).gauges, *_TAKEN_NAMES}
    return tuple(
        OWN + name if name in taken or name.startswith(_TAKEN_PREFIXES) or not name else name
        for name in dict.fromkeys(names)
    )
