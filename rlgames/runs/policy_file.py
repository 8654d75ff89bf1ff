"""`policy.safetensors`: weights, with all that is needed to rebuild the player."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.player import Player, SamplingPlayer
from rlgames.core.privacy import shareable
from rlgames.core.references import Code
from rlgames.core.storage import Arrays, write_arrays
from rlgames.games import all_games
from rlgames.games.protocols import HasPretrained
from rlgames.runs.config import Config, Table, code_keys, validated
from rlgames.runs.layers import amend, merged
from rlgames.runs.migrations import read_saved
from rlgames.runs.registry import find_agent
from rlgames.runs.run_folder import POLICY_FILE, is_run
from rlgames.runs.settings import RunSettings
from rlgames.runs.study_folder import find_setup
from rlgames.runs.tasks import learner_and_task

PRETRAINED = "pretrained"


def describe(config: Config) -> Table:
    """The header that policies and checkpoints share."""
    game = config.game
    return {"game": game.name, "rules_version": game.rules_version, "config": config.as_saved()}


def _portable(game: Game, table: Table) -> Table:
    """A policy file never names a program to run, nor anything else of one machine."""
    local = [*RunSettings.marked("local"), *game.options.marked("local")]
    return {key: value for key, value in table.items() if key not in local}


def save_policy(
    path: Path, config: Config, weights: Arrays, steps: int, episodes_used: int = 0
) -> None:
    header = {**describe(config), "steps": steps}
    if episodes_used:
        header["episodes_used"] = episodes_used
    table = header["config"] = _portable(config.game, header["config"])
    table |= shareable({key: table[key] for key in code_keys(config.game) if key in table})
    if function := config.reward.function:
        table["reward"]["function"] = shareable(function.reference)
    write_arrays(path, "policy", header, weights)


def locate_policy(game: Game, name: str, settings: Mapping[str, Any]) -> Path:
    """A path stands for itself, and `pretrained` for the bundled policy that suits `settings`."""
    if name == PRETRAINED and isinstance(game, HasPretrained) and not is_run(Path(name)):
        return game.pretrained(validated(game.options, settings))
    path = Path(name).expanduser()
    if not is_run(path) and (setup := find_setup(path)):
        return setup[0].player(setup[1])[0]
    return path


def _policy_file(path: Path) -> Path:
    if path.is_dir() and not is_run(path):
        raise UserError(f"{path} holds no {POLICY_FILE}")
    return path / POLICY_FILE if path.is_dir() else path


def game_of(path: Path) -> Game:
    """The built-in game that a policy is for."""
    name = read_saved(_policy_file(path), "policy")[0]["game"]
    if name not in all_games():
        raise UserError(f"{path} is for {name}, which is no built-in game; name that game too")
    return all_games()[name]


@dataclass(frozen=True)
class SavedPolicy:
    path: Path
    config: Config
    weights: Arrays
    steps: int
    episodes_used: int = 0  # by its run, as in `Simulator.episodes_used`

    @classmethod
    def read(
        cls,
        path: Path,
        game: Game | None = None,
        code: Iterable[Code] = (),
        chosen: Mapping[str, Any] | None = None,
    ) -> SavedPolicy:
        """From a policy file or a run folder. Any of the user's code in it must be among `code`.

        An environment in `chosen`, the settings that the user has just given, replaces its own.
        """
        path = _policy_file(path)
        header, weights = read_saved(path, "policy")
        game = game or game_of(path)
        if header["game"] != game.name:
            raise UserError(f"{path} is for {header['game']}, not {game.name}")
        if header["rules_version"] > game.rules_version:
            raise UserError(f"{path} was trained under newer rules; upgrade rlgames to open it")
        table, options = _portable(game, header["config"]), game.options.marked("code")
        try:
            table = merged([table, {k: v for k, v in (chosen or {}).items() if k in options and v}])
            config = Config.from_saved(game, table, code)
            return cls(path, config, weights, header["steps"], header.get("episodes_used", 0))
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    def player(self, changes: Mapping[str, Any] | None = None) -> Player:
        """The player, under those of `changes` that are settings of its game or agent."""
        known = {*self.config.game.options.model_fields, *self.config.learner.marked("play")}
        config = amend(self.config, {k: v for k, v in (changes or {}).items() if k in known})
        try:
            self.require_fit(config)
            simulator = config.game.simulator(config.options)
            learner, task = learner_and_task(config, simulator, training=False)
            player = learner.load_policy(task, config.learner, self.weights)
            player.memory = task.memory
            # Among several players, `sample` concerns those that can.
            samples = (changes or {}).get("sample", config.run.sample) and player.can_sample
            return SamplingPlayer(player) if samples else player
        except UserError as error:
            raise UserError(f"{self.path} cannot play this game: {error}") from None

    def require_fit(self, config: Config) -> None:
        """Refuse settings under which these weights would mean something else."""
        learner = find_agent(self.config.agent).load()
        if find_agent(config.agent).load() not in (learner, *learner.can_start):
            raise UserError(f"it is a {self.config.agent} agent, not {config.agent}")
        usual = {key: field.default for key, field in type(config.learner).model_fields.items()}
        own, other = usual | self.config.as_table(), config.as_table()
        keys = [] if learner.generalizes else config.options.marked("shape")
        for key in (*keys, *config.learner.marked("shape")):
            if own.get(key) != other.get(key):
                raise UserError(f"it knows only its own {key}, {own[key]}, and not {other[key]}")


def starting_policy(config: Config) -> SavedPolicy:
    path = locate_policy(config.game, str(config.run.start_from), config.as_table())
    saved = SavedPolicy.read(path, config.game, config.code, config.as_table())
    if "recipe" in saved.weights:
        raise UserError(
            f"cannot start from {path}: the audit put that player together, "
            "and no learner can take it up"
        )
    return saved
