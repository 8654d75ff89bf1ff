"""`rlgames train`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rlgames.core.game import Game
from rlgames.core.interrupts import INTERRUPTED
from rlgames.core.progress import duration
from rlgames.games.protocols import HasView
from rlgames.reports.wording import command_line
from rlgames.runs.config import Config, Table

from . import options
from .options import option
from .output import describe_settings, print_evaluation, program, report_command, say
from .output import out as console

TRAINS = True


def command(
    game: Game,
    context: typer.Context,
    training: options.Training,
    reward: options.Reward = None,
    out: Annotated[
        Path | None, option(metavar="DIR", help="The run folder. Default: a new one in runs/.")
    ] = None,
    resume: Annotated[
        Path | None, option(metavar="DIR", help="Continue a run; a larger budget extends it.")
    ] = None,
    tensorboard: Annotated[bool, option("--tensorboard", help="Also log for TensorBoard.")] = False,
    **settings: Any,
) -> None:
    from rlgames.api.training import notes_on, training_config
    from rlgames.reports.conclusion import conclude
    from rlgames.reports.progress import showing_progress
    from rlgames.runs.launch import code_words
    from rlgames.runs.loop import train
    from rlgames.runs.resume import departures

    settings |= {"reward": reward, "tensorboard": tensorboard or None}
    chosen = training_config(game, training.layers(game, settings, resume), out, resume)
    _announce(chosen, departures(chosen) if not resume else {})
    with showing_progress(console) as report:
        run = train(chosen, resume or out, resume is not None, report, console.print)
    spent = f"{run.clock.steps:,} steps and {run.clock.episodes:,} episodes"
    if run.steps_now or run.interrupted:
        verb = "Stopped after" if run.interrupted else "Trained for"
        say(f"{verb} {spent} in {duration(run.seconds)}. Saved in {run.path}")
    else:
        say(f"Nothing more to do: {run.path} has spent its budget, in {spent}.")
        say("A larger --steps, --episodes or --minutes extends it.")
    for note in notes_on(run):
        say(note)
    typed, code = context.info_name, code_words([chosen])
    with _offering_to_continue(
        command_line(program(), "train", typed, "--resume", run.path, *code)
    ):
        if (evaluation := conclude(run)) is None:
            raise KeyboardInterrupt
    if goal := evaluation.metrics[0].goal:
        verdict = f"Solved at episode {run.solved_at:,}" if run.solved_at else "Not solved"
        say(f"{verdict} (a mean of {goal.score} over {goal.window} training episodes).")
    say()
    print_evaluation(evaluation)
    say("\nNext:", "bold")
    commands: list[list[Any]] = [["evaluate", typed, run.path, *code]]
    if isinstance(game, HasView):
        commands.append(["play", typed, run.path, *code])
        commands.append(["render-video", typed, run.path, *code, "-o", f"{game.name}.mp4"])
    for words in commands:
        say(f"  {command_line(program(), *words)}")
    say(f"  {report_command(run.path, [chosen])}")


@contextmanager
def _offering_to_continue(command: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"Continue with:\n  {command}")
        raise typer.Exit(INTERRUPTED) from None


def _announce(config: Config, changes: Table) -> None:
    say(
        f"Training {config.agent} on {config.game.title}: preset {config.preset}, "
        f"reward {config.reward.name}, seed {config.run.seed}",
        "bold",
    )
    if changes:
        console.print(f"Unlike the preset: {describe_settings(changes)}")
