"""The frame stack: the last observations of each game, and the actions that led to them.

An episode's first observation stands for all earlier ones.
"""

from typing import NamedTuple

import numpy as np

NO_ACTION = -1


class FrameStack(NamedTuple):
    frames: np.ndarray  # (games, history, *observation shape), oldest first
    previous_actions: np.ndarray  # (games, history); NO_ACTION for an episode's first frame

    @classmethod
    def start(cls, observations: np.ndarray, history: int) -> "FrameStack":
        frames = np.repeat(observations[:, None], history, axis=1)
        return cls(frames, np.full(frames.shape[:2], NO_ACTION))

    def push(self, actions: np.ndarray, observations: np.ndarray) -> None:
        """Add the newest frames and drop the oldest, in place."""
        for stack, newest in zip(self, (observations, actions), strict=True):
            if stack.shape[1] > 1:
                stack[:, :-1] = stack[:, 1:]
            stack[:, -1] = newest
