"""The settings of a new run, and of one that continues another."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.references import Code, Digests, code_within
from rlgames.runs.config import Config, Table, code_keys, setting_groups
from rlgames.runs.layers import (
    Layers,
    amend,
    in_shares,
    merged,
    read_config,
    require_typed_programs,
    resolve,
)
from rlgames.runs.migrations import agent_by_labels
from rlgames.runs.policy_file import SavedPolicy, locate_policy
from rlgames.runs.registry import REWARD_LEARNER, find_agent
from rlgames.runs.rewards import functions_in
from rlgames.runs.run_folder import RunFolder
from rlgames.runs.settings import BUDGETS

_log = logging.getLogger(__name__)


def code_in(layers: Layers) -> list[Code]:
    functions = [code for layer in layers for code in functions_in(layer.get("reward"))]
    return [*code_within(merged(layers).values()), *functions]


def saved_config(game: Game, table: Table, code: list[Code]) -> Config:
    table = {"game": game.name, "agent": "", "preset": "", "reward": (), **table}
    return Config.from_saved(game, table, code)


def resumed_config(game: Game, path: Path, *layers: Mapping[str, Any]) -> Config:
    folder = RunFolder(path)
    if not folder.config.is_file():
        raise UserError(f"{path} holds no run to resume")
    if folder.policy.exists() and not folder.checkpoint.exists():
        raise UserError(f"{path} has lost its checkpoint; use --from to train on from its policy")
    table = read_config(game, folder.config)
    require_typed_programs([table, *layers])
    settings = folder.read_settings()
    table["files"] = settings.get("files", {})
    if "function" in settings["reward"]:
        table["reward"] = settings["reward"]
    saved = saved_config(game, table, code_in(layers))
    config = amend(saved, *(_without_function_of(saved, layer) for layer in layers))
    config.reward.require_code()
    require_same_run(saved, config)
    before, now = table["files"].get("reward"), config.as_saved().get("files", {}).get("reward")
    if before and now and Digests(*before).content != Digests(*now).content:
        _log.warning(
            "The reward function's file has been edited. The run goes on with it as it is."
        )
    return config


def _without_function_of(saved: Config, layer: Mapping[str, Any]) -> Mapping[str, Any]:
    """A run's own function, when it is named again, brings its code and changes nothing else."""
    function, given = saved.reward.function, layer.get("reward")
    if function and isinstance(given, Code) and given.target is function.call:
        return {key: value for key, value in layer.items() if key != "reward"}
    return layer


def require_same_run(saved: Config, config: Config) -> None:
    before, after = saved.as_table(), config.as_table()
    resumable = [
        key
        for group in (config.run, config.options, config.learner)
        for key in group.marked("resumable")
    ]
    for key in {**before, **after}:
        # A path may move, but a run does not move between our simulator and another.
        switched = key in config.game.options.marked("local") and (key in before) != (key in after)
        if (key not in resumable or switched) and before.get(key) != after.get(key):
            raise UserError(
                f"a resumed run cannot change '{key}'; "
                "use --from to train on from its policy under other settings"
            )


def new_config(game: Game, *layers: Mapping[str, Any], preset: str | None = None) -> Config:
    """The settings of a new run, under `preset` unless the layers name another.

    With `--from`, the run takes the saved player's game options and network. It also takes that
    player's reward, unless the layers name a preset.
    """
    require_typed_programs(layers)
    given, below = merged(layers), [{"preset": preset} if preset else {}]
    if given.get("start_from"):
        path = locate_policy(game, str(given["start_from"]), given)
        saved = SavedPolicy.read(path, game, code_in(layers), given).config
        below.insert(0, _brought(saved, given, in_study=bool(preset)))
        if "reward" in given and not {"agent", "dense_labels"} & {*given}:
            _require_heeded(saved, resolve(game, *below, *layers))
    config = resolve(game, *below, *layers)
    game.check(config.options)
    if config.reward.function:
        config.reward.require_code()
    for other in {str(layer["preset"]) for layer in layers if "preset" in layer} - {config.preset}:
        overridden = resolve(game, *below, *layers, {"preset": other})
        if replace(overridden, preset=config.preset) == config:
            raise UserError(
                f"the preset {config.preset} would change nothing, because the config file "
                "gives every setting; leave out one of the two"
            )
    return replace(config, given=layers)


def _brought(saved: Config, given: Table, in_study: bool) -> Table:
    """What a run takes from the player that it starts from, unless `given` says otherwise."""
    agent, rewarded = saved.agent, "reward" in given
    kind = find_agent(agent)
    if kind.ignores_reward and (rewarded or in_study):
        agent = REWARD_LEARNER
    if not kind.from_reward and rewarded and in_study:
        agent = REWARD_LEARNER
    agent = agent_by_labels({"agent": agent, **given})["agent"]
    learner = find_agent(agent).settings
    table = {key: field.default for key, field in learner.model_fields.items()} | saved.as_table()
    keys = ["network", *learner.marked("shape")]
    if agent == saved.agent:
        keys.append("preset")
    if "preset" not in given and not isinstance(given.get("reward"), Code):
        keys.append("reward")
    keys += [*type(saved.options).model_fields, *type(saved.architecture).model_fields]
    return {"agent": agent} | {key: table[key] for key in keys if key in table}


def _require_heeded(start: Config, config: Config) -> None:
    failure = str(config.game.catalog(config.options).failure)
    weight = config.reward.weights.get(failure)
    if not find_agent(config.agent).from_reward and weight not in (
        None,
        start.reward.weights.get(failure),
    ):
        raise UserError(
            f"that player learns from labels, under which the weight of {failure} does nothing; "
            f"add --agent {REWARD_LEARNER} to learn from the whole reward, "
            f"or else --agent {config.agent}"
        )


def departures(config: Config) -> Table:
    """The settings in which a run differs from its preset, its seed and reward aside."""
    table = config.as_table()
    identity = {key: table[key] for key in ("preset", *code_keys(config.game)) if key in table}
    chosen = (*config.game.options.model_fields, *BUDGETS, "start_from")
    options = {key: table[key] for key in chosen if key in table}
    if config.network is None:
        identity.pop("network", None)
    plain = resolve(config.game, identity).as_table()
    suited = resolve(config.game, identity, options).as_table()
    ignored = {"seed", "reward", "events", *config.run.marked("local")} - {"start_from"}
    if not config.run.validation_share:  # which follows from setting the size of validations
        ignored.add("validation_share")
    stretched = in_shares(setting_groups(config.game, table), table)  # the same paces, respelled
    return {
        key: value
        for key, value in table.items()
        if key not in ignored
        and (plain if key in options else suited).get(key) not in (value, stretched[key])
    }
