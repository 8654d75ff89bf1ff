"""Plants vs. Zombies over a batch. A step is one decision and the ticks until the next."""

import numpy as np
from gymnasium.spaces import Box

from reward_schemes import Events
from reward_schemes.pvz import CATALOG
from rlgames.core.kernels import kernel
from rlgames.core.randomness import derive_each, uniform_each
from rlgames.core.simulator import Observation, Simulator, event_type
from rlgames.games.pvz.observation import CEILING, SIZE, observe, zombie_distance
from rlgames.games.pvz.options import Options
from rlgames.games.pvz.pieces import ACTIONS, STATE, WAIT, kind_and_cell
from rlgames.games.pvz.rules import can_plant, plant, play_tick

NEVER = -1000  # This is the tick of the last blast in a cell that has had none.
ENDLESS_SHARE = 0.7  # Under `mixed_games`, this share of the games is endless.


class PvzSimulator(Simulator):
    """If `mixed`, each game draws its own difficulty and may be endless, as in training."""

    action_count = ACTIONS
    has_masks = True
    event_type = event_type(CATALOG)
    hashes_seeds = True

    def __init__(self, options: Options, mixed: bool = False) -> None:
        self.options, self.mixed = options, mixed
        self.observation_space = Box(0, CEILING, (SIZE,), np.float16)

    def for_training(self) -> Simulator:
        return PvzSimulator(self.options, self.options.mixed_games)

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), STATE)
        state["difficulty"], state["endless"] = self.options.difficulty, self.options.endless
        if self.mixed:
            state["difficulty"] = 1 + np.floor(10 * uniform_each(seeds, 1))
            state["endless"] = uniform_each(seeds, 2) < ENDLESS_SHARE
        state["sun"], state["plants"]["blasted_at"] = self.options.starting_sun, NEVER
        self.redraw_hidden(state, seeds)
        return state

    def redraw_hidden(self, state: np.ndarray, keys: np.ndarray) -> None:
        state["rng"] = derive_each(keys, np.zeros(len(keys), np.int64))

    def observe(self, state: np.ndarray) -> Observation:
        observations = np.zeros((len(state), SIZE), np.float32)
        masks = np.zeros((len(state), ACTIONS), bool)
        _observe(state, observations, masks)
        return Observation(observations.astype(np.float16), masks)

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        _advance(state, actions, events, self.options.decision_ticks, self.options.skip_waits)


@kernel
def _observe(state: np.ndarray, observations: np.ndarray, masks: np.ndarray) -> None:
    for row, game in enumerate(state):
        observe(game, observations[row], masks[row])


@kernel
def _advance(
    state: np.ndarray, actions: np.ndarray, events: Events, decision_ticks: int, skip_waits: bool
) -> None:
    for row, game in enumerate(state):
        happened = events[row]
        happened.distance_before = zombie_distance(game)
        if actions[row] != WAIT:
            kind, cell = kind_and_cell(actions[row])
            plant(game, kind, cell, happened)
        while not (happened.terminated or happened.truncated):
            play_tick(game, happened)
            if int(happened.tick) % decision_ticks == 0 and (can_plant(game) or not skip_waits):
                break
        happened.distance_after = zombie_distance(game)
