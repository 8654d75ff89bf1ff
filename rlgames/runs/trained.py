"""How long a player trained."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rlgames.core.errors import UserError
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.run_folder import RunFolder


class Trained(NamedTuple):
    steps: int
    seconds: float | None = None
    continued: bool = False  # whether it started from another player's weights

    def as_json(self) -> dict[str, float | None]:
        return {"steps": self.steps, "seconds": self.seconds}


def run_trained(folder: RunFolder) -> Trained:
    """All of a run, and not only up to its best policy: that is what it cost."""
    steps, seconds = folder.read_log()[["steps", "seconds"]].max().fillna(0)
    return Trained(int(steps), float(seconds), "start_from" in folder.read_settings())


def policy_trained(policy: SavedPolicy) -> Trained:
    """A policy file without its run knows only the steps at which it was saved."""
    folder = RunFolder(policy.path.parent)
    with suppress(UserError):
        if policy.path == folder.policy and (whole := run_trained(folder)).steps >= policy.steps:
            return whole
    return Trained(policy.steps)


def mean_trained(folders: Sequence[RunFolder]) -> Trained:
    steps, seconds, continued = np.array([run_trained(each) for each in folders], float).mean(0)
    return Trained(round(steps), float(seconds), bool(continued))
