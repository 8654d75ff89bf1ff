"""`Config`: every setting of one run, checked. Users see it as one flat table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from reward_schemes import RewardScheme
from reward_schemes.files import as_table, from_table
from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.settings import Settings
from rlgames.games import Game, find_game
from rlgames.runs.registry import AGENTS
from rlgames.runs.settings import RunSettings

Table = dict[str, Any]
Group = TypeVar("Group", bound=Settings)

_IDENTITY = ("game", "agent", "preset", "reward")


@dataclass(frozen=True)
class Config:
    game: Game
    agent: str
    preset: str
    reward: RewardScheme
    run: RunSettings
    options: Any  # the game's `options`
    learner: Any  # the agent's `settings`
    architecture: Any  # the game's `architecture`, if the agent has a network

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Config:
        game = find_game(table["game"])
        groups = setting_groups(game, table["agent"])
        require_known_keys(table, [*_IDENTITY, *(key for g in groups for key in g.model_fields)])
        reward = table["reward"]
        if not isinstance(reward, RewardScheme):
            reward = from_table(game.rewards, reward)
        run, options, learner, architecture = (validated(group, table) for group in groups)
        assert isinstance(run, RunSettings)
        return cls(
            game, table["agent"], table["preset"], reward, run, options, learner, architecture
        )

    def as_table(self) -> Table:
        table = {"game": self.game.name, "agent": self.agent, "preset": self.preset}
        for group in (self.run, self.options, self.learner, self.architecture):
            table |= group.model_dump(mode="json", exclude_none=True)
        return {**table, "reward": as_table(self.reward)}


def setting_groups(game: Game, agent: str) -> tuple[type[Settings], ...]:
    if agent not in game.agents:
        raise UserError(unknown(f"{game.name} agent", agent, game.agents))
    kind = AGENTS[agent]
    architecture = game.architecture if kind.has_network else Settings
    return RunSettings, game.options, kind.settings, architecture


def require_known_keys(table: Mapping[str, Any], known: list[str]) -> None:
    for key in table:
        if key not in known:
            message = unknown("setting", key, known)
            if len(message) > 160:
                message = f"unknown setting '{key}'; `rlgames list GAME` shows each agent's own"
            raise UserError(message)


def validated(group: type[Group], table: Mapping[str, Any]) -> Group:
    """The part of `table` that belongs to `group`."""
    try:
        return group.model_validate({key: table[key] for key in table if key in group.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not first["loc"]:
            raise UserError(cause) from None
        key = str(first["loc"][0])
        given = table.get(key)
        if isinstance(given, dict) and len(first["loc"]) > 1:
            cause = f"'{first['loc'][1]}': {cause.lower()}"
        raise UserError(f"{key} cannot be {given!r}: {cause}") from None
