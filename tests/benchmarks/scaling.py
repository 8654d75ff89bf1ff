"""Whether ten times the work takes ten times the time, in the same memory."""

import tempfile
import time
from pathlib import Path
from statistics import median

from pages import isolated, show
from rlgames.experiments.evaluate import evaluate
from rlgames.games import find_game
from rlgames.runs.layers import resolve
from rlgames.runs.loop import train

# The shorter run fills its replay. Each step must be the same work, so there is no warm-up, and no
# validation, whose games grow longer as the agent learns.
STEADY = {"warmup": 0, "validate_every": 10**9, "validation_episodes": 1, "threads": 1}
TRAININGS = {
    "banana": (76_800, {"replay_size": 60_000}),
    "minesweeper": (7680, {"replay_size": 6000}),
    "flappy": (9600, {"replay_size": 1500, "snapshots": False}),
    "pvz": (3840, {"replay_size": 3000, "search_buffer": 1000, "search_share": 0.3}),
}
EPISODES = 500


def _repeats(times):
    """A run of two seconds is at the mercy of the machine's other tenants."""
    return 3 if times == 1 else 1


def training_seconds(game, times):
    steps, settings = TRAININGS[game]
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            train(
                resolve(find_game(game), STEADY, settings, {"steps": budget}), Path(folder, str(n))
            )
            for n, budget in enumerate([steps // 5, *[times * steps] * _repeats(times)])
        ]
    return median(run.seconds for run in runs[1:])  # the first one loads the code


def evaluation_seconds(game, times):
    for episodes in (2, times * EPISODES):
        began = time.perf_counter()
        evaluate(find_game(game), ["pretrained"], episodes=episodes)
    return time.perf_counter() - began


def scaling():
    cases = [(f"`train {g}`, {n:,} steps", training_seconds, g) for g, (n, _) in TRAININGS.items()]
    cases.append((f"`evaluate banana`, {EPISODES} episodes", evaluation_seconds, "banana"))
    rows = []
    for name, measure, game in cases:
        (short, small), (long, large) = (isolated(measure, game, times) for times in (1, 10))
        rows.append((name, f"{short:.2f}", f"{long:.1f}", f"{long / short:.1f}", small, large))
    show(("Work", "Seconds", "For ten times", "Ratio", "Peak memory", "For ten times"), rows)
