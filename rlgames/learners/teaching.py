"""What a game gives the imitation learner: examples from a teacher, such as a solver."""

from typing import Generic, NamedTuple, Protocol, runtime_checkable

import numpy as np

from rlgames.core.frames import Array


class Examples(NamedTuple, Generic[Array]):
    """Positions of one shape, with the teacher's opinion of each action."""

    frames: Array  # (positions, 1, *observation shape)
    context: Array  # (positions,): what a player knows of the rules, such as the number of mines
    masks: Array  # (positions, actions)
    chances: Array  # (positions, actions): the chance that the action is safe
    scores: Array  # (positions, actions): 1 for the best, and NaN where the teacher has no opinion


@runtime_checkable
class HasTeacher(Protocol):
    """A simulator that can give examples of good play. Only training uses them."""

    def examples(self, key: np.uint64, number: int, size: int) -> Examples[np.ndarray]:
        """Batch `number` of `key`, with about `size` actions over all its positions."""
