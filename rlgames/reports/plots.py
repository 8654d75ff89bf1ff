"""The plots of a run and of a comparison, in one style."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from rlgames.core.metrics import TERM, Metric
from rlgames.core.storage import replacing, unless_locked
from rlgames.reports.curves import (
    FEWEST_EPISODES,
    binned,
    statistics_of,
    stride_of,
    terms_of,
)
from rlgames.runs.record import RunRecord

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
NAMED_COLOURS = {"blue": 0, "red": 1, "green": 2, "yellow": 4}
DASHES = ("-", "--", "-.", ":")
STYLE: Any = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}
WINDOW = 100  # episodes in the running mean, unless the game's goal has a window of its own
MOST_POINTS = 10_000  # more would only take time


class Plot(Figure):
    """A figure that a notebook shows, with or without pyplot."""

    def save(self, path: Path) -> None:
        with unless_locked(), replacing(path) as temporary:
            self.savefig(temporary, dpi=110)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=90)
        return picture.getvalue()


@contextmanager
def figure(title: str, panels: Any, size: tuple[float, float]) -> Iterator[tuple[Plot, Any]]:
    with matplotlib.rc_context(STYLE):
        page = Plot(figsize=size, layout="constrained")
        page.suptitle(title, fontweight="bold")
        yield page, page.subplot_mosaic(panels)


def plot_run(title: str, run: RunRecord, baseline: float | None, solved_at: int | None) -> Plot:
    """A run with no episodes on record has the lower panels alone."""
    log, episodes, score = run.log, run.episodes, run.metrics[0]
    panels = [["episodes", "episodes"], ["score", "terms"]] if len(episodes) else [["score"] * 2]
    with figure(title, [*panels, ["first", "second"]], (10, 3.2 + 3.2 * len(panels))) as made:
        page, axes = made
        _curve(axes["score"], log, score.name, label="training, with exploration")
        _curve(axes["score"], log, "validation", COLOURS[1], "o", label=f"validation, {run.manner}")
        if baseline is not None:
            axes["score"].axhline(baseline, color="grey", linestyle="--", label="random")
        _score_axis(axes["score"], score)
        axes["score"].legend()
        _learning_curves(axes, log)
        if len(episodes):
            _by_episode(axes["episodes"], run, solved_at)
            _by_term(axes["terms"], episodes, run.envs)
    return page


def _by_episode(plot: Axes, run: RunRecord, solved_at: int | None) -> None:
    episodes, score = run.episodes, run.metrics[0]
    window, stride = score.goal.window if score.goal else WINDOW, stride_of(episodes)
    scores = episodes.set_index("episode")[score.name]
    every = math.ceil(len(scores) / MOST_POINTS)
    if score.kind != "rate":  # where each is 0 or 1, dots would say nothing
        label = "each episode" if stride * every == 1 else f"one episode in {stride * every:,}"
        size, alpha = (2.5, 0.3) if len(scores) > 500 else (5, 0.5)
        plot.plot(scores[::every], ".", ms=size, color=COLOURS[5], alpha=alpha, label=label)
    fewest = min(FEWEST_EPISODES, len(scores)) if len(scores) < 2 * window else window
    means = scores.rolling(window, min_periods=fewest).mean()
    means = means[means.index >= run.envs]  # the games that end first are the short ones
    label = f"mean over {window}"
    if stride > 1:
        label += f" on record, which are one in {stride:,}"
    plot.plot(
        means.iloc[:: every * 5 - 4],
        color=COLOURS[0],
        linewidth=1.5 if every == 1 else 0.8,
        label=label,
    )
    if score.goal:
        plot.axhline(
            score.goal.score, color=COLOURS[2], ls="--", label=f"goal: {score.goal.score:g}"
        )
    if solved_at:
        plot.axvline(solved_at, color=COLOURS[1], ls=":", label=f"solved at episode {solved_at:,}")
    _score_axis(plot, score)
    plot.set(title=f"{plot.get_title('left')} in training, by episode", xlabel="episode")
    plot.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    plot.xaxis.set_major_formatter("{x:,.0f}")
    plot.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=4, markerscale=3)


def _by_term(plot: Axes, episodes: pd.DataFrame, envs: int) -> None:
    names = [term.removeprefix(TERM) for term in terms_of(episodes)]
    means = binned(episodes, envs)[["steps", *terms_of(episodes)]].mean()
    for name, number in colour_numbers(names).items():
        _curve(plot, means, TERM + name, _colour(number), linestyle=_dash(number))
    plot.set_title("Return by term")
    plot.legend(plot.lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def plot_episodes(
    title: str, log: pd.DataFrame, episodes: pd.DataFrame, pair: Sequence[str]
) -> Plot:
    """Two metrics over training and against each other, and the spread of returns."""
    first, second = pair
    panels = [[first, second, "returns"], ["first", "second", "scatter"]]
    with figure(title, panels, (13, 7)) as (page, axes):
        for name in pair:
            _curve(axes[name], log, name)
            axes[name].set_title(f"Mean {name}")
        _learning_curves(axes, log)
        last = f"last {len(episodes):,} episodes"
        axes["returns"].hist(episodes["return"], bins=30, color=COLOURS[0])
        axes["returns"].set(title=f"Returns, {last}", xlabel="return", ylabel="episodes")
        axes["scatter"].scatter(episodes[second], episodes[first], 12, COLOURS[0], alpha=0.4)
        axes["scatter"].set(title=f"{first.title()} against {second}", xlabel=second, ylabel=first)
    return page


def plot_bands(
    title: str,
    heading: str,
    bands: Mapping[str, pd.DataFrame],
    score: Metric,
    levels: Mapping[str, float],
) -> Plot:
    """A curve with the columns `steps`, `mean`, `low` and `high` for each band, and level lines."""
    with figure(title, [["score"]], (10, 5.5)) as (page, axes):
        plot, lines, names = axes["score"], [], list(bands)
        for number, curve in enumerate(bands.values()):
            steps, mean, low, high = curve[["steps", "mean", "low", "high"]].to_numpy().T
            marker = "." if len(steps) < 50 else ""
            lines += plot.plot(steps, mean, _dash(number), color=_colour(number), marker=marker)
            plot.fill_between(steps, low, high, color=_colour(number), alpha=0.15, linewidth=0)
        for number, (name, level) in enumerate(levels.items(), len(bands)):
            colour = "grey" if name == "random" else _colour(number)
            lines.append(plot.axhline(level, color=colour, linestyle="--"))
            names.append(name)
        _step_axis(plot)
        _score_axis(plot, score)
        plot.set_title(heading)
        plot.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    return page


def colour_numbers(names: Sequence[str]) -> dict[str, int]:
    """A term that is named after a colour gets that one, so that no blue banana is orange."""
    taken = {name: NAMED_COLOURS[name] for name in names if name in NAMED_COLOURS}
    free = (number for number in count() if number not in taken.values())
    return {name: taken[name] if name in taken else next(free) for name in dict.fromkeys(names)}


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _dash(number: int) -> str:
    return DASHES[number // len(COLOURS) % len(DASHES)]


def _learning_curves(axes: Mapping[str, Axes], log: pd.DataFrame) -> None:
    """The learner's first two statistics."""
    for panel, name in zip_longest(("first", "second"), statistics_of(log)[:2]):
        if name is None:
            axes[panel].remove()
            continue
        _curve(axes[panel], log, name)
        axes[panel].set_title(name.replace("_", " ").capitalize())


def _curve(
    plot: Axes,
    log: pd.DataFrame,
    column: str,
    colour: str = COLOURS[0],
    marker: str = "",
    **extra: Any,
) -> None:
    rows = log.reindex(columns=["steps", column]).dropna()
    marker = marker or ("o" if len(rows) < 5 else "")
    plot.plot(rows["steps"], rows[column], color=colour, marker=marker, markersize=4, **extra)
    _step_axis(plot)


def _step_axis(plot: Axes) -> None:
    plot.set_xlabel("steps")
    plot.xaxis.set_major_formatter(EngFormatter(sep=""))


def _score_axis(plot: Axes, score: Metric) -> None:
    name = score.name.replace("_", " ").capitalize()
    plot.set_title(f"{name} (lower is better)" if score.minimize else name)
    if score.is_fraction:
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    if score.per:
        plot.set_yscale("symlog", linthresh=1)
        plot.yaxis.set_major_formatter("{x:,.0f}")
        plot.set_ylim(bottom=0)
