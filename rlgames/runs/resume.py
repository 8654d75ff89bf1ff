"""The settings of a run that continues another."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError
from rlgames.games import Game
from rlgames.runs.config import Config, validated
from rlgames.runs.layers import amend, read_config, resolve
from rlgames.runs.policy_file import SavedPolicy, locate_policy
from rlgames.runs.run_folder import RunFolder


def resumed_config(game: Game, path: Path, *layers: Mapping[str, Any]) -> Config:
    folder = RunFolder(path)
    if not folder.config.is_file():
        raise UserError(f"{path} holds no run to resume")
    if folder.policy.exists() and not folder.checkpoint.exists():
        raise UserError(f"{path} has lost its checkpoint; use --from to train on from its policy")
    table = read_config(game, folder.config)
    saved = Config.from_table({"game": game.name, "agent": "", "preset": "", "reward": {}, **table})
    config = amend(saved, *layers)
    require_same_run(saved, config)
    return config


def require_same_run(saved: Config, config: Config) -> None:
    before, after = saved.as_table(), config.as_table()
    resumable = [
        key
        for group in (config.run, config.options, config.learner)
        for key in group.marked("resumable")
    ]
    for key in {**before, **after}:
        # A path may move, but a run does not move between our simulator and another.
        switched = key in config.game.options.model_fields and (key in before) != (key in after)
        if (key not in resumable or switched) and before.get(key) != after.get(key):
            raise UserError(
                f"a resumed run cannot change '{key}'; "
                "use --from to train on from its policy under other settings"
            )


def new_config(game: Game, *layers: Mapping[str, Any], preset: str | None = None) -> Config:
    """The settings of a new run, under `preset` unless the layers name another.

    A player that it starts from brings its game and network. It brings its reward too, unless the
    layers name a preset.
    """
    given = {key: value for layer in layers for key, value in layer.items()}
    layers = ({"preset": preset} if preset else {}, *layers)
    if not given.get("start_from"):
        return resolve(game, *layers)
    path = locate_policy(game, str(given["start_from"]), validated(game.options, given))
    saved = SavedPolicy.read(path, game).config
    table = saved.as_table()
    brought = ["agent", "preset", *saved.learner.marked("shape")]
    brought += [] if "preset" in given else ["reward"]
    brought += [*type(saved.options).model_fields, *type(saved.architecture).model_fields]
    return resolve(game, {key: table[key] for key in brought if key in table}, *layers)
