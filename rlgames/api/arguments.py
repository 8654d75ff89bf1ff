"""From what a caller passes to what the library takes."""

import sys
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError, require_type
from rlgames.core.game import Game
from rlgames.interop.policy import Policy
from rlgames.runs import loop
from rlgames.runs.config import Table
from rlgames.runs.layers import read_config, with_code
from rlgames.runs.lineup import Lineup
from rlgames.runs.policy_file import SavedPolicy

Location = str | PathLike[str]


def as_path(name: str, value: Location | None) -> Path | None:
    require_type(name, value, (str, PathLike, type(None)), "a path")
    return Path(value).expanduser() if value else None


def as_list(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UserError(f"{name} should be a list, not {values!r}")
    return list(values)


def as_text(value: Any) -> Any:
    return str(Path(value)) if isinstance(value, PathLike) else value


def as_table(settings: Table) -> Table:
    return {key: as_text(value) for key, value in settings.items()}


def as_layers(game: Game, settings: Table, resume: Any = None) -> list[Table]:
    """A run that is named as an object brings the user's code that it was made with."""
    own = as_table(settings)
    if isinstance(start := resume or settings.get("start_from"), loop.Run):
        own = {**start.config.named_code, **own}
    file = as_path("config", own.pop("config", None))
    return [*([read_config(game, file)] if file else []), with_code(game, own)]


def as_choice(player: Any) -> Any:
    if isinstance(player, Policy):
        return player.entrant
    if isinstance(player, loop.Run) and player.config.code:
        return SavedPolicy.read(player.path, player.config.game, player.config.code)
    return Path(player) if isinstance(player, PathLike) else player


def print_notes(lineup: Lineup) -> None:
    for note in lineup.notes:
        print(note, file=sys.stderr)
