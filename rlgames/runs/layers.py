"""How settings stack: defaults < preset < config file < options."""

import json
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from reward_schemes import RewardScheme
from reward_schemes.files import read_toml
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.outside import outside
from rlgames.core.schedule import PACES, Period, Schedule
from rlgames.core.settings import Settings
from rlgames.runs.config import (
    Config,
    Table,
    code_keys,
    known_keys,
    own_network,
    programs_in,
    setting_groups,
    validated,
)
from rlgames.runs.migrations import agent_by_labels, migrate_config_file
from rlgames.runs.presets import Preset
from rlgames.runs.rewards import TRUSTED, RewardInFile, brought_reward, choose_reward, is_amendment
from rlgames.runs.settings import BUDGETS

Layers = Iterable[Mapping[str, Any]]
ENTRY_POINTS = {"agent": "rlgames.learners", "network": "rlgames.networks"}


def merged(layers: Layers) -> Table:
    """What the layers name, whatever lies below them."""
    table: Table = {}
    for key, value in (entry for layer in layers for entry in layer.items()):
        is_table = key != "reward" and isinstance(value, dict) and isinstance(table.get(key), dict)
        table[key] = {**table[key], **value} if is_table else value
    return table


def resolve(game: Game, *layers: Mapping[str, Any]) -> Config:
    """The preset that `layers` name, with the layers on top of it, lowest first."""
    given = merged(layers)
    if given.get("game", game.name) != game.name:
        raise UserError(f"these settings are for {given['game']}, not {game.name}")
    preset = Preset(game, given)
    given = agent_by_labels({"agent": preset.agent(own_reward="reward" in given), **given})
    groups = setting_groups(game, given)
    table: Table = {"game": game.name, "preset": preset.name, "reward": ()}
    for group in groups:
        fields = group.model_fields.items()
        table |= {key: field.default for key, field in fields if not field.is_required()}
    for stage in preset.stages(given["agent"]):
        table = overlay(groups, table, stage)
        if preset.table.get("stretches", True):
            table = in_shares(groups, table)
    if own_network(given):
        table = {key: table[key] for key in known_keys(game, given) if key in table}
    _, _, learner_settings, _ = groups
    table = _suited_to_run(learner_settings, table, given, preset.table.get("stretches", True))
    table |= _suited_to_game(game, table, given)
    table = overlay(groups, {**table, "agent": given["agent"]}, layers)
    return replace(Config.from_table(game, agent_by_labels(table)), given=layers)


def amend(config: Config, *layers: Mapping[str, Any]) -> Config:
    """Saved settings with `layers` on top. The preset, which may have changed since, stays out."""
    table = {**config.as_table(), "reward": (config.reward,)}
    groups = setting_groups(config.game, table)
    return Config.from_table(config.game, overlay(groups, table, layers))


def whole_reward(config: Config, layers: Layers, choice: Any) -> RewardScheme:
    """One choice of reward as it comes out among `layers`, before any of their changes to it."""
    layers = list(layers)
    others = [layer.get("reward", ()) for layer in layers if not is_amendment(layer.get("reward"))]
    trust = [TRUSTED] if merged(layers).get("trust_code") else []
    return choose_reward(config.game, config.options, *trust, *others, choice)


def _keys_of(kind: type, groups: Iterable[type[Settings]]) -> list[str]:
    fields = merged(group.model_fields for group in groups)
    return [key for key, field in fields.items() if field.annotation is kind]


def in_shares(groups: tuple[type[Settings], ...], table: Table) -> Table:
    """Rewrite a preset's periods and the lengths of its schedules as shares of its budget.

    They then scale with `--steps`: under half the budget, epsilon falls in half the steps.
    """
    table, budget = dict(table), table.get("steps")
    if not budget:
        return table
    for key in _keys_of(Period, groups):
        if isinstance(table[key], int):
            table[key] = {"share": table[key] / budget}
    for key in _keys_of(Schedule, groups):
        if isinstance(table[key], dict) and "steps" in table[key]:
            table[key] = dict(table[key])
            table[key]["share"] = table[key].pop("steps") / budget
    return table


def _suited_to_run(learner: type[Settings], table: Table, given: Table, stretches: bool) -> Table:
    """Shorten the warm-up for a small budget, and start a trained agent's exploration low."""
    table, steps = dict(table), given.get("steps")
    if stretches and table.get("steps") and isinstance(steps, int | float) and steps > 0:
        share = min(1, steps / table["steps"])
        table |= {key: int(table[key] * share) for key in learner.marked("warmup")}
    if not given.get("start_from"):
        return table
    for key in learner.marked("explores"):
        own_pace = isinstance(given.get(key), Mapping) and given[key].keys() & PACES
        if isinstance(table[key], dict) and not own_pace:
            table[key] = {**table[key], "start": table[key]["end"]}
    return table


def _suited_to_game(game: Game, table: Table, given: Table) -> Table:
    """The game's changes to a preset. It makes none that would upset what the user has set."""
    budget = {key: given[key] for key in BUDGETS if key in given}
    changes: Table = {}
    if "envs" not in given and all(type(x) in (int, float) and x > 0 for x in budget.values()):
        budget = {key: int(amount) for key, amount in budget.items() if math.isfinite(amount)}
        preset = {**_without_rivals(table, budget, BUDGETS), **budget}
        changes = game.suited(validated(game.options, {**table, **given}), preset)
    if given.keys() & {"validation_episodes", "validate_every"}:
        changes["validation_share"] = 0
    return changes


def overlay(groups: tuple[type[Settings], ...], table: Table, layers: Layers) -> Table:
    schedules = _keys_of(Schedule, groups)
    for layer in layers:
        table = _without_rivals(table, layer, BUDGETS)
        for key, value in layer.items():
            if key == "trust_code":
                key, value = "reward", (*table["reward"], TRUSTED)
            elif key == "reward":
                value = (*table["reward"], value)
            elif key in schedules and isinstance(value, Mapping):
                # Part of a schedule, such as `epsilon.end`, keeps the rest of it.
                below = table[key]
                below = below if isinstance(below, dict) else {"start": below, "end": below}
                value = {**_without_rivals(below, value, PACES), **value}
            elif isinstance(value, Mapping) and isinstance(table.get(key), Mapping):
                value = {**table[key], **value}
            elif isinstance(value, Schedule):
                value = value.model_dump(exclude_none=True)
            table[key] = value
    return table


def _without_rivals(table: Table, layer: Mapping[str, Any], rivals: tuple[str, ...]) -> Table:
    """Only one of `rivals` can hold, so a layer that names one clears them all."""
    displaced = rivals if any(key in layer for key in rivals) else ()
    return {key: value for key, value in table.items() if key not in displaced}


def with_code(game: Game, layer: Mapping[str, Any]) -> Table:
    """A layer that the user has just written, with the code that it names imported."""

    def brought(key: str, value: Any) -> Any:
        if key == "reward":
            return brought_reward(value)
        if key not in ENTRY_POINTS:
            return game.bring(key, value)
        if isinstance(value, list):  # for several saved players, each made with its own
            return [outside(each, ENTRY_POINTS[key]) for each in value]
        return outside(value, ENTRY_POINTS[key])

    named = [key for key in (*code_keys(game), "reward") if layer.get(key) is not None]
    return {**layer, **{key: brought(key, layer[key]) for key in named}}


def read_config(game: Game, path: Path) -> Table:
    """A config file as a layer of settings."""
    table = migrate_config_file(path, read_toml(path))
    table.pop("files", None)  # which a run's own file has, and which are no settings
    if table.get("game", game.name) != game.name:
        raise UserError(f"{path} is for {table['game']}, not {game.name}")
    if "reward" in table:
        table["reward"] = RewardInFile(path, table["reward"])
    return table | {key: ProgramInFile(name) for key, name in programs_in(game, table).items()}


class ProgramInFile(str):
    """The path of a program, as a file gave it. It is never run: the user must type it."""


def require_typed_programs(layers: Layers) -> None:
    for key, value in merged(layers).items():
        if isinstance(value, ProgramInFile):
            raise UserError(
                f"its {key} is {value}, and no file may start a program; "
                f"name it again with --{key}, or with {key}= in Python"
            )


def parse_value(text: str) -> Any:
    """A TOML value, a number as people write it, or else plain text, which needs no quotes."""
    text = text.strip()
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+", text):
        return int(text.replace(",", ""))
    if re.fullmatch(r"[+-]?(\d+\.|\.\d+)([eE][+-]?\d+)?", text):
        return float(text)
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def as_assignment(key: str, value: Any) -> str:
    """`KEY=VALUE`, which `parse_assignments` reads back as that very value."""

    def as_toml(each: Any) -> str:
        if isinstance(each, Mapping):
            entries = [f"{json.dumps(name)}={as_toml(each[name])}" for name in each]
            return "{" + ",".join(entries) + "}"
        if isinstance(each, list | tuple):
            return "[" + ",".join(map(as_toml, each)) + "]"
        return json.dumps(each, ensure_ascii=False, default=str)

    value = value.item() if isinstance(value, np.generic) else value
    value = str(value) if isinstance(value, PathLike) else value
    is_plain = isinstance(value, str) and parse_value(value) == value
    return f"{key}={value if is_plain else as_toml(value)}"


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
