"""A memory: what a player works out from an episode's observations and its own actions."""

import numpy as np
from gymnasium.spaces import Box


class Memory:
    """Appends `size` numbers from -1 to 1 to each observation. This base class appends none.

    It keeps no state itself. The caller holds one record of `record_type` for each game.
    """

    size = 0
    record_type: np.dtype = np.dtype(np.uint8)

    def start(self, games: int) -> np.ndarray:
        """Return the records of episodes that are about to begin."""
        return np.zeros(games, self.record_type)

    def extend(
        self, records: np.ndarray, observations: np.ndarray, previous_actions: np.ndarray
    ) -> np.ndarray:
        """Update `records` in place, and return the observations with the memory appended."""
        return observations

    def space(self, observed: Box) -> Box:
        """Return the space of the observations that `extend` gives."""
        if not self.size:
            return observed
        ones = np.ones(self.size, observed.dtype)
        return Box(np.append(observed.low, -ones), np.append(observed.high, ones))


NO_MEMORY = Memory()
