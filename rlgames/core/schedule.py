"""Values that change during training.

A schedule never looks at the budget, so a short run is exactly the beginning of a longer one.
"""

import math
from typing import Any, NamedTuple, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from rlgames.core.settings import Settings

PACES = ("steps", "time_constant", "rate")


class Clock(NamedTuple):
    """How far training has come, summed over all its environments."""

    steps: int = 0
    episodes: int = 0


class Schedule(Settings):
    """A constant, or a move from `start` to `end` at one of three paces. All lie in [0, 1]."""

    start: float = Field(ge=0, le=1)
    end: float = Field(ge=0, le=1)
    steps: int | None = Field(None, gt=0)  # linear, over this many steps
    time_constant: float | None = Field(None, gt=0)  # exponential, in steps
    rate: float | None = Field(None, gt=0, le=1)  # share of the remaining gap closed per episode

    def at(self, clock: Clock) -> float:
        if self.steps:
            remaining = max(0.0, 1 - clock.steps / self.steps)
        elif self.time_constant:
            remaining = math.exp(-clock.steps / self.time_constant)
        else:
            remaining = (1 - (self.rate or 0.0)) ** clock.episodes
        return self.end + remaining * (self.start - self.end)

    @model_validator(mode="before")
    @classmethod
    def _number_is_constant(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Schedule) else {"start": value, "end": value}

    @model_validator(mode="after")
    def _has_one_pace(self) -> Self:
        paces = sum(getattr(self, pace) is not None for pace in PACES)
        if paces > 1 or (paces == 0 and self.start != self.end):
            raise ValueError(f"a schedule needs exactly one of {', '.join(PACES)}")
        return self

    @model_serializer(mode="wrap")
    def _constant_is_number(self, as_table: SerializerFunctionWrapHandler) -> Any:
        return self.start if self.start == self.end else as_table(self)
