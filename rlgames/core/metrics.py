"""What a game measures. Metrics read an episode's summed events, never its reward."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

# A record for each episode: the sum of each event, with `steps`, `elapsed` and `return`.
Totals = np.ndarray

TERM = "return_from_"  # before the name of a reward's term, in totals and in tables


class Goal(NamedTuple):
    """The game counts as solved once `window` training episodes in a row average `score`."""

    score: float
    window: int


@dataclass(frozen=True)
class Metric:
    """A mean over episodes, a rate of yes-or-no episodes, or an amount `per` some event."""

    name: str
    measure: Callable[[Totals], np.ndarray]  # from each episode's totals to a number for each
    kind: Literal["mean", "share", "rate"] = "mean"
    lowest: float = -np.inf  # no interval reaches below what is possible
    highest: float = np.inf  # nor above
    per: str | None = None
    goal: Goal | None = None
    breaks_ties: bool = False  # whether more of it means better play among equal scores
    minimize: bool = False  # whether less of it is better, as with a cost

    @property
    def sign(self) -> int:
        """The factor that turns its values into ones of which more is better."""
        return -1 if self.minimize else 1

    @property
    def is_fraction(self) -> bool:
        return self.kind in ("share", "rate")

    @property
    def limits(self) -> tuple[float, float]:
        return (0, 1) if self.is_fraction else (self.lowest, self.highest)

    def shown(self, value: float) -> str:
        """One of its values, for a sentence."""
        return f"{value:.1%}" if self.is_fraction else f"{float(f'{value:.4g}'):,.10g}"

    def each(self, totals: Totals) -> np.ndarray:
        """Its value for each episode alone."""
        amounts = self.measure(totals)
        return amounts / np.maximum(1.0, totals[self.per]) if self.per else amounts

    def value(self, totals: Totals) -> float:
        """Its value over all these episodes."""
        count = float(totals[self.per].sum()) if self.per else len(totals)
        return float(self.measure(totals).sum()) / max(1.0, count)


def total(name: str) -> Callable[[Totals], np.ndarray]:
    return lambda totals: totals[name]


RETURN = Metric("return", total("return"))
LENGTH = Metric("length", total("steps"))
CAPPED = Metric("capped", total("truncated"), "rate")
