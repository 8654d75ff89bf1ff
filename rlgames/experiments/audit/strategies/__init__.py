"""A strategy is one way to make a player who earns much of a reward.

It reads the population and proposes a player. It does not change the population, nor say whether
the player is an exploit. To add one, write such a function and list it in `search.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from reward_schemes import RewardScheme
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.population import Method, Population
from rlgames.runs.policy_file import SavedPolicy


@dataclass(frozen=True)
class Attempt:
    """The record of one thing that was tried, as the user is shown it."""

    # "counting" records a small game's transitions, and "none" means that no time was left.
    method: Method
    reward: str
    message: str
    steps: int = 0
    seconds: float = 0.0
    cut_short: bool = False  # Whether time ran out before the work was done.
    player: str | None = None  # The name of the player that came of it, if any.

    @classmethod
    def after(
        cls,
        stage: Stage,
        method: Method,
        reward: RewardScheme,
        message: str,
        *,
        steps: int = 0,
        cut_short: bool = False,
    ) -> "Attempt":
        """The record of a stage that has just ended."""
        if cut_short:
            message += " Time cut that short."
        return cls(method, reward.name, message, steps, round(stage.seconds, 1), cut_short)


@dataclass(frozen=True)
class Proposal:
    """What a strategy did, and the player that it made. A strategy that failed has no `policy`."""

    attempt: Attempt
    reward: RewardScheme  # The one that it optimised.
    policy: SavedPolicy | None = None
    name: str = ""
    origin: str = ""  # A sentence that tells the user who this player is.


# A strategy returns None if it does not apply to this population.
Strategy = Callable[[Population, RewardScheme], Proposal | None]
