"""Stopping weak trials early: the median rule, which Optuna has as `MedianPruner`.

A trial takes its thresholds with it, so a worker on another machine needs no word from the search.
All scores here are signed so that more is better.
"""

from collections.abc import Sequence
from statistics import median

# Shares of the budget, each a little past where presets validate.
CHECKS = (0.35, 0.55, 0.76)
FEWEST_RIVALS = 3


def scores_by_check(shares: Sequence[float], scores: Sequence[float]) -> list[float]:
    """The latest score at each check. The first validation counts, however late it came."""
    return [scores[max(0, sum(share <= check for share in shares) - 1)] for check in CHECKS]


def thresholds_from(rivals: Sequence[Sequence[float]]) -> tuple[float, ...]:
    """The score to reach by each check, from the `scores_by_check` of earlier trials."""
    return tuple(map(median, zip(*rivals, strict=True))) if len(rivals) >= FEWEST_RIVALS else ()


def first_miss(
    thresholds: Sequence[float], scores: Sequence[float], progress: float
) -> float | None:
    """The first check, of those that a trial has reached, at which it lay below the threshold."""
    checks = zip(CHECKS, thresholds, scores, strict=False)
    return next((check for check, low, score in checks if check < progress and score < low), None)
