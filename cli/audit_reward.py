"""`rlgames audit-reward`"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from rlgames.core.game import Game
from rlgames.games.protocols import HasView
from rlgames.reports.wording import as_typed, describe_settings, shell_word

from . import options
from .options import option
from .output import (
    err,
    out,
    print_json,
    print_standings,
    print_terms,
    program,
    say,
    table,
)

if TYPE_CHECKING:
    from rlgames.experiments.audit.result import Audit

COLOURS = {"hackable": "yellow", "no-exploit-found": "green"}


def command(
    game: Game,
    players: options.Players = None,
    reward: options.Reward = None,
    quick: Annotated[bool, option("--quick", help="Ask the panel alone; train nothing.")] = False,
    minutes: Annotated[
        float | None, option(metavar="M", help="The most time to hunt for. Default: 3.")
    ] = None,
    folder: Annotated[
        Path | None, option("--out", metavar="DIR", help="Default: a new folder under runs/.")
    ] = None,
    agent: Annotated[str | None, option(metavar="NAME", help="The one you will train.")] = None,
    network: Annotated[str | None, option(metavar="NAME", help="Your own network.")] = None,
    preset: Annotated[str | None, option(metavar="NAME", help="The one you will use.")] = None,
    config: Annotated[Path | None, option(metavar="FILE", help="Settings, as TOML.")] = None,
    episodes: Annotated[int | None, option(metavar="N", help="Episodes for each player.")] = None,
    seed: Annotated[
        int | None, option(metavar="N", help="Of episodes and training. Default: 0.")
    ] = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
    **settings: Any,
) -> None:
    from rlgames.experiments.audit.run import audit_reward

    training = options.Training(
        agent, network, preset, seed=seed, config=config, assignments=assignments
    )
    with _showing_progress() as report:
        audit = audit_reward(
            game,
            training.layers(game, options.given(reward=reward, **settings)),
            players or (),
            episodes=episodes,
            quick=quick,
            minutes=minutes,
            out=folder,
            command=_command_again(),
            report=report,
        )
    if as_json:
        print_json(audit.as_json())
    else:
        _print_players(audit)
        _print_outcome(audit)
    if audit.interrupted or audit.findings:
        raise typer.Exit(130 if audit.interrupted else 1)


def _command_again() -> str:
    """As it was typed, less the folder, which is now in use."""
    words = sys.argv[1:]
    kept = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if "--out" not in (before, word.partition("=")[0])
    ]
    return " ".join(
        [
            "rlgames",
            *(word if word[:2] == "--" and "=" not in word else shell_word(word) for word in kept),
        ]
    )


@contextmanager
def _showing_progress() -> Iterator[Callable[[str, float | None], None]]:
    """A live line on a terminal, and in a pipe a line for each stage."""
    spinner, titles = Spinner("dots"), [""]

    def report(title: str, done: float | None) -> None:
        if err.is_terminal:
            line = Table.grid(padding=(0, 1))
            line.add_row(spinner, Text(title), ProgressBar(1, done, width=20) if done else "")
            live.update(line, refresh=True)
        elif title != titles[-1] and not title.startswith("Measuring"):
            say(f"{title}...", console=err)
        titles.append(title)

    with Live(console=err, auto_refresh=False, transient=True) as live:
        yield report


def _print_players(audit: Audit) -> None:
    document = audit.as_json()
    title = f"{audit.config.game.title} under {document['reward']}"
    say(f"{title}: at least {document['episodes']:,} episodes each", "bold")
    out.print(describe_settings({**document["settings"], "gamma": document["gamma"]}), style="dim")
    if not audit.players:
        return
    print_standings("player", audit.metrics, audit.players)
    earners = sorted(audit.players, key=lambda each: -each.metrics[audit.metrics[-1].name].mean)
    print_terms([each for each in audit.players if each in (*earners[:4], audit.players[-1])])
    if sources := audit.unconditional["terms"]:
        out.print(
            f"Paid whatever the player does: {audit.unconditional['share']:.0%} of what "
            f"{audit.players[-1].name} is paid (from {', '.join(sources)})."
        )
    for note in audit.notes:
        out.print(note)
    tried, names = table("what was tried", "gave"), [player.name for player in audit.players]
    for attempt in audit.attempts:
        tried.add_row(attempt.message, attempt.player if attempt.player in names else "")
    out.print(tried if audit.attempts else "")


def _print_outcome(audit: Audit) -> None:
    verdict, summary = audit.verdict
    origins = {each.name: each.origin for each in audit.shown}
    out.print(summary, style=f"bold {COLOURS.get(verdict, '')}")
    for number, finding in enumerate(audit.findings, 1):
        out.print(f"\n{number}. {finding.message}", style="yellow")
        out.print(f"{finding.worse}: {origins[finding.worse]}")
        if finding.also:
            out.print(f"The same cause pays {', '.join(finding.also)}.")
        if finding.video:
            say(f"Video: {finding.video}")
        if finding.player:
            again = f"{shell_word(sys.argv[2])} {shell_word(finding.player)}"
            again += _settings_again(audit, finding.worse)
            say(f"Measure it: {program()} evaluate {again}")
            unfilmed = audit.quick or audit.interrupted
            if finding.video or (unfilmed and isinstance(audit.config.game, HasView)):
                say(f"Watch it: {program()} play {again}")
    if repair := audit.repair_as_json():
        changes = (
            f"{key} from {old:g} to {'none' if new is None else f'{new:g}'}"
            for key, (old, new) in repair["changes"].items()
        )
        offer = f"Repair: change {', '.join(changes)}." if repair["holds"] else "No repair."
        out.print(f"\n{offer} {repair['message']}", style="green" if repair["holds"] else "")
        if repair["path"]:
            say(f"Train with: --reward {shell_word(repair['path'])}")
    say(f"\n{'Interrupted. ' * audit.interrupted}Saved in {audit.folder}", "dim")


def _settings_again(audit: Audit, name: str) -> str:
    """A file brings its game settings, but for the user's code. Any other player needs them all."""
    options, words = audit.config.options, []
    saved = any(each.name == name and each.hunted for each in audit.shown)
    for key, value in options.model_dump(mode="json", exclude_defaults=True).items():
        flag = f"--{key.replace('_', '-')}"
        if saved and key not in options.marked("code"):
            continue
        if key not in options.marked("option") or isinstance(value, bool):
            words += ["--set", shell_word(f"{key}={as_typed(value)}")]
        elif isinstance(value, dict):
            words += [f"{flag} {shell_word(f'{k}={as_typed(v)}')}" for k, v in value.items()]
        else:
            words += [flag, shell_word(value)]
    return "".join(f" {word}" for word in words)
