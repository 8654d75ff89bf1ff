"""A user's reward function, and the step that it is given."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reward_schemes.errors import SchemeError

Amounts = dict[str, float]  # what a function gave for one step, under the names that it chose

OWN = "own_"  # This stands before a term's name if the game has an event of that name.
UNLISTED = "unlisted"  # This event is the sum of the terms that were not known when a run began.


@dataclass(slots=True)
class Step:
    """One step of one game, as a reward function sees it."""

    observation: Any  # what the player saw before it chose
    action: Any
    next_observation: Any
    info: Any  # the environment's `info`, or a dict of a built-in game's events
    terminated: bool
    truncated: bool
    memory: dict[Any, Any]  # This is the function's own, and starts empty in each episode.


@dataclass(slots=True)
class GymStep(Step):
    """A step of a Gymnasium environment."""

    reward: Any  # the environment's own
    env: Any  # the unwrapped environment, as it is after the step


@dataclass(frozen=True)
class RewardFunction:
    """A function from a `Step` to a number or a dict of named numbers, which are its terms."""

    reference: str  # such as `shaped.py:shaped`
    call: Callable[[Any], Any] | None = None  # A file gives only the reference.
    terms: tuple[str, ...] | None = None  # These are events. They are found by random play.

    @property
    def name(self) -> str:
        """The last word of its reference. It also names the term if a bare number is returned."""
        return self.reference.rpartition(":")[2].rpartition(".")[2].strip("<>")

    def event_of(self, term: str) -> str:
        """The event that holds what the function returns under this name."""
        return OWN + term if OWN + term in (self.terms or ()) else term

    def amounts(self, step: Step) -> Amounts:
        """Call the function, and check what it returns."""
        assert self.call
        returned = self.call(step)
        if type(returned) is not dict and not isinstance(returned, Mapping):
            returned = {self.name: returned}
        return {name: self._number(name, amount) for name, amount in returned.items()}

    def _number(self, name: str, amount: Any) -> float:
        if type(amount) is np.ndarray and amount.shape == (1,):
            amount = amount[0]
        try:
            if math.isfinite(amount):
                return float(amount)
        except (TypeError, ValueError, OverflowError):
            pass  # It is no number at all.
        raise SchemeError(
            f"{self.reference} gave {repr(amount)[:60]} for its term '{name}'; "
            "it should return a finite number, or a dict of them"
        )
