"""`policy.safetensors`: weights, with all that is needed to rebuild the player."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.player import Player
from rlgames.core.storage import Arrays, read_arrays, write_arrays
from rlgames.games import Game, find_game
from rlgames.runs.config import Config, Table
from rlgames.runs.layers import amend
from rlgames.runs.registry import AGENTS
from rlgames.runs.settings import RunSettings

POLICY_FILE = "policy.safetensors"
PRETRAINED = "pretrained"


def describe(config: Config) -> Table:
    """The header that policies and checkpoints share."""
    return {
        "game": config.game.name,
        "rules_version": config.game.rules_version,
        "config": config.as_table(),
        "reward_code": sorted(config.reward.code),
    }


def require_game(path: Path, header: Table, game: Game) -> None:
    if header["game"] != game.name:
        raise UserError(f"{path} is for {header['game']}, not {game.name}")
    if header["rules_version"] > game.rules_version:
        raise UserError(f"{path} was trained under newer rules; upgrade rlgames to open it")


def _portable(game: Game, table: Table) -> Table:
    """A policy file never names a path, least of all a program to run."""
    local = [*RunSettings.marked("local"), *game.options.marked("local")]
    return {key: value for key, value in table.items() if key not in local}


def save_policy(path: Path, config: Config, weights: Arrays, steps: int) -> None:
    header = {**describe(config), "steps": steps}
    header["config"] = _portable(config.game, header["config"])
    write_arrays(path, "policy", header, weights)


def means_pretrained(game: Game, name: object) -> bool:
    """A user's own run of that name comes first."""
    own_run = Path(PRETRAINED, POLICY_FILE).exists()
    return name == PRETRAINED and game.pretrained_folder.is_dir() and not own_run


def locate_policy(game: Game, name: str, options: Any) -> Path:
    """A path stands for itself, and `pretrained` for the bundled policy that suits `options`."""
    return game.pretrained(options) if means_pretrained(game, name) else Path(name)


@dataclass(frozen=True)
class SavedPolicy:
    path: Path
    config: Config
    weights: Arrays
    steps: int
    reward_has_code: bool

    @classmethod
    def read(cls, path: Path, game: Game | None = None) -> "SavedPolicy":
        """From a policy file or a run folder."""
        if path.is_dir():
            if not (path / POLICY_FILE).exists():
                raise UserError(f"{path} holds no {POLICY_FILE}")
            path = path / POLICY_FILE
        header, weights = read_arrays(path, "policy")
        if game:
            require_game(path, header, game)
        config = Config.from_table(_portable(find_game(header["game"]), header["config"]))
        return cls(path, config, weights, header["steps"], bool(header["reward_code"]))

    def player(self, changes: Mapping[str, Any] | None = None) -> Player:
        """The player, under those of `changes` that are settings of its game or agent."""
        known = {*self.config.game.options.model_fields, *self.config.learner.marked("play")}
        config = amend(self.config, {k: v for k, v in (changes or {}).items() if k in known})
        try:
            return AGENTS[config.agent].load().make_policy(config, self.weights)
        except UserError as error:
            raise UserError(f"{self.path} cannot play this game: {error}") from None
