"""Training as it happens: a live bar in a terminal or a notebook, and plain lines in a pipe."""

import html
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from rlgames.core.progress import duration
from rlgames.reports.wording import number
from rlgames.runs.loop import Progress, Reporter

LINE_SECONDS = 10
NOTEBOOK_SECONDS = 0.5

# Shows the progress, and its description: the timing, the counts and the scores.
Show = Callable[[Progress, list[str]], None]


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


@contextmanager
def showing_progress(console: Console) -> Iterator[Reporter]:
    first: Progress | None = None  # the pace counts from here, after any compiling

    def report(now: Progress) -> None:
        nonlocal first
        first = first or now
        if first.clock.progress < now.clock.progress < 1:
            show(now, _described(first, now))

    with _in_cell() if in_notebook() else _in_console(console) as show:
        yield report


def _described(first: Progress, now: Progress) -> list[str]:
    seconds = now.seconds - first.seconds
    return [
        f"{now.clock.progress:4.0%}  {duration(now.seconds_left)} left",
        f"{now.clock.steps:,} steps  {now.clock.episodes:,} episodes  "
        f"{(now.clock.steps - first.clock.steps) / seconds:,.0f} steps/s",
        "  ".join(
            f"{when} {metric.name} {number(value, metric.is_fraction)}"
            for when, (metric, value) in (("recent", now.recent), ("best validated", now.best))
        ),
    ]


@contextmanager
def _in_console(console: Console) -> Iterator[Show]:
    printed_at = -math.inf

    def show(now: Progress, lines: list[str]) -> None:
        nonlocal printed_at
        if console.is_terminal:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(1, now.clock.progress, width=44), lines[0])
            live.update(Group(bar, *lines[1:]), refresh=True)
        elif now.seconds - printed_at >= LINE_SECONDS:
            printed_at = now.seconds
            console.print("  ".join(lines), soft_wrap=True)

    redirects = not console.stderr  # or what a script prints would go to standard error too
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=redirects
    ) as live:
        yield show


@contextmanager
def _in_cell() -> Iterator[Show]:
    """One output that is replaced in place, which needs no widgets."""
    from IPython.display import DisplayHandle

    def output(bar: str, *lines: str) -> dict[str, str]:
        text = "\n".join(lines)
        return {"text/plain": text, "text/html": f"{bar}<pre>{html.escape(text)}</pre>"}

    handle: Any = DisplayHandle()
    handle.display(output('<progress style="width:24em"></progress>', "Starting..."), raw=True)
    shown_at = -math.inf

    def show(now: Progress, lines: list[str]) -> None:
        nonlocal shown_at
        if now.seconds - shown_at >= NOTEBOOK_SECONDS:
            shown_at = now.seconds
            bar = f'<progress style="width:24em" value="{now.clock.progress:.3f}"></progress>'
            handle.update(output(bar, *lines), raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": "", "text/html": ""}, raw=True)
