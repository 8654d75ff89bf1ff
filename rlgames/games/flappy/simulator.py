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
from rlgames.games.flappy.silhouette import OUR_LOOK, draw_silhouette, varied_look
from rlgames.games.flappy.vision import SIDE


class FlappySimulator(Simulator):
    """Our own simulator. `zigzag` and `varied_looks` make the harder game of training."""

    action_count = 2
    event_type = event_type(CATALOG)
    hashes_seeds = True

    def __init__(self, options: Options, zigzag: float = 0, varied_looks: bool = False) -> None:
        self.options, self.zigzag, self.varied_looks = options, float(zigzag), varied_looks
        self.observation_space = Box(0, 255, (SIDE, SIDE), np.uint8)

    def for_training(self) -> Simulator:
        options = self.options
        if self.external:
            return self
        return FlappySimulator(options, options.zigzag, options.varied_looks)

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), STATE)
        _start(state, seeds, self.zigzag)
        return state

    def observe(self, state: np.ndarray) -> Observation:
        return Observation(self.see(state), np.ones((len(state), self.action_count), bool))

    def see(self, state: np.ndarray) -> np.ndarray:
        """Each game's mask, with the shape (games, 84, 84)."""
        masks = np.zeros((len(state), SIDE, SIDE), np.uint8)
        _draw(state, masks, self.varied_looks)
        return masks

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        frames, max_pipes = self.options.frames_per_decision, self.options.max_pipes
        _advance(state, actions, events, frames, max_pipes, self.zigzag)

    def labels(self, state: np.ndarray) -> np.ndarray:
        return Planner(self.options.frames_per_decision).safe_actions(state)


@kernel
def _start(state: np.ndarray, seeds: np.ndarray, zigzag: float) -> None:
    for row, game in enumerate(state):
        new_game(game, seeds[row], zigzag)


@kernel
def _draw(state: np.ndarray, masks: np.ndarray, varied_looks: bool) -> None:
    for row, game in enumerate(state):
        draw_silhouette(game, masks[row], varied_look(game.rng) if varied_looks else OUR_LOOK)


@kernel
def _advance(
    state: np.ndarray,
    actions: np.ndarray,
    events: Events,
    frames: int,
    max_pipes: int,
    zigzag: float,
) -> None:
    for row, game in enumerate(state):
        happened = events[row]
        happened.alignment_before = alignment(game)
        for frame in range(frames):
            play_frame(game, frame == 0 and actions[row] == FLAP, happened, zigzag)
            happened.truncated = game.score >= max_pipes and not happened.terminated
            if happened.terminated or happened.truncated:
                break
        happened.alignment_after = alignment(game)
