"""How long a player trained."""

from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from rlgames.core.errors import UserError
from rlgames.runs.config import Table
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.run_folder import RunFolder


class Trained(NamedTuple):
    steps: int
    seconds: float | None = None
    continued: bool = False  # whether it started from another player's weights

    def as_json(self) -> dict[str, float | None]:
        return {"steps": self.steps, "seconds": self.seconds}


def run_trained(log: pd.DataFrame, settings: Table) -> Trained:
    """All of a run, and not only up to its best policy: that is what it cost."""
    steps, seconds = log[["steps", "seconds"]].max().fillna(0)
    return Trained(int(steps), float(seconds), "start_from" in settings)


def policy_trained(policy: SavedPolicy) -> Trained:
    """A policy file without its run knows only the steps at which it was saved."""
    folder = RunFolder(policy.path.parent)
    with suppress(UserError):
        whole = run_trained(folder.read_log(), folder.read_settings())
        if policy.path == folder.policy and whole.steps >= policy.steps:
            return whole
    return Trained(policy.steps)
