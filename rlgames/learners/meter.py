"""The running means of a learner's statistics, and the alarm when one diverges."""

import math

import numpy as np

from rlgames.core.errors import require_finite


class Meter:
    def __init__(self, *names: str) -> None:
        self.names, self.sums_and_count = names, np.zeros(len(names) + 1)

    def add(self, *values: float) -> None:
        require_finite(f"the {self.names[0]}", sum(values))
        for place, value in enumerate((*values, 1)):  # quicker than NumPy, for so few
            self.sums_and_count[place] += value

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        *sums, count = self.sums_and_count.tolist()
        self.sums_and_count[:] = 0
        return {name: sums[n] / count if count else math.nan for n, name in enumerate(self.names)}
