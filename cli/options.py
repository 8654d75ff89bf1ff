"""Options that several commands share, and how they become layers of settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from rlgames.games import Game
from rlgames.settings.config import Table
from rlgames.settings.layers import parse_assignments, read_config


def option(*flags: str, metavar: str | None = None, help: str, **extra: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, **{"show_default": False, **extra})


def _budget(metavar: str, help: str) -> Any:
    return option(metavar=metavar, help=help, rich_help_panel="Budget (give one at most)")


Players = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PLAYER]...", help="Built-in names, run folders or policy files.", show_default=False
    ),
]
Agent = Annotated[str | None, option(metavar="NAME", help="What learns; see `rlgames list GAME`.")]
Preset = Annotated[str | None, option(metavar="NAME", help="Settings to start from: default, report...")]
Reward = Annotated[str | None, option(metavar="NAME|FILE", help="A reward scheme, or a TOML file.")]
Steps = Annotated[int | None, _budget("N", "Train for this many decisions.")]
Episodes = Annotated[int | None, _budget("N", "Train for this many episodes.")]
Minutes = Annotated[float | None, _budget("M", "Train for this long.")]
Device = Annotated[str | None, option(metavar="NAME", help="auto, cpu or cuda.")]
ConfigFile = Annotated[Path | None, option("--config", metavar="FILE", help="Settings, as TOML.")]
Assignments = Annotated[
    list[str] | None, option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
EpisodeSeed = Annotated[int, option(metavar="N", help="Chooses the episodes. Default: 0.")]
Json = Annotated[bool, option("--json", help="Print one JSON document.")]
Overlay = Annotated[bool | None, option("--overlay/--no-overlay", help="Show the player's values.")]


def given(**values: Any) -> Table:
    return {key: value for key, value in values.items() if value is not None}


def layers(
    game: Game, config: Path | None, assignments: Sequence[str] | None, **options: Any
) -> list[Table]:
    """The config file, then the options, then each `--set`."""
    from_file = [read_config(game, config)] if config else []
    return [*from_file, given(**options), *parse_assignments(assignments or ())]


def changes(assignments: Sequence[str] | None, **options: Any) -> Table:
    """What the user wants otherwise than a saved player or the game would have it."""
    table = given(**options)
    for layer in parse_assignments(assignments or ()):
        table |= layer
    return table
