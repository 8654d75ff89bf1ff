"""Flappy Bird over a batch. An observation is one 84x84 mask."""

import numpy as np
from gymnasium.spaces import Box

from reward_schemes import Events
from reward_schemes.flappy import CATALOG
from rlgames.core.kernels import kernel
from rlgames.core.simulator import Observation, Simulator, event_type
from rlgames.games.flappy.options import Options
from rlgames.games.flappy.rules import FLAP, STATE, alignment, new_game, play_frame
from rlgames.games.flappy.scripted import Planner
from rlgames.games.flappy.silhouette import draw_silhouette
from rlgames.games.flappy.vision import SIDE


class FlappySimulator(Simulator):
    action_count = 2
    event_type = event_type(CATALOG)

    def __init__(self, options: Options) -> None:
        self.options = options
        self.observation_space = Box(0, 255, (SIDE, SIDE), np.uint8)

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), STATE)
        _start(state, seeds)
        return state

    def observe(self, state: np.ndarray) -> Observation:
        return Observation(self.see(state), np.ones((len(state), self.action_count), bool))

    def see(self, state: np.ndarray) -> np.ndarray:
        masks = np.zeros((len(state), SIDE, SIDE), np.uint8)
        _draw(state, masks)
        return masks

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        _advance(state, actions, events, self.options.frames_per_decision, self.options.max_pipes)

    def labels(self, state: np.ndarray) -> np.ndarray:
        return Planner(self.options.frames_per_decision).safe_actions(state)


@kernel
def _start(state: np.ndarray, seeds: np.ndarray) -> None:
    for row, game in enumerate(state):
        new_game(game, seeds[row])


@kernel
def _draw(state: np.ndarray, masks: np.ndarray) -> None:
    for row, game in enumerate(state):
        draw_silhouette(game, masks[row])


@kernel
def _advance(
    state: np.ndarray, actions: np.ndarray, events: Events, frames: int, max_pipes: int
) -> None:
    for row, game in enumerate(state):
        happened = events[row]
        happened.alignment_before = alignment(game)
        for frame in range(frames):
            play_frame(game, frame == 0 and actions[row] == FLAP, happened)
            happened.truncated = game.score >= max_pipes and not happened.terminated
            if happened.terminated or happened.truncated:
                break
        happened.alignment_after = alignment(game)
