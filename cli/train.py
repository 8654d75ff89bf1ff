"""`rlgames train`"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from rlgames.core.errors import UserError
from rlgames.games import Game
from rlgames.runs.config import Config

from . import options
from .options import option
from .output import out as console
from .output import print_evaluation, say
from .progress import duration, showing_progress

TRAINS = True
INTERRUPTED = 130


def command(
    game: Game,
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
    from rlgames.runs.resume import new_config, resumed_config

    if resume and out and resume.resolve() != out.resolve():
        raise UserError("a resumed run stays in its folder, so leave out --out")
    layers = training.layers(
        game, {**settings, "reward": reward, "tensorboard": tensorboard or None}
    )
    chosen = resumed_config(game, resume, *layers) if resume else new_config(game, *layers)

    from rlgames.reports.conclusion import conclude
    from rlgames.runs.loop import train

    _announce(chosen)
    with showing_progress() as report:
        run = train(chosen, resume or out, resume is not None, report)
    folder = shlex.quote(str(run.path))
    say(
        f"{'Stopped after' if run.interrupted else 'Trained for'} {run.clock.steps:,} steps and "
        f"{run.clock.episodes:,} episodes in {duration(run.seconds)}. Saved in {run.path}"
    )
    evaluation = conclude(run, test=not run.interrupted)
    if run.interrupted:
        say(f"Continue with:\n  rlgames train {game.name} --resume {folder}")
        raise typer.Exit(INTERRUPTED)
    if run.log["loss"].isna().all():
        say("The budget ended before the first update (see `warmup`), so nothing was learned.")
    if game.goal:
        verdict = f"Solved at episode {run.solved_at:,}" if run.solved_at else "Not solved"
        say(f"{verdict} (a mean of {game.goal.score} over {game.goal.window} training episodes).")
    say()
    print_evaluation(evaluation)
    say("\nNext:", "bold")
    say(f"  rlgames evaluate {game.name} {folder}")
    say(f"  rlgames play {game.name} {folder}")
    say(f"  rlgames render-video {game.name} {folder} -o {game.name}.mp4")


def _announce(config: Config) -> None:
    say(
        f"Training {config.agent} on {config.game.title}: preset {config.preset}, "
        f"reward {config.reward.name}, seed {config.run.seed}",
        "bold",
    )
    switches = {
        key.replace("_", " "): getattr(config.learner, key) for key in config.learner.switches
    }
    on, off = ([key for key in switches if bool(switches[key]) == state] for state in (True, False))
    console.print(f"On: {', '.join(on) or 'none'}. Off: {', '.join(off) or 'none'}.")
    if switches.get("dense labels"):
        source = "hidden state and a solver" if config.learner.exact_odds else "hidden state"
        console.print(
            f"Dense labels come from {source}, which the policy never sees. They stand in for "
            "the reward of unsafe actions; --set dense_labels=false learns from reward alone."
        )
