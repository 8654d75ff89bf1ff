"""`rlgames runs`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from rlgames.reports.wording import counted, describe_settings, mean_and_interval, steps_and_time

from .options import Json, option
from .output import out, print_json, print_notes, program, say, stacked, table

if TYPE_CHECKING:
    from rlgames.reports.history import Entry

MOST_SETTINGS = 6  # in a row of the table


def command(
    game: Annotated[
        str | None, typer.Argument(metavar="[GAME]", help="Only this game's.", show_default=False)
    ] = None,
    home: Annotated[
        Path | None,
        option("--in", metavar="DIR", help="Where to look. Default: here, and under runs/."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List past runs, studies and audits, with their settings and scores."""
    from rlgames.core.outside import names_code
    from rlgames.games import find_game
    from rlgames.reports.history import find_entries

    name = find_game(game).name if names_code(game) else game
    entries, notes = find_entries(name, home and home.expanduser())
    print_notes(notes)
    if as_json:
        print_json({"runs": [entry.as_json() for entry in entries]})
    elif not entries:
        say(f"No runs here yet. Make one with: {program()} train {game or 'banana'}")
    else:
        _print_table(entries)


def _print_table(entries: list[Entry]) -> None:
    grid = table("folder\nsettings", "game\nagent", "reward", numbers=["steps\ntime", "score"])
    for column in grid.columns[3:]:
        column.no_wrap = True
    for entry in entries:
        grid.add_row(
            Text.assemble(
                (str(entry.path), "bold"), *((f"\n{line}", "dim") for line in _about(entry))
            ),
            stacked(entry.game, entry.agent or ""),
            entry.reward,
            stacked(*steps_and_time(entry.trained)),
            _score(entry),
        )
    out.print(grid)
    if any(entry.score and not entry.tested for entry in entries):
        out.print("* Its best score in validation, as it has kept no final test.", style="dim")
    if any(entry.setups for entry in entries):
        out.print("A study shows its best set-up. Any is a player, as FOLDER/NAME.", style="dim")
    say(f"To put some on one page: {program()} report FOLDER... -o report.html", "dim")


def _about(entry: Entry) -> list[str]:
    """Settings are those that differ from the defaults."""
    shown = describe_settings(dict(list(entry.settings.items())[:MOST_SETTINGS]))
    more = len(entry.settings) - MOST_SETTINGS
    lines = [f"{shown}, and {more} more" if more > 0 else shown]
    if entry.setups:
        size = f"{counted(len(entry.setups), 'set-up')} x {counted(entry.seeds, 'seed')}"
        lines.insert(0, f"{size}, best: {entry.setups[0]}")
    state = f"audit: {entry.status}" if entry.kind == "audit" else entry.status
    return [line for line in (*lines, state) if line not in ("", "finished")]


def _score(entry: Entry) -> Text:
    if not (entry.score and entry.metric):
        return Text("-")
    mean = mean_and_interval(entry.score, entry.metric.is_fraction)[0]
    return stacked(mean if entry.tested else f"{mean}*", entry.metric.name, "bold")
