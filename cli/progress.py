"""Training as it happens: a live bar on a terminal, and plain lines in a pipe."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from .output import number, out, say

if TYPE_CHECKING:
    from rlgames.runs.loop import Progress

LINE_SECONDS = 10


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    first: Progress | None = None  # the pace counts from here, after any compiling
    printed_at = -math.inf

    def report(now: Progress) -> None:
        nonlocal first, printed_at
        first = first or now
        seconds, gained = now.seconds - first.seconds, now.clock.progress - first.clock.progress
        if gained <= 0 or now.clock.progress >= 1:
            return
        left = duration(seconds * (1 - now.clock.progress) / gained)
        timing = f"{now.clock.progress:4.0%}  {left} left"
        counts = (
            f"{now.clock.steps:,} steps  {now.clock.episodes:,} episodes  "
            f"{(now.clock.steps - first.clock.steps) / seconds:,.0f} steps/s"
        )
        scores = "  ".join(
            f"{when} {metric.name} {number(value, metric.is_fraction)}"
            for when, (metric, value) in (("recent", now.recent), ("best validated", now.best))
        )
        if out.is_terminal:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(1, now.clock.progress, width=44), timing)
            live.update(Group(bar, counts, scores), refresh=True)
        elif now.seconds - printed_at >= LINE_SECONDS:
            printed_at = now.seconds
            say(f"{timing}  {counts}  {scores}")

    with Live(console=out, auto_refresh=False, transient=True) as live:
        yield report
