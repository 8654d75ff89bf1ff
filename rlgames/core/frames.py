"""What a network reads: the last observations of each game, and the actions that led to them."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

NO_ACTION = -1

Array = TypeVar("Array")  # This stands for either a NumPy array or a torch tensor.


def action_numbers(actions: np.ndarray) -> np.ndarray:
    """One number for each game's action, for a history. An action with several entries is 0."""
    return actions if np.ndim(actions) == 1 else np.zeros(len(actions), np.int64)


class Inputs(NamedTuple, Generic[Array]):
    """A batch of positions, in the order of the arguments of a learner's network."""

    frames: Array  # (batch, history, *observation shape), oldest first
    previous_actions: Array  # (batch, history): the action that led to each frame
    masks: Array | None  # (batch, actions): true where legal; None if every action is


class FrameStack(NamedTuple):
    """The last frames of each game. Early in an episode, copies of its first frame fill it up."""

    frames: np.ndarray  # (games, history, *observation shape), oldest first
    previous_actions: np.ndarray  # (games, history); NO_ACTION for an episode's first frame

    @classmethod
    def start(cls, observations: np.ndarray, history: int) -> "FrameStack":
        """The stack of episodes that begin with these observations."""
        frames = np.repeat(observations[:, None], history, axis=1)
        return cls(frames, np.full(frames.shape[:2], NO_ACTION))

    def push(self, actions: np.ndarray, observations: np.ndarray) -> None:
        """Add the newest frames and drop the oldest, in place."""
        numbers = action_numbers(actions)
        for stack, newest in ((self.frames, observations), (self.previous_actions, numbers)):
            if stack.shape[1] > 1:
                stack[:, :-1] = stack[:, 1:]
            stack[:, -1] = newest
