"""The running loss of a learner, and the alarm when it diverges."""

import math

import numpy as np

from rlgames.core.errors import UserError


def require_finite(name: str, value: float) -> None:
    if not math.isfinite(value):
        raise UserError(
            f"training diverged: {name} is {value}. The last good policy and checkpoint are kept. "
            "Try a lower learning_rate, or smaller rewards"
        )


class LossMeter:
    def __init__(self) -> None:
        self.sum_and_count = np.zeros(2)

    def add(self, loss: float) -> None:
        require_finite("the loss", loss)
        self.sum_and_count[0] += loss
        self.sum_and_count[1] += 1

    def take(self) -> float:
        total, count = self.sum_and_count
        self.sum_and_count[:] = 0
        return float(total / count) if count else math.nan
