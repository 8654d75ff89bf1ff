"""The audit's clock.

Each stage has a fixed amount of work, so that the same command gives the same verdict. Time is
only a ceiling, which cuts a stage short on a slow game or a slow machine.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rlgames.core.kernels import compile_seconds

DEFAULT_MINUTES = 3.0
STEPS = 400_000  # A stage that plays the game without training on it takes this many steps.
RESERVE = 0.1  # This share of the time is kept for measuring the last player, and for filming.
LONG_STAGE, SHORT_STAGE = 0.7, 0.5  # A stage may take one of these shares of the time left.
REPORT_SECONDS = 0.2

# It is called with the title of a stage, and the share of it that is done if that is known.
Reporter = Callable[[str, float | None], None]


@dataclass
class Budget:
    """The time that the whole audit may take, and whether the user has interrupted it."""

    minutes: float = DEFAULT_MINUTES
    report: Reporter = lambda title, done: None
    clock: Callable[[], float] = time.monotonic
    interrupted: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.began = self.clock() - compile_seconds()

    @property
    def seconds(self) -> float:
        """The time so far. Compiling happens once for each installation, and is not counted."""
        return self.clock() - compile_seconds() - self.began

    @property
    def reserve_seconds(self) -> float:
        return RESERVE * 60 * self.minutes

    @property
    def seconds_left(self) -> float:
        return max(0.0, 60 * self.minutes - self.reserve_seconds - self.seconds)

    @property
    def is_spent(self) -> bool:
        """Whether too little time is left to begin another stage."""
        return self.seconds_left < self.reserve_seconds / 5

    def work(self, amount: float) -> int:
        """An amount of work, which doubles if the user gave four times the default time.

        In proportion to the time, a stage that is too slow would stay too slow.
        """
        return max(1, round(amount * max(1.0, self.minutes / DEFAULT_MINUTES) ** 0.5))

    @contextmanager
    def until_interrupted(self) -> Iterator[None]:
        """Leave the block quietly on an interrupt, whether `Stage.tick` or a game raises it."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted.set()


class Stage:
    """A part of the audit, which may take a `share` of the time that is left when it begins."""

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
        """Call this at every step. It reports progress, and raises if the user has interrupted."""
        if self.budget.interrupted.is_set():
            raise KeyboardInterrupt
        if (now := self.budget.seconds) - self.reported >= REPORT_SECONDS:
            self.reported = now
            self.budget.report(self.title, done)

    def progress(self, done: float) -> float:
        """Tick, and return the share of the work that is `done`, or of the time if that is more.

        The first fifth of the time is not counted, so that a slow start does not hurry a stage
        that would have finished in time.
        """
        done = min(1.0, max(done, (self.seconds / self.ceiling - 0.2) / 0.8))
        self.tick(done)
        return done
