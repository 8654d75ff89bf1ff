"""`rlgames train`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from rlgames.core.game import Game
from rlgames.core.interrupts import INTERRUPTED

from . import options
from .options import option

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
    from rlgames.api.training import train_and_test

    from .training_output import Printer

    settings |= {"reward": reward, "tensorboard": tensorboard or None}
    printer = Printer(str(context.info_name), is_resumed=resume is not None)
    try:
        train_and_test(game, training.layers(game, settings, resume), out, resume, printer)
    except KeyboardInterrupt:
        printer.offer_to_continue()
        raise typer.Exit(INTERRUPTED) from None
    printer.offer_next_steps()
