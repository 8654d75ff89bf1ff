"""Numbers, settings and commands as text, alike in a terminal, a notebook and a report."""

from __future__ import annotations

import json
import math
import os
import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rlgames.core.progress import duration

if TYPE_CHECKING:
    from rlgames.core.statistics import Estimate
    from rlgames.runs.record import Trained

ROUNDING_NOISE = 1e-12


def number(value: float | None, is_fraction: bool = False, margin: float = math.inf) -> str:
    """With two significant digits at least, and enough to show a `margin` of error."""
    if value is None or not math.isfinite(value):
        return "-"
    if is_fraction:
        value, margin = 100 * value, 100 * margin
        decimals = 2 if 0 < value < 10 else 1
    else:
        decimals = 0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2
    for small, digits in ((abs(value), 2), (margin, 1)):
        if ROUNDING_NOISE < small < 1:
            decimals = max(decimals, digits - 1 - math.floor(math.log10(small)))
    return f"{value:,.{decimals}f}" + ("%" if is_fraction else "")


def mean_and_interval(estimate: Estimate, is_fraction: bool = False) -> tuple[str, str]:
    margin = math.inf
    if estimate.low is not None and estimate.high is not None:
        width = estimate.high - estimate.low
        margin = width if width > 1e-6 * abs(estimate.mean) else math.inf
    mean, low, high = (
        number(each, is_fraction, margin) for each in (estimate.mean, estimate.low, estimate.high)
    )
    interval = f"{low.rstrip('%')} to {high}" if estimate.high is not None else f"{low} or more"
    return f"≥ {mean}" if estimate.lower_bound else mean, "" if estimate.low is None else interval


def in_words(name: str) -> str:
    return name.replace("_", " ")


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def steps_and_time(trained: Trained | None) -> tuple[str, str]:
    """`+` marks steps on top of those of the player that it started from."""
    if trained is None:
        return "-", ""
    time = "" if trained.seconds is None else duration(trained.seconds)
    return f"+{trained.steps:,}" if trained.continued else f"{trained.steps:,}", time


def describe_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={as_typed(value)}" for key, value in settings.items())


def as_typed(value: Any, exact: bool = False) -> str:
    """A value as one would write it after `--set KEY=`."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}={as_typed(value[key], exact)}" for key in value) + "}"
    if isinstance(value, float) and len(repr(value)) > 12 and not exact:  # as a share of a budget
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def command_line(program: str, *words: object) -> str:
    """A command that the user may paste into their shell. `program` is quoted already."""
    return " ".join([program, *map(shell_word, words)])


def shell_word(word: object) -> str:
    """One argument of a command that the user may paste into their shell."""
    text = str(word)
    if text.startswith("-") and not re.match(r"--[a-z-]+(=|$)|-o$|-[\d.]+$", text):
        text = f"./{text}"  # a file, which would be taken for an option
    if os.name != "nt":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w./\\:=-]+", text) else f'"{text}"'  # for cmd and PowerShell
