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
    output: Annotated[Path, option("-o", "--output", metavar="FILE", help="The .onnx to write.")],
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.interop.onnx_export import export
    from rlgames.runs.lineup import line_up_standalone

    lineup = line_up_standalone(game, player, playing.changes(game, **settings))
    with err.status("Exporting..."):
        positions = export(lineup, output)
    say(f"Wrote {output}. In onnxruntime it chose the same actions in {positions:,} positions.")
    print_notes(lineup.notes)
