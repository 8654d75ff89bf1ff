"""Scores that are not sums, such as `last:profit`.

Such a name is an event too. In each step it is the change in the reduced value, so its sum over an
episode is that value. Logs, tables and the audit, which add events up, need to know nothing more.
"""

from collections.abc import Callable
from dataclasses import dataclass

# Each gives the new value from the one so far, the latest number, and how many numbers have come.
REDUCTIONS: dict[str, Callable[[float, float, int], float]] = {
    "sum": lambda value, number, count: value + number,
    "last": lambda value, number, count: number,
    "mean": lambda value, number, count: value + (number - value) / count,
    "max": lambda value, number, count: max(value, number),
    "min": lambda value, number, count: min(value, number),
}


def split(name: str) -> tuple[str, str]:
    """`last:profit` gives ("last", "profit"), and `profit` gives ("", "profit")."""
    reduction, _, event = name.rpartition(":")
    return reduction, event


@dataclass
class Reduced:
    """A reduction's value in one episode, over the steps so far that reported its event."""

    reduction: str
    value: float = 0.0
    count: int = 0

    def add(self, number: float) -> float:
        """Take in a step's number, and give the change in the value."""
        before, self.count = self.value, self.count + 1
        is_first = self.count == 1
        self.value = number if is_first else REDUCTIONS[self.reduction](before, number, self.count)
        return self.value - before
