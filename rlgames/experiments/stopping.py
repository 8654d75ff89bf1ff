"""Stopping weak trials early: the median rule, which Optuna has as `MedianPruner`.

A trial takes its bar with it, so a worker on another machine needs no word from the search.
"""

from collections.abc import Sequence
from statistics import median

# Shares of the budget, each a little past where presets validate.
CHECKS = (0.35, 0.55, 0.76)
FEWEST_RIVALS = 3


def best_by_check(shares: Sequence[float], scores: Sequence[float]) -> list[float]:
    """The best validation up to each check. The first validation counts, however late it came."""
    return [
        max([scores[0], *(x for share, x in zip(shares, scores, strict=True) if share <= check)])
        for check in CHECKS
    ]


def bar_from(rivals: Sequence[Sequence[float]]) -> tuple[float, ...]:
    """The score to reach by each check, from the `best_by_check` of earlier trials."""
    return tuple(map(median, zip(*rivals, strict=True))) if len(rivals) >= FEWEST_RIVALS else ()


def first_miss(bar: Sequence[float], bests: Sequence[float], progress: float) -> float | None:
    """The first check, of those that a trial has passed, at which it lay below the bar."""
    checks = zip(CHECKS, bar, bests, strict=False)
    return next((check for check, low, best in checks if check < progress and best < low), None)
