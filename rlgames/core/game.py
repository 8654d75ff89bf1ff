"""What every game has. `rlgames/games/protocols.py` lists what it may have besides.

`--help` reads each game, so a built-in one imports numba, torch and pygame only in its methods.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reward_schemes import Catalog, RewardScheme
from rlgames.core.metrics import Metric
from rlgames.core.outside import outside
from rlgames.core.settings import Settings

if TYPE_CHECKING:
    from rlgames.core.simulator import Simulator


class Game(ABC):
    name: str
    rewards: Catalog  # its events, and the schemes that pay for them
    options: type[Settings] = Settings
    rules_version = 1  # raised by any change that alters a seeded episode

    @abstractmethod
    def simulator(self, options: Any) -> Simulator: ...

    @abstractmethod
    def metrics(self, options: Any) -> tuple[Metric, ...]:
        """What evaluation reports. The first is the score, by which players are ranked."""

    def catalog(self, options: Any) -> Catalog:
        """`rewards` under these options, for a game whose events depend on them."""
        return self.rewards

    def reporting(self, options: Any, reward: RewardScheme) -> Any:
        """Options under which its simulator reports all that `reward` weighs."""
        return options

    def check(self, options: Any) -> None:  # noqa: B027 (most games have nothing to check)
        """Refuse newly chosen options that play would show to be wrong. Saved ones skip this."""

    def suited(self, options: Any, preset: Mapping[str, Any]) -> dict[str, Any]:
        """The changes that suit a preset, which has the user's budget, to these options."""
        return {}

    def most_processes(self, options: Any) -> int | None:
        """How many processes may play it at once, if that is limited."""
        return None

    def findings(self, options: Any) -> dict[str, Any]:
        """What it had to find out about itself, as plain data that a run keeps for the record."""
        return {}

    def ingredients(self, options: Any) -> list[Any]:
        """Whatever else decides its episodes. A study trains again when any of it changes."""
        return []

    def bring(self, key: str, value: Any) -> Any:
        """The value that the user has just given for an option marked "code", with its object."""
        return outside(value)

    def subject(self, settings: Mapping[str, Any]) -> str:
        """What the title of a run with these saved settings calls the game."""
        return self.title

    def evaluation_episodes(self, options: Any) -> int:
        return 1000

    @cached_property
    def title(self) -> str:
        return self.name.capitalize()

    @cached_property
    def summary(self) -> str:
        return (type(self).__doc__ or "").strip().partition("\n")[0]
