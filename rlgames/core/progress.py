"""A line now and then from work that turns out to be slow. Quick work stays silent."""

import logging
import time
from datetime import timedelta

LINE_SECONDS = 5

_log = logging.getLogger(__name__)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


class ProgressLines:
    def __init__(self, title: str) -> None:
        self.title = title
        self.began = self.said_at = time.monotonic()

    def update(self, done: float, steps: int) -> None:
        """`done` is the share of the work that is behind it, which may be 0 for a long time."""
        if (now := time.monotonic()) - self.said_at < LINE_SECONDS:
            return
        self.said_at, line = now, f"{self.title}: {steps:,} steps"
        if done:
            line += f", {done:.0%} done, {duration((now - self.began) * (1 - done) / done)} left"
        _log.info(line)
