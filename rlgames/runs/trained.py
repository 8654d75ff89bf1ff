"""How long a saved player trained."""

from contextlib import suppress

from rlgames.core.errors import UserError
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.record import RunRecord, Trained


def policy_trained(policy: SavedPolicy) -> Trained:
    """A policy file without its run knows only the steps at which it was saved."""
    with suppress(UserError):
        run = RunRecord(policy.path.parent)
        if policy.path == run.folder.policy and run.trained.steps >= policy.steps:
            return run.trained
    return Trained(policy.steps)
