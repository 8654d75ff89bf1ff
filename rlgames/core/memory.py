"""A memory: what a player works out from an episode's observations and its own actions."""

import numpy as np
from gymnasium.spaces import Box


class Memory:
    """It appends `size` numbers from -1 to 1 to each observation. This one appends none.

    Whoever plays holds a record for each game, which is zero when an episode begins.
    """

    size = 0
    record_type: np.dtype = np.dtype(np.uint8)

    def start(self, games: int) -> np.ndarray:
        return np.zeros(games, self.record_type)

    def extend(
        self, records: np.ndarray, observations: np.ndarray, previous_actions: np.ndarray
    ) -> np.ndarray:
        """Take a step into `records`, and give the observations with what is now remembered."""
        return observations

    def space(self, observed: Box) -> Box:
        if not self.size:
            return observed
        ones = np.ones(self.size, observed.dtype)
        return Box(np.append(observed.low, -ones), np.append(observed.high, ones))


NO_MEMORY = Memory()
