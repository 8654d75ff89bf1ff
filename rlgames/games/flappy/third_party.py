"""flappy-bird-gymnasium as a simulator, seen through its rendered frames."""

import importlib.util
from typing import Any

import numpy as np

from reward_schemes import Events
from rlgames.core.errors import UserError
from rlgames.core.kernels import Record
from rlgames.games.flappy.options import Options
from rlgames.games.flappy.rules import IDLE, STATE, alignment, near_miss
from rlgames.games.flappy.simulator import FlappySimulator
from rlgames.games.flappy.vision import mask_of

# Its positions are mirrored into our own fields, for the planner and the potential.
MIRROR = np.dtype([*STATE.descr, ("env", object), ("pictures", object)])
EVENT_OF_REWARD = {-1: "crash", -0.5: "above", 1: "pipe", 0.1: "alive"}
# Without --no-deps, pip would also install pygame, whose files overwrite those of pygame-ce.
INSTALL = "pip install --no-deps flappy-bird-gymnasium==0.4.0 opencv-python-headless"


class ThirdPartySimulator(FlappySimulator):
    """Steps one environment of flappy-bird-gymnasium for each game."""

    external = True
    largest_batch = 64

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        importlib.import_module("rlgames.drawing")  # This silences pygame's greeting.
        if not all(map(importlib.util.find_spec, ("flappy_bird_gymnasium", "cv2"))):
            raise UserError(f"this needs the third-party game; run: {INSTALL}")
        self.make = importlib.import_module("flappy_bird_gymnasium").FlappyBirdEnv

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), MIRROR)
        for game, seed in zip(state, seeds.tolist(), strict=True):
            game["env"] = env = self.make(
                render_mode="rgb_array",
                use_lidar=False,
                normalize_obs=False,
                background=self.options.background,
                score_limit=self.options.max_pipes,
            )
            _mirror(game, *env.reset(seed=seed))
            game["pictures"] = [env.render()]
        return state

    def see(self, state: np.ndarray) -> np.ndarray:
        return np.array([mask_of(pictures[-1]) for pictures in state["pictures"]])

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        for game, action, happened in zip(state, actions.tolist(), events, strict=True):
            happened["alignment_before"] = alignment(_ours(game))
            happened["flap"] = action != IDLE
            env, pictures, frames = game["env"], [], self.options.frames_per_decision
            for frame in range(frames):
                features, reward, crashed, capped, info = env.step(IDLE if frame else action)
                happened[EVENT_OF_REWARD[reward]] += 1
                happened["crash_pipe"] = crashed and info["score"] > game["score"]
                happened["elapsed"] += 1
                happened["terminated"], happened["truncated"] = crashed, capped and not crashed
                game["frame"] += 1
                _mirror(game, features, info)
                happened["near_miss"] += near_miss(_ours(game))
                # Rendering is slow, and a policy needs only the last frame of a step.
                if self.watched or crashed or capped or frame == frames - 1:
                    pictures.append(env.render())
                if crashed or capped:
                    break
            game["pictures"], happened["alignment_after"] = pictures, alignment(_ours(game))


def _mirror(game: Record, features: np.ndarray, info: dict[str, Any]) -> None:
    """Copy the third-party game's positions into our own fields."""
    pipes, bird = np.split(features, [9])
    game["pipe_x"], game["gap_y"], _ = pipes.reshape(3, 3).T  # The third is each gap's bottom.
    game["y"], game["speed"], game["angle"] = bird
    game["score"] = info["score"]


def _ours(game: Record) -> Record:
    """A game's record without its objects, which kernels cannot take."""
    return np.array([tuple(game[name] for name in STATE.names or ())], STATE)[0]
