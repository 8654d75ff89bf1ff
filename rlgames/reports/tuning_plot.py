"""The plot of a tuning: its search, the winner's test, and the score against each setting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator, PercentFormatter

from rlgames.experiments.ranges import Range
from rlgames.experiments.search import Attempt
from rlgames.experiments.sweep import shown
from rlgames.experiments.tuning import TUNED, UNTUNED, Tuned
from rlgames.reports.plots import COLOURS, figure

FINISHED, WINNER, STOPPED = COLOURS[0], COLOURS[1], "#9a9a9a"
MARKS: dict[str, dict[str, Any]] = {
    "finished": {"color": FINISHED, "s": 30, "zorder": 3},
    "stopped early": {"facecolor": "white", "edgecolor": STOPPED, "s": 26, "zorder": 2},
    "winner": {"color": WINNER, "marker": "*", "s": 200, "edgecolor": "white", "zorder": 4},
}
# The leading digits of the ticks on a logarithmic axis, by the ratio of its ends.
LEADS = {9: (1, 2, 3, 4, 6, 8), 99: (1, 2, 5), 999: (1, 3)}
VERDICTS = {"better": "tuning helped", "worse": "untuned is better", "unknown": "too few to tell"}


def plot_tuning(tuned: Tuned) -> None:
    config, score = tuned.winner.config, tuned.ranking.metrics[0]
    keys = list(tuned.tuning.axes)
    panels: list[list[Any]] = [["search"] * 2 + ["curves"] * 2 + ["test"] * 2]
    for row in np.array_split(range(len(keys)), math.ceil(len(keys) / 3)):
        panels.append(np.repeat(row, 6 // len(row)).tolist())
    title = f"{config.game.title}: tuning {config.agent} in {len(tuned.attempts)} trials"
    with figure(title, panels, (13, 0.6 + 3.5 * len(panels))) as (page, axes):
        _search(axes["search"], tuned)
        _curves(axes["curves"], tuned)
        _test(axes["test"], tuned)
        for number, key in enumerate(keys):
            _setting(axes[number], tuned, key)
        for name in {"curves", "test", *(row[0] for row in panels)}:
            axes[name].set_ylabel(score.name.replace("_", " "))
        if score.is_fraction:
            for plot in axes.values():
                plot.yaxis.set_major_formatter(PercentFormatter(1))
        marks = axes["search"].get_legend_handles_labels()
        page.legend(*marks, loc="outside lower center", ncols=4)
        page.set_layout_engine("constrained", h_pad=0.1, w_pad=0.1)
    page.save(tuned.files["plot"])


def _kind(attempt: Attempt, tuned: Tuned) -> str:
    return (
        "winner" if attempt is tuned.winner else attempt.state.replace("stopped", "stopped early")
    )


def _scatter(plot: Axes, tuned: Tuned, position: Callable[[Attempt], float]) -> None:
    for kind, style in MARKS.items():
        if chosen := [each for each in tuned.attempts if _kind(each, tuned) == kind]:
            scores = np.array([each.score for each in chosen])
            plot.scatter(list(map(position, chosen)), scores, label=kind, **style)


def _search(plot: Axes, tuned: Tuned) -> None:
    _scatter(plot, tuned, lambda attempt: attempt.number)
    scores = [each.score if each.state == "finished" else np.nan for each in tuned.attempts]
    numbers, sign = range(1, len(scores) + 1), tuned.ranking.metrics[0].sign
    best = sign * np.fmax.accumulate(sign * np.array(scores))
    plot.step(numbers, best, where="post", color=WINNER, linewidth=1, label="best so far")
    plot.set(title="The search, on one seed", xlabel="trial")
    plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _curves(plot: Axes, tuned: Tuned) -> None:
    styles = {"finished": (FINISHED, 1, 0.5), "stopped early": (STOPPED, 1, 0.7)}
    for each in tuned.attempts:
        if not each.failure:
            kind = _kind(each, tuned)
            colour, width, alpha = styles.get(kind, (WINNER, 2.2, 1))
            line = {"color": colour, "lw": width, "alpha": alpha, "zorder": MARKS[kind]["zorder"]}
            plot.plot(
                each.validations["steps"],
                each.validations["score"],
                marker=".",
                markevery=[-1],
                **line,
            )
    plot.set(title="Its trials in validation", xlabel="steps")
    plot.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    plot.xaxis.set_major_formatter(EngFormatter(sep=""))


def _test(plot: Axes, tuned: Tuned) -> None:
    ranking, names = tuned.ranking, [UNTUNED, TUNED]
    names += [baseline.name for baseline in ranking.baselines]
    for result in ranking.results:
        place, scores = names.index(result.name), ranking.scores[result.name]
        colour, mean = (
            WINNER if result.name == TUNED else "#555555",
            result.metrics[ranking.metrics[0].name],
        )
        spread = np.linspace(0.1, 0.25, len(scores))
        plot.scatter(place + spread, scores, 18, colour, alpha=0.5, linewidths=0)
        plot.plot(place, mean.mean, "D", color=colour)
        if mean.low is not None and mean.high is not None:
            plot.plot([place] * 2, [mean.low, mean.high], "_-", color=colour, markersize=10)
    plot.set_xticks(range(len(names)), names)
    plot.grid(False, axis="x")
    title = f"On fresh seeds: {VERDICTS.get(tuned.verdict, tuned.verdict)}"
    plot.set(
        title=title,
        xlim=(-0.5, len(names) - 0.4),
        xlabel="mean with its 95% interval, and each seed",
    )


def _setting(plot: Axes, tuned: Tuned, key: str) -> None:
    """Along the axis as the search saw it, so a logarithmic range is drawn as one."""
    axis = tuned.tuning.axes[key]
    plot.set_title(f"{key} = {shown(tuned.winner.values[key])}")
    if not isinstance(axis, Range):
        spread = np.linspace(-0.2, 0.2, len(tuned.attempts))  # so that equal scores all show
        _scatter(plot, tuned, lambda attempt: attempt.point[key] + spread[attempt.number - 1])
        plot.set_xticks(range(len(axis)), [shown(value)[-24:] for value in axis])
        plot.set_xlim(-0.5, len(axis) - 0.5)
        return
    _scatter(plot, tuned, lambda attempt: attempt.values[key])
    if (origin := axis.origin) is not None:
        sign = math.copysign(1, axis.low - origin)
        scale = (
            lambda value: sign * np.log(np.maximum(sign * (value - origin), 1e-300)),
            lambda place: origin + sign * np.exp(sign * place),
        )
        plot.set_xscale("function", functions=scale)
        ticks = _round_numbers(*sorted(abs(end - origin) for end in (axis.low, axis.high)))
        values = {origin + sign * tick for tick in ticks if not axis.whole or tick >= 1}
        plot.set_xticks(sorted(values if len(values) > 1 else {axis.low, axis.high}))
        plot.xaxis.set_minor_locator(NullLocator())
        plot.xaxis.set_major_formatter("{x:g}")
    elif axis.whole:
        plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    ends = plot.xaxis.get_transform().transform(np.array([axis.low, axis.high], float))
    ends += np.array([-0.05, 0.05]) * (ends[1] - ends[0])
    plot.set_xlim(*plot.xaxis.get_transform().inverted().transform(ends))


def _round_numbers(low: float, high: float) -> list[float]:
    """A few that lie evenly on a logarithmic scale."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    leads = next((each for ratio, each in LEADS.items() if high / low < ratio), (1,))
    numbers = [lead * 10.0**power for power in powers for lead in leads]
    return [each for each in numbers if low * 0.999 <= each <= high * 1.001][
        :: 1 + len(powers) // 8
    ]
