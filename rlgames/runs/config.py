"""`Config`: every setting of one run, checked. Users see it as one flat table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import ValidationError

from reward_schemes import RewardScheme
from reward_schemes.files import as_table
from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.outside import names_code
from rlgames.core.references import (
    Code,
    code_within,
    digests_in,
    require_named_again,
    with_named_code,
)
from rlgames.core.settings import Settings
from rlgames.games.protocols import HasNetwork
from rlgames.runs.registry import find_agent
from rlgames.runs.rewards import choose_reward, with_named_function
from rlgames.runs.settings import DefaultArchitecture, RunSettings

Table = dict[str, Any]
Group = TypeVar("Group", bound=Settings)


@dataclass(frozen=True)
class Config:
    game: Game
    agent: str
    preset: str
    reward: RewardScheme
    run: RunSettings
    options: Any  # the game's `options`
    learner: Any  # the agent's `settings`
    architecture: Any  # the settings of the game's network, if the agent has that one
    network: Code | None = None  # the user's own, in its place
    # The layers of settings that the user gave, from which a new run's command is written down.
    given: tuple[Mapping[str, Any], ...] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_table(cls, game: Game, table: Mapping[str, Any], saved: bool = False) -> Config:
        """The events that a `saved` table names were real once, whatever a game now finds."""
        for key in code_keys(game):
            require_named_again(key, table.get(key))
        groups, network = setting_groups(game, table), own_network(table)
        require_known_keys(table, known_keys(game, table))
        run, options, learner, architecture = (validated(group, table) for group in groups)
        assert isinstance(run, RunSettings)
        reward = choose_reward(game, options, table["reward"], saved=saved)
        options = game.reporting(options, reward)
        agent, preset = table["agent"], table["preset"]
        return cls(game, agent, preset, reward, run, options, learner, architecture, network)

    @classmethod
    def from_saved(cls, game: Game, table: Mapping[str, Any], code: Iterable[Code]) -> Config:
        """Saved settings, with the objects among `code` that they name."""
        code = list(code)
        table = with_named_code(with_named_function(table, code), code_keys(game), code)
        return cls.from_table(game, table, saved=True)

    def as_table(self) -> Table:
        table = {"game": self.game.name, "agent": self.agent, "preset": self.preset}
        for group in (self.run, self.options, self.learner, self.architecture):
            table |= dump(group)
        table |= {"network": self.network} if self.network else {}
        return {**table, "reward": as_table(self.reward)}

    @property
    def reward_as_paid(self) -> RewardScheme:
        """The reward as the learner gets it, which is after any clipping of the learner's own."""
        if not getattr(self.learner, "clip_reward", False):
            return self.reward
        return replace(self.reward, clip=min(self.reward.clip or 1.0, 1.0))

    @property
    def named_code(self) -> Table:
        """The settings that name the user's own code, or hold something that does."""
        return {key: value for key, value in self.as_table().items() if code_within([value])}

    @property
    def code(self) -> list[Code]:
        return code_within(self.as_table().values())

    @property
    def programs(self) -> Table:
        """The game's settings that name a program on this machine, such as a Unity player."""
        return programs_in(self.game, dump(self.options))

    def as_saved(self) -> Table:
        """Its table, with digests by which the user's files are known when they are named again."""
        table = self.as_table()
        return {**table, "files": files} if (files := digests_in(table)) else table


def programs_in(game: Game, table: Mapping[str, Any]) -> Table:
    local = game.options.marked("local")
    return {key: table[key] for key in local if isinstance(table.get(key), str)}


def dump(group: Settings) -> Table:
    """As plain data, in which a name of the user's code keeps its object."""
    code = {key: value for key, value in group if code_within([value])}
    return {**group.model_dump(mode="json", exclude_none=True), **code}


def rules_of(options: Settings) -> Table:
    """A game's options, less those that concern training alone."""
    training = options.marked("training")
    return {key: value for key, value in dump(options).items() if key not in training}


def code_keys(game: Game) -> list[str]:
    """The settings that may name the user's own code."""
    return ["agent", "network", *game.options.marked("code")]


def own_network(table: Mapping[str, Any]) -> Code | None:
    usable = names_code(table.get("network")) and find_agent(table["agent"]).has_network
    return table["network"] if usable else None


def architecture_of(game: Game) -> type[Settings]:
    return game.architecture if isinstance(game, HasNetwork) else DefaultArchitecture


def setting_groups(game: Game, table: Mapping[str, Any]) -> tuple[type[Settings], ...]:
    agent = find_agent(table["agent"])
    architecture = architecture_of(game) if agent.has_network and not own_network(table) else None
    groups = RunSettings, game.options, agent.settings, architecture or Settings
    keys = [key for group in groups for key in group.model_fields]
    for key in {key for key in keys if keys.count(key) > 1}:
        raise UserError(f"two of the run, game, agent and network have a setting named '{key}'")
    return groups


def known_keys(game: Game, table: Mapping[str, Any]) -> list[str]:
    keys = ["game", "agent", "preset", "reward"]
    if own_network(table):
        keys.append("network")
    return keys + [key for group in setting_groups(game, table) for key in group.model_fields]


def require_known_keys(table: Iterable[str], known: list[str]) -> None:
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
