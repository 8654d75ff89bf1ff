"""The table of docs/robots.md: the default agent's own final test, on each task and seed."""

import json
from pathlib import Path
from statistics import mean

from pages import DOCS, show
from results import trained

# Each task has the score of the RL Baselines3 Zoo's SAC, if we tuned on that task.
TASKS = {
    "Pendulum-v1": "-157",
    "MountainCarContinuous-v0": "94.7",
    "LunarLanderContinuous-v3": "260",
    "BipedalWalker-v3": "298",
    "Hopper-v5": "2,326",
    "Walker2d-v5": "3,863",
    "HalfCheetah-v5": "9,535",
    "InvertedDoublePendulum-v5": None,
    "Reacher-v5": None,
    "Ant-v5": None,
}


def score(task, seed):
    """The run is the same on one thread, so two of these may share a machine."""
    folder, _ = trained(f"train gym --env {task} --seed {seed} --set threads=1 --set processes=1")
    test = json.loads(Path(folder, "test.json").read_text("utf-8"))
    return test["players"][-1]["metrics"]["score"]["mean"]


def robot_scores():
    rows = []
    for task, zoo in TASKS.items():
        scores = [score(task, seed) for seed in range(3 if zoo else 1)]
        shown = [f"{x:,.0f}" if abs(x) > 100 else f"{x:.1f}" for x in (mean(scores), *scores)]
        rows.append((task, shown[0], " / ".join(shown[1:]) if zoo else "", zoo or "Not tuned on"))
    show(("Task", "Mean score", "Seeds 0 / 1 / 2", "The Zoo's SAC"), rows, DOCS / "robots.md")
