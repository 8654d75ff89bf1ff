"""Values that change during training, and things that recur in it."""

import math
from typing import Any, NamedTuple, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from rlgames.core.settings import Settings

PACES = ("share", "steps", "time_constant", "rate")


class Clock(NamedTuple):
    """How far training has come, summed over all its environments."""

    steps: int = 0
    episodes: int = 0
    progress: float = 0.0  # the share of the budget that is spent, whatever its unit


class Schedule(Settings):
    """A constant, or a move from `start` to `end` at one of four paces. All lie in [0, 1]."""

    start: float = Field(ge=0, le=1)
    end: float = Field(ge=0, le=1)
    share: float | None = Field(None, gt=0)  # linear, over this share of the budget
    steps: int | None = Field(None, gt=0)  # linear, over this many steps
    time_constant: float | None = Field(None, gt=0)  # exponential, in steps
    rate: float | None = Field(None, gt=0, le=1)  # share of the remaining gap closed per episode

    def at(self, clock: Clock) -> float:
        if self.share:
            remaining = max(0.0, 1 - clock.progress / self.share)
        elif self.steps:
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


class Period(Settings):
    """A number of steps, or a share of the budget."""

    steps: int | None = Field(None, gt=0)
    share: float | None = Field(None, ge=1e-6)

    def passed(self, before: Clock, after: Clock) -> bool:
        """Whether a multiple of the period lies after one moment, and no later than the other."""
        if self.share is None:
            return before.steps // (self.steps or 1) < after.steps // (self.steps or 1)
        share = self.share * (1 - 1e-12)  # so that rounding misses no exact multiple
        return before.progress // share < after.progress // share

    @model_validator(mode="before")
    @classmethod
    def _number_is_steps(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) != 1:
            raise ValueError("it should be a number of steps, or like {share = 0.1}")
        return value if isinstance(value, dict | Period) else {"steps": value}

    @model_serializer
    def _steps_are_number(self) -> Any:
        return self.steps or {"share": self.share}
