"""How settings stack: defaults < preset < config file < options."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from reward_schemes import RewardScheme
from reward_schemes.files import amended, find_scheme, from_table, read_toml
from reward_schemes.scheme import SchemeError, unknown
from rlgames.core.errors import UserError
from rlgames.core.schedule import PACES, Schedule
from rlgames.games import Game
from rlgames.runs.config import Config, Table, setting_groups, validated
from rlgames.runs.registry import AGENTS
from rlgames.runs.settings import BUDGETS


def resolve(game: Game, *layers: Mapping[str, Any]) -> Config:
    """The preset that `layers` name, with the layers on top of it, lowest first."""
    given: Table = {key: value for layer in layers for key, value in layer.items()}
    if given.get("game", game.name) != game.name:
        raise UserError(f"these settings are for {given['game']}, not {game.name}")
    presets = read_presets(game)
    preset = str(given.get("preset", "default"))
    if preset not in presets:
        raise UserError(unknown(f"{game.name} preset", preset, presets))
    variant = game.variant(validated(game.options, given))
    agent = str(given.get("agent", _presets_agent(presets[preset], variant) or game.agents[0]))

    table: Table = {"game": game.name, "agent": agent, "preset": preset}
    table["reward"] = game.rewards.schemes[0]
    for group in setting_groups(game, agent):
        table |= {key: field.default for key, field in group.model_fields.items()}
    for layer in (*_preset_layers(presets, preset, agent, variant), *layers):
        table = overlay(game, table, layer)
    return Config.from_table({**table, "agent": agent})


def amend(config: Config, *layers: Mapping[str, Any]) -> Config:
    """Saved settings with `layers` on top. The preset, which may have changed since, stays out."""
    table = {**config.as_table(), "reward": config.reward}
    for layer in layers:
        table = overlay(config.game, table, layer)
    return Config.from_table(table)


def read_presets(game: Game) -> dict[str, Table]:
    return read_toml(game.folder / "presets.toml")


def _presets_agent(preset: Table, variant: str | None) -> str | None:
    """A preset may name one agent, or a table of them by variant."""
    agent = preset.get("agent")
    return agent.get(variant) if isinstance(agent, dict) else agent


def _preset_layers(presets: Table, preset: str, agent: str, variant: str | None) -> list[Table]:
    """The preset that it extends, then `[preset.agent]` and `[preset.agent.variants.variant]`."""
    base = presets[preset].get("extends")
    layers = _preset_layers(presets, base, agent, variant) if base else []
    for section in (*AGENTS[agent].contains, agent):
        own = dict(presets[preset].get(section, {}))
        variants = own.pop("variants", {})
        layers += [own, variants.get(variant, {})]
    return layers


def overlay(game: Game, table: Table, layer: Mapping[str, Any]) -> Table:
    table = _without_rivals(table, layer, BUDGETS)
    for key, value in layer.items():
        if key == "reward":
            value = choose_reward(game, value, table["reward"])
        elif isinstance(value, Mapping) and isinstance(table.get(key), int | float | dict):
            # Part of a schedule, such as `epsilon.end`, keeps the rest of it.
            below = table[key]
            below = below if isinstance(below, dict) else {"start": below, "end": below}
            value = {**_without_rivals(below, value, PACES), **value}
        table[key] = value.model_dump(exclude_none=True) if isinstance(value, Schedule) else value
    return table


def _without_rivals(table: Table, layer: Mapping[str, Any], rivals: tuple[str, ...]) -> Table:
    """Only one of `rivals` can hold, so a layer that names one clears them all."""
    displaced = rivals if any(key in layer for key in rivals) else ()
    return {key: value for key, value in table.items() if key not in displaced}


def choose_reward(game: Game, choice: Any, current: RewardScheme | None = None) -> RewardScheme:
    """A scheme from a name, a file, an object, a table, or a tuple of those, one upon another.

    A nameless table amends `current`.
    """
    if isinstance(choice, tuple):
        *earlier, last = choice
        below = choose_reward(game, tuple(earlier), current) if earlier else current
        return choose_reward(game, last, below)
    if isinstance(choice, RewardScheme):
        return game.rewards.checked(choice)
    if not isinstance(choice, Mapping):
        return find_scheme(game.rewards, str(choice))
    if current is None or choice.keys() & {"name", "extends"}:
        return from_table(game.rewards, choice)
    return amended(game.rewards, current, choice)


def read_config(game: Game, path: Path) -> Table:
    """A config file, in which a reward file is relative to the config file itself."""
    table = read_toml(path)
    if table.get("game", game.name) != game.name:
        raise UserError(f"{path} is for {table['game']}, not {game.name}")
    reward = table.get("reward")
    try:
        if isinstance(reward, str):
            table["reward"] = find_scheme(game.rewards, reward, path.parent)
        elif isinstance(reward, dict) and reward.keys() & {"name", "extends"}:
            table["reward"] = from_table(game.rewards, reward, path.parent)
        elif isinstance(reward, dict):
            from_table(game.rewards, reward)  # amends the preset's later, but is checked here
    except SchemeError as error:
        raise UserError(f"{path}: {error}") from None
    return table


def parse_value(text: str) -> Any:
    """A TOML value, or else plain text, so that words need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def as_layer(key: str, value: Any) -> Table:
    """`epsilon.end` and 0.1 give `{"epsilon": {"end": 0.1}}`."""
    head, _, rest = key.strip().partition(".")
    return {head.replace("-", "_"): as_layer(rest, value) if rest else value}


def parse_assignments(assignments: Iterable[str]) -> list[Table]:
    """A layer for each `KEY=VALUE`."""
    layers = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"'{assignment}' should look like KEY=VALUE")
        layers.append(as_layer(key, parse_value(text)))
    return layers
