"""`rlgames export`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from rlgames.core.game import Game

from . import options
from .options import option
from .output import err, print_notes, say


def command(
    game: Game,
    player: Annotated[
        str, typer.Argument(metavar="PLAYER", help="A run folder, a policy file or pretrained.")
    ],
    output: Annotated[Path, option("-o", "--output", metavar="FILE", help="An .onnx or a .pth.")],
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.interop.exports import export
    from rlgames.runs.lineup import line_up_standalone

    lineup = line_up_standalone(game, player, playing.changes(game, sample=False, **settings))
    with err.status("Exporting..."):
        checked = export(lineup, output)
    say(f"Wrote {output}. {checked}")
    print_notes(lineup.notes)
