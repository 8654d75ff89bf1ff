"""`rlgames play`"""

import secrets
from typing import Annotated, Any

import typer

from rlgames.core.game import Game

from . import options
from .options import option
from .output import print_notes


def command(
    game: Game,
    player: Annotated[
        str | None,
        typer.Argument(
            metavar="PLAYER", help="Whom to watch. With none, you play.", show_default=False
        ),
    ] = None,
    seed: Annotated[
        int | None, option(metavar="N", help="Chooses the episodes. Default: any.")
    ] = None,
    overlay: options.Overlay = None,
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.media.window import play
    from rlgames.runs.lineup import line_up

    lineup = line_up(game, [player] if player else [], playing.changes(game, **settings))
    print_notes(lineup.notes)
    play(lineup, secrets.randbits(32) if seed is None else seed, overlay)
