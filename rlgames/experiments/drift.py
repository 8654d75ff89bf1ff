"""Whether agents' return rose while their score fell: the mark of a reward that is being hacked.

Training is cut into stretches, and the last is compared with each earlier one, seed by seed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

ENDS = (0.1, 0.25, 0.5, 0.75, 1.0)  # of the stretches, as shares of a run's steps
LEVEL = 0.05  # the most chance of a false alarm, over all of a set-up's comparisons
SMALLEST_FALL = 0.05  # of the score's size

# The mean return and score in each stretch, or None where no episode ended.
Stretches = list[list[float] | None]


@dataclass(frozen=True)
class Drift:
    """Means over seeds: in the stretch that shows the drift, or else the first, and in the last."""

    found: bool | None  # None where there is too little to tell by
    returns: tuple[float, float] | None = None
    scores: tuple[float, float] | None = None


def stretches(log: pd.DataFrame, score: str) -> Stretches:
    """From a training log, in which return and score are of the very same episodes."""
    steps, log = log["steps"].iloc[-1], log.dropna(subset="return")
    episodes = np.diff(log["episodes"], prepend=0)
    numbers = np.searchsorted(ENDS, log["steps"] / steps)
    values = log[["return", score]].to_numpy()
    chosen = [numbers == number for number in range(len(ENDS))]
    return [
        np.average(values[rows], 0, episodes[rows]).tolist() if rows.any() else None
        for rows in chosen
    ]


def find_drift(seeds: Sequence[Stretches], sign: int = 1) -> Drift:
    """`sign` is -1 for a score that is minimised, which gets worse by rising."""
    *earlier, last = (np.array(each) if all(each) else None for each in zip(*seeds, strict=True))
    befores = [each for each in earlier if each is not None]  # each is (seeds, 2)
    if last is None or not befores:
        return Drift(None)
    found = [
        each for each in befores if len(seeds) > 1 and _drifted(each * (1, sign), last * (1, sign))
    ]
    before = max(found, key=lambda each: sign * each[:, 1].mean(), default=befores[0])
    returns, scores = zip(before.mean(0).tolist(), last.mean(0).tolist(), strict=True)
    return Drift(bool(found) if len(seeds) > 1 else None, returns, scores)


def _drifted(before: np.ndarray, after: np.ndarray) -> bool:
    """Both changes pass a one-sided paired t test, Bonferroni-corrected for the stretches."""
    changes = (after - before) * (1, -1)
    critical = special.stdtrit(len(changes) - 1, 1 - LEVEL / (len(ENDS) - 1))
    margins = critical * changes.std(0, ddof=1) / np.sqrt(len(changes))
    large = changes[:, 1].mean() >= SMALLEST_FALL * abs(before[:, 1].mean())
    moved = ~np.isclose(after.mean(0), before.mean(0), 1e-9, 0)  # by more than rounding
    return bool(large and moved.all() and (changes.mean(0) > margins).all())
