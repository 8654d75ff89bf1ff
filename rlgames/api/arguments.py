"""From what a caller passes to what the library takes."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError, require_type
from rlgames.core.game import Game
from rlgames.core.references import code_within
from rlgames.interop.policy import Policy
from rlgames.reports.saved_run import SavedRun
from rlgames.runs.config import Table
from rlgames.runs.layers import merged, read_config, with_code
from rlgames.runs.lineup import Lineup
from rlgames.runs.policy_file import SavedPolicy, locate_policy
from rlgames.runs.rewards import RewardInFile
from rlgames.runs.trust import saved_settings, trusted_settings, vouched_for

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


def as_layers(
    game: Game, settings: Table, resume: Any = None, on_top: Iterable[Table] = ()
) -> list[Table]:
    """The layers of a command that trains: any config file, the `settings`, and those `on_top`.

    A run that is given as an object brings the user's code that it was made with. With the setting
    `trust_code`, so does a config file, and a run that is given by its path.
    """
    own = as_table(settings)
    file, trusts = as_path("config", own.pop("config", None)), own.pop("trust_code", False)
    below = [read_config(game, file)] if file else []
    start = resume or settings.get("start_from")
    if isinstance(start, SavedRun):
        with suppress(UserError):  # unless it lacks code, which `settings` may yet name
            code = start.config.named_code
            # Its reward lies below all that the caller gives, as that of a config file does.
            if (reward := code.pop("reward", None)) and (resume or "preset" not in own):
                below.insert(0, {"reward": RewardInFile(start.folder.config, reward)})
            own = merged([code, own])
    typed = [with_code(game, layer) for layer in (own, *on_top)]
    if trusts:
        path = start and locate_policy(game, as_text(start), {})
        saved = merged([saved_settings(path) if path else {}, *below])
        below.append({**trusted_settings(game, saved, unless=merged(typed)), "trust_code": True})
        vouched_for(code_within(merged([*below, *typed]).values()))
    return [*below, *typed]


def as_choice(player: Any) -> Any:
    if isinstance(player, tuple):
        if len(player) != 2 or not isinstance(player[0], str):
            raise UserError(f"a label goes with its player as (LABEL, PLAYER), not as {player!r}")
        return player[0], as_choice(player[1])
    if isinstance(player, Policy):
        return player.named
    if isinstance(player, SavedRun):
        with suppress(UserError):  # as above
            if player.config.code:
                return SavedPolicy.read(player.path, player.game, player.config.code)
    return Path(player) if isinstance(player, PathLike) else player


def unpacked(players: Iterable[Any]) -> list[Any]:
    """A dict stands for its pairs of a label and a player."""
    return [
        each
        for player in players
        for each in (player.items() if type(player) is dict else [player])
    ]


def as_choices(players: Iterable[Any]) -> list[Any]:
    return [as_choice(player) for player in unpacked(players)]


def print_notes(lineup: Lineup) -> None:
    for note in lineup.notes:
        print(note, file=sys.stderr)
