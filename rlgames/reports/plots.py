"""The plots of a run and of a comparison, in one style."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from rlgames.core.metrics import Metric
from rlgames.core.storage import replacing, unless_locked

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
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


@contextmanager
def figure(path: Path, title: str, panels: Any, size: tuple[float, float]) -> Iterator[Any]:
    with matplotlib.rc_context(STYLE):
        page = Figure(figsize=size, layout="constrained")
        page.suptitle(title, fontweight="bold")
        yield page.subplot_mosaic(panels)
        with unless_locked(), replacing(path) as draft:
            page.savefig(draft, dpi=110)


def plot_run(path: Path, title: str, log: pd.DataFrame, score: Metric, baseline: float) -> None:
    with figure(path, title, [["score", "score"], ["first", "second"]], (9, 7)) as axes:
        _curve(axes["score"], log, score.name, label="training, with exploration")
        _curve(axes["score"], log, "validation", COLOURS[1], "o", label="validation, greedy")
        axes["score"].axhline(baseline, color="grey", linestyle="--", label="random")
        _score_axis(axes["score"], score)
        axes["score"].legend()
        _learning_curves(axes, log)


def plot_episodes(
    path: Path, title: str, log: pd.DataFrame, episodes: pd.DataFrame, pair: Sequence[str]
) -> None:
    """Two metrics over training and against each other, and the spread of returns."""
    first, second = pair
    panels = [[first, second, "returns"], ["first", "second", "scatter"]]
    with figure(path, title, panels, (13, 7)) as axes:
        for name in pair:
            _curve(axes[name], log, name)
            axes[name].set_title(f"Mean {name}")
        _learning_curves(axes, log)
        last = f"last {len(episodes):,} episodes"
        axes["returns"].hist(episodes["return"], bins=30, color=COLOURS[0])
        axes["returns"].set(title=f"Returns, {last}", xlabel="return", ylabel="episodes")
        axes["scatter"].scatter(episodes[second], episodes[first], 12, COLOURS[0], alpha=0.4)
        axes["scatter"].set(title=f"{first.title()} against {second}", xlabel=second, ylabel=first)


def plot_bands(
    path: Path,
    title: str,
    bands: Mapping[str, Sequence[np.ndarray]],
    score: Metric,
    baseline: float,
) -> None:
    """For each name: steps, and the mean, low and high of the score over seeds."""
    with figure(path, title, [["score"]], (10, 5.5)) as axes:
        plot, lines = axes["score"], []
        for number, (steps, mean, low, high) in enumerate(bands.values()):
            colour, dash = COLOURS[number % len(COLOURS)], DASHES[number // len(COLOURS) % 4]
            lines += plot.plot(steps, mean, dash, color=colour, marker=".")
            plot.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        lines.append(plot.axhline(baseline, color="grey", linestyle="--"))
        _step_axis(plot)
        _score_axis(plot, score)
        plot.set_title(f"Greedy {score.name} in validation: mean over seeds, with its 95% band")
        plot.legend(lines, [*bands, "random"], loc="upper left", bbox_to_anchor=(1, 1))


def _learning_curves(axes: Mapping[str, Axes], log: pd.DataFrame) -> None:
    """The learner's first two statistics."""
    statistics = [name for name in log.loc[:, "length":].columns[1:] if name != "validation"]
    for panel, name in zip_longest(("first", "second"), statistics[:2]):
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
    rows = log.dropna(subset=column)
    marker = marker or ("o" if len(rows) < 5 else "")
    plot.plot(rows["steps"], rows[column], color=colour, marker=marker, markersize=4, **extra)
    _step_axis(plot)


def _step_axis(plot: Axes) -> None:
    plot.set_xlabel("steps")
    plot.xaxis.set_major_formatter(EngFormatter(sep=""))


def _score_axis(plot: Axes, score: Metric) -> None:
    plot.set_title(score.name.replace("_", " ").capitalize())
    if score.is_fraction:
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    if score.per:
        plot.set_yscale("symlog", linthresh=1)
        plot.yaxis.set_major_formatter("{x:,.0f}")
        plot.set_ylim(bottom=0)
