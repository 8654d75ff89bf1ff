"""Numbers, settings and commands as text, alike in a terminal, a notebook and a report."""

from __future__ import annotations

import json
import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rlgames.core.progress import duration

if TYPE_CHECKING:
    from rlgames.experiments.statistics import Estimate
    from rlgames.runs.trained import Trained


def number(value: float | None, is_fraction: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return "-"
    if is_fraction:
        return f"{value:.2%}" if 0 < value < 0.1 else f"{value:.1%}"
    return f"{value:,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2}f}"


def mean_and_interval(estimate: Estimate, is_fraction: bool = False) -> tuple[str, str]:
    low, high = (number(end, is_fraction) for end in (estimate.low, estimate.high))
    interval = f"{low.rstrip('%')} to {high}" if estimate.high is not None else f"{low} or more"
    mean = ("≥ " if estimate.lower_bound else "") + number(estimate.mean, is_fraction)
    return mean, interval if estimate.low is not None else ""


def in_words(name: str) -> str:
    return name.replace("_", " ")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def steps_and_time(trained: Trained | None) -> tuple[str, str]:
    """`+` marks steps on top of those of the player that it started from."""
    if trained is None:
        return "-", ""
    time = "" if trained.seconds is None else duration(trained.seconds)
    return f"{'+' * trained.continued}{trained.steps:,}", time


def never_came_note(events: Sequence[str]) -> str:
    names = ", ".join(events)
    if len(events) == 1:
        return f"The event {names} never came in training, so it counted for nothing."
    return f"The events {names} never came in training, so they counted for nothing."


def describe_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_typed(value)}" for key, value in settings.items())


def as_typed(value: Any, exact: bool = False) -> str:
    """A value as one would write it after `--set KEY=`."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}={as_typed(value[key], exact)}" for key in value) + "}"
    if isinstance(value, float) and len(repr(value)) > 12 and not exact:  # as a share of a budget
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def shell_word(word: object) -> str:
    """One argument of a command that the user may paste into their shell."""
    text = f"./{word}" if str(word).startswith("-") else str(word)
    if os.name != "nt":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w./\\:=-]+", text) else f'"{text}"'  # for cmd and PowerShell
