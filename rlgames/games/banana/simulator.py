"""Banana's rules and observation, over a batch."""

import numpy as np
from gymnasium.spaces import Box

from reward_schemes import Events
from reward_schemes.banana import CATALOG
from rlgames.core.kernels import kernel
from rlgames.core.simulator import Observation, Simulator, event_type
from rlgames.games.banana.observation import look, yellow_nearness
from rlgames.games.banana.rules import STATE, new_game, play_step

TOP_SPEED = 13.0


class BananaSimulator(Simulator):
    """Our own simulator of the arena, which needs no Unity."""

    action_count = 4
    event_type = event_type(CATALOG)
    hashes_seeds = True

    def __init__(self) -> None:
        low, high = [0] * 35 + [-TOP_SPEED] * 2, [1] * 35 + [TOP_SPEED] * 2
        self.observation_space = Box(np.array(low, np.float32), np.array(high, np.float32))

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), STATE)
        _start(state, seeds)
        return state

    def observe(self, state: np.ndarray) -> Observation:
        return Observation(
            state["observation"].copy(), np.ones((len(state), self.action_count), bool)
        )

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        _advance(state, actions, events)


@kernel
def _start(state: np.ndarray, seeds: np.ndarray) -> None:
    for row, game in enumerate(state):
        new_game(game, seeds[row])
        look(game)


@kernel
def _advance(state: np.ndarray, actions: np.ndarray, events: Events) -> None:
    for row, game in enumerate(state):
        events[row].nearness_before = yellow_nearness(game.observation)
        play_step(game, actions[row], events[row])
        look(game)
        events[row].nearness_after = yellow_nearness(game.observation)
