"""`rlgames report`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from .options import TrustCode, option
from .output import err, print_notes, say


def _named_again(what: str, metavar: str = "FILE.py:NAME") -> Any:
    panel = "Your own code, without which its runs get no videos"
    return option(metavar=metavar, help=f"The {what}. Repeatable.", rich_help_panel=panel)


def command(
    folders: Annotated[
        list[str],
        typer.Argument(
            metavar="[LABEL=]FOLDER...",
            help="Runs, studies, audits, or a study's set-ups as STUDY/NAME.",
            show_default=False,
        ),
    ],
    output: Annotated[
        Path, option("-o", "--output", metavar="FILE.html", help="Default: report.html.")
    ] = Path("report.html"),
    title: Annotated[str | None, option(metavar="TEXT", help="The page's title.")] = None,
    videos: Annotated[
        bool, option("--videos/--no-videos", help="Embed episodes. Default: yes.")
    ] = True,
    game: Annotated[list[str] | None, _named_again("game")] = None,
    agent: Annotated[list[str] | None, _named_again("learner")] = None,
    network: Annotated[list[str] | None, _named_again("network")] = None,
    reward: Annotated[list[str] | None, _named_again("reward function")] = None,
    env: Annotated[list[str] | None, _named_again("environment")] = None,
    env_arg: Annotated[
        list[str] | None, _named_again("environment's argument", "KEY=VALUE")
    ] = None,
    trust_code: TrustCode = None,
) -> None:
    """Write one HTML page of runs, studies or audits, which needs no network."""
    from rlgames.reports.page.writer import write_report
    from rlgames.runs.layers import parse_assignments

    named: dict[str, Any] = {"game": game, "agent": agent, "network": network, "env": env}
    named |= {
        "reward": reward,
        "env_arg": parse_assignments(env_arg or ()),
        "trust_code": trust_code,
    }
    path = output.expanduser()
    with err.status("Reading") as status:
        notes = write_report(
            folders, path, title, videos, named, lambda doing: status.update(Text(doing))
        )
    print_notes(notes)
    say(f"Saved {path} ({path.stat().st_size / 1e6:.1f} MB). Open it in any browser.")
