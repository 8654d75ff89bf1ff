"""From logs and episodes to curves with 95% bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlgames.core.metrics import TERM, Metric
from rlgames.core.statistics import Estimate, mean_of, student
from rlgames.runs.episode_log import MOST_ROWS
from rlgames.runs.log import VALIDATIONS
from rlgames.runs.record import RunRecord
from rlgames.runs.results import SetUp

MOST_POINTS = 80
FEWEST_EPISODES = 20  # behind a point, on average
CLOCKS = ["steps", "episodes", "seconds"]


def terms_of(episodes: pd.DataFrame) -> list[str]:
    return [name for name in episodes.columns if name.startswith(TERM)]


def statistics_of(log: pd.DataFrame) -> list[str]:
    """The learner's own columns."""
    names = list(log.columns)
    own = names[names.index("length") + 1 :] if "length" in names else []
    return [name for name in own if name not in VALIDATIONS]


def stride_of(episodes: pd.DataFrame) -> int:
    """One episode in this many is on record."""
    return int(episodes["episode"].diff().min()) if len(episodes) > 1 else 1


def thinning_note(episodes: pd.DataFrame) -> str:
    note = f"Past {MOST_ROWS:,} episodes, episodes.csv is thinned: it has one in {{:,}}."
    return note.format(stride) if (stride := stride_of(episodes)) > 1 else ""


def binned(episodes: pd.DataFrame, envs: int) -> Any:
    """Grouped into equal stretches of training, with `envs` games in play.

    The games that end first are the short ones, so the first group takes in at least `envs`.
    """
    count = int(np.clip(len(episodes) // FEWEST_EPISODES, 5, MOST_POINTS))
    stretch = (episodes["steps"] - 1) * count // episodes["steps"].max()
    early = stretch[episodes["episode"] <= envs]
    return episodes.groupby(stretch.clip(lower=early.max() if len(early) else 0))


def seconds_at(log: pd.DataFrame, steps: Any) -> np.ndarray:
    return np.interp(steps, [0, *log["steps"]], [0, *log["seconds"]])


def _run_curve(run: RunRecord, metric: Metric) -> pd.DataFrame:
    """The clocks, and `mean`, `low` and `high`. It has a band where its episodes are on record."""
    name, log = metric.name, run.log
    if (
        name != "validation"
        and name in run.episodes
        and len(run.episodes)
        and len(log)
        and not metric.per
    ):
        episodes = run.episodes
        from_the_start = episodes["episode"].iloc[0] <= stride_of(episodes)
        known = episodes[["episode", "steps", name]].dropna()
        if len(known) and (from_the_start or name not in log):
            stretches = binned(known, run.envs)
            steps, counts = stretches[["steps", "episode"]].mean().to_numpy().T
            points = [mean_of(metric, values.to_numpy()) for _, values in stretches[name]]
            return _curve([steps, counts, seconds_at(log, steps)], points)
    rows = log.reindex(columns=[*CLOCKS, name]).replace([np.inf, -np.inf], np.nan).dropna()
    return _curve(rows[CLOCKS].to_numpy().T, [Estimate(mean, None, None) for mean in rows[name]])


def setup_curve(setup: SetUp, metric: Metric) -> pd.DataFrame:
    """The mean over its seeds, at the steps that all have reached."""
    curves = [_run_curve(run, metric) for run in setup.counted]
    begun = [curve for curve in curves if len(curve)]
    if len(begun) < 2:
        return (begun or curves)[0]
    steps = min((curve["steps"].to_numpy() for curve in begun), key=lambda each: each[-1])

    def at_steps(column: str) -> np.ndarray:
        return np.array([np.interp(steps, curve["steps"], curve[column]) for curve in begun])

    points = [student(values, metric.limits) for values in at_steps("mean").T]
    return _curve([at_steps(clock).mean(axis=0) for clock in CLOCKS], points)


def _curve(clocks: Any, points: Sequence[Estimate]) -> pd.DataFrame:
    ends = {end: [getattr(point, end) for point in points] for end in ("mean", "low", "high")}
    return pd.DataFrame({**dict(zip(CLOCKS, clocks, strict=True)), **ends}, dtype=float)
