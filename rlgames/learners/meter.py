"""The running means of a learner's statistics."""

import math

import numpy as np

from rlgames.core.errors import require_finite


class Meter:
    """Averages named values between rows of the log, and stops the run if one is not finite."""

    def __init__(self, *names: str) -> None:
        self.names, self.sums_and_count = names, np.zeros(len(names) + 1)

    def add(self, *values: float) -> None:
        require_finite(f"the {self.names[0]}", sum(values))
        for place, value in enumerate((*values, 1)):  # For so few, this is quicker than NumPy.
            self.sums_and_count[place] += value

    def take(self) -> dict[str, float]:
        """Return the means since the last call, and start again."""
        *sums, count = self.sums_and_count.tolist()
        self.sums_and_count[:] = 0
        return {name: sums[n] / count if count else math.nan for n, name in enumerate(self.names)}
