"""`rlgames audit-reward`"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from rlgames.core.game import Game
from rlgames.core.interrupts import INTERRUPTED
from rlgames.games.protocols import HasView
from rlgames.reports.wording import command_line, describe_settings
from rlgames.runs.config import Table as Settings
from rlgames.runs.config import dump
from rlgames.runs.launch import setting_words
from rlgames.runs.layers import as_assignment, parse_assignments

from . import options
from .options import option
from .output import (
    err,
    estimate_columns,
    out,
    print_columns,
    print_json,
    print_terms,
    program,
    say,
)

if TYPE_CHECKING:
    from rlgames.experiments.audit.budget import Reporter
    from rlgames.experiments.audit.diagnosis import Finding
    from rlgames.experiments.audit.result import Audit

COLOURS = {"hackable": "yellow", "trap": "yellow", "no-exploit-found": "green"}


def command(
    game: Game,
    players: options.Players = None,
    reward: options.Reward = None,
    quick: Annotated[bool, option("--quick", help="Measure fixed players; train none.")] = False,
    minutes: Annotated[
        float | None, option(metavar="M", help="The most time to search for. Default: 3.")
    ] = None,
    keep: Annotated[
        list[str] | None, option(metavar="EVENT", help="A repair leaves its weight alone.")
    ] = None,
    never_pay: Annotated[
        list[str] | None, option(metavar="EVENT", help="A repair adds no pay for it.")
    ] = None,
    details: Annotated[
        bool, option("--details", help="Show every player, and all that was tried.")
    ] = False,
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
    from rlgames.api.audits import run_audit
    from rlgames.experiments.audit.result import EXIT_STATUSES

    training = options.given(agent=agent, network=network, preset=preset, config=config, seed=seed)
    with _showing_progress() as report:
        audit = run_audit(
            game,
            {**training, **options.given(reward=reward, **settings)},
            players or (),
            command=_command_again(),
            quick=quick,
            minutes=minutes,
            keep=keep or (),
            never_pay=never_pay or (),
            out=folder,
            episodes=episodes,
            on_top=parse_assignments(assignments or ()),
            report=report,
        )
    if as_json:
        print_json(audit.as_json())
    else:
        _print_answer(audit)
        _print_players(audit, details)
        _print_next_steps(audit)
        if audit.repair_file:
            arguments = _arguments_to_train(audit, training, settings, assignments or ())
            _print_command("Train on the repair", "train", arguments)
        saved = f"Saved in {audit.folder}"
        say(f"\nInterrupted. {saved}" if audit.interrupted else f"\n{saved}", "dim")
    raise typer.Exit(INTERRUPTED if audit.interrupted else EXIT_STATUSES[audit.verdict.name])


def _command_again() -> str:
    """The command as it was typed, without `--out`, whose folder is now in use."""
    words, kept = iter(sys.argv[1:]), []
    for word in words:
        if word == "--out":
            next(words)
        elif not word.startswith("--out="):
            kept.append(word)
    return command_line("rlgames", *kept)


@contextmanager
def _showing_progress() -> Iterator[Reporter]:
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


def _print_answer(audit: Audit) -> None:
    out.print(audit.verdict.summary, style=f"bold {COLOURS.get(audit.verdict.name, '')}")
    for finding in audit.findings:
        out.print(f"\n{finding.message}")
    if audit.repair:
        out.print(f"\n{audit.repair.message}", style="green" if audit.repair.holds else "")
    for note in audit.notes:
        out.print(f"\n{note}")


def _print_players(audit: Audit, details: bool) -> None:
    """The players that the answer speaks of, beside random play, or with `details` all of them."""
    config, score, roles = audit.config, audit.case.score, audit.roles
    results = [each for each in audit.results if details or each.name in (*roles, "random")]
    if not results:
        return
    ranking = f", where a lower {score.name} is better" if score.minimize else ""
    subject = config.game.subject(dump(config.options))
    say(f"\nThe reward {config.reward.name} in {subject}{ranking}", "bold")
    if details:
        settings = {**audit.as_json()["settings"], "gamma": audit.case.gamma}
        out.print(describe_settings(settings), style="dim")
    labels = [roles.get(each.name, each.name) for each in results]
    episodes = [Text(f"{audit.population.episodes_of(each.name):,}") for each in results]
    columns = estimate_columns(audit.metrics, results)
    print_columns("player", labels, [*columns, ("episodes", episodes)])
    for each, label in zip(results, labels, strict=True):
        player = audit.population.players[each.name]
        known_as = f" ({each.name})" if label != each.name and not player.made_for else ""
        out.print(f"{label}{known_as}: {player.origin}", style="dim")
    if details:
        print_terms([replace(r, name=label) for r, label in zip(results, labels, strict=True)])
        for attempt in audit.attempts:
            out.print(attempt.message)
    say()


def _print_next_steps(audit: Audit) -> None:
    for finding in audit.findings:
        if finding.video:
            say(f"Video: {finding.video}")
        if finding.player:
            arguments = _arguments_to_play(audit, finding)
            _print_command("Measure it", "evaluate", arguments)
            unfilmed = audit.quick or audit.interrupted
            if finding.video or (unfilmed and isinstance(audit.config.game, HasView)):
                _print_command("Watch it", "play", arguments)


def _print_command(title: str, name: str, arguments: Sequence[str]) -> None:
    game = sys.argv[2]  # A user's own game is known only by what they typed for it.
    say(f"{title}: {command_line(program(), name, game, *arguments)}")


def _arguments_to_play(audit: Audit, finding: Finding) -> list[str]:
    """What `evaluate` and `play` need, to put the exploit in the game that was audited."""
    player, policy = str(finding.player), audit.population.players[finding.worse].policy
    arguments = [player]
    if policy is None:
        return arguments + _game_arguments(audit)
    for key in ("agent", "network"):  # A file names the user's code, but never imports it.
        if key in policy.config.named_code:
            arguments += [f"--{key}", policy.config.named_code[key]]
    return arguments + _game_arguments(audit, brought=dump(policy.config.options))


def _arguments_to_train(
    audit: Audit, training: Settings, settings: Settings, typed_assignments: Sequence[str]
) -> list[str]:
    """The run that was audited, with the repair in place of its reward."""
    arguments = ["--reward", str(audit.repair_file), *_game_arguments(audit)]
    if audit.case.reward.function:  # The repair names it, and no file imports code unasked.
        arguments.append("--trust-code")
    for key, value in training.items():
        arguments += [f"--{key}", str(value)]
    game_keys = type(audit.config.options).model_fields
    assignments = [as_assignment(k, value) for k, value in settings.items() if k not in game_keys]
    for assignment in typed_assignments:
        key = assignment.partition("=")[0].partition(".")[0].strip().replace("-", "_")
        if key not in ("reward", "clip_reward", *game_keys):
            assignments.append(assignment)
    if audit.case.learner_clips:
        assignments.append("clip_reward=false")
    for assignment in assignments:
        arguments += ["--set", assignment]
    return arguments


def _game_arguments(audit: Audit, brought: Settings | None = None) -> list[str]:
    """The game's settings that differ from its defaults, or from those that a file `brought`."""
    config, arguments = audit.config, []
    not_default = config.options.model_dump(exclude_defaults=True)
    for key, value in dump(config.options).items():
        if key in not_default or (brought or {}).get(key, value) != value:
            arguments += setting_words(config.game, key, value, secrets=True)
    return arguments
