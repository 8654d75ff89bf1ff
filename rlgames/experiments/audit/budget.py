"""The audit's clock. Each stage has a fixed amount of work, and time is only its ceiling."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rlgames.core.kernels import compile_seconds

DEFAULT_MINUTES = 3.0
RESERVE = 0.1  # of the time, for measuring the last players and for filming
REPORT_SECONDS = 0.2

Reporter = Callable[[str, float | None], None]  # a stage's title, and any share of it that is done


class InterruptError(Exception):
    """The user wants what is known so far."""


@dataclass
class Budget:
    minutes: float = DEFAULT_MINUTES
    report: Reporter = lambda title, done: None
    clock: Callable[[], float] = time.monotonic
    interrupted: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.began = self.clock() - compile_seconds()

    @property
    def seconds(self) -> float:
        """Compiling happens once for each installation, and is not counted."""
        return self.clock() - compile_seconds() - self.began

    @property
    def seconds_left(self) -> float:
        return max(0.0, (1 - RESERVE) * 60 * self.minutes - self.seconds)

    def has_left(self, share: float) -> bool:
        return self.seconds_left > share * 60 * self.minutes

    def work(self, amount: float) -> int:
        """More time than the default buys more work."""
        return max(1, round(amount * max(1.0, self.minutes / DEFAULT_MINUTES)))


class Stage:
    """A part of the audit, which may take a `share` of the time that is left."""

    def __init__(self, budget: Budget, title: str, share: float = 1.0) -> None:
        self.budget, self.title = budget, title
        self.began = self.reported = budget.seconds
        self.ceiling = max(1e-9, share * budget.seconds_left)
        budget.report(title, None)

    @property
    def seconds(self) -> float:
        return self.budget.seconds - self.began

    @property
    def is_over(self) -> bool:
        return self.seconds >= self.ceiling

    def tick(self, done: float | None = None) -> None:
        if self.budget.interrupted.is_set():
            raise InterruptError
        if (now := self.budget.seconds) - self.reported >= REPORT_SECONDS:
            self.reported = now
            self.budget.report(self.title, done)

    def progress(self, done: float) -> float:
        """The share of its work that is done, or that of its time if that is further on.

        Time counts only from a fifth of the way, so that a slow start changes no schedule.
        """
        done = min(1.0, max(done, (self.seconds / self.ceiling - 0.2) / 0.8))
        self.tick(done)
        return done
