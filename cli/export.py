"""`rlgames export`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from rlgames.games import Game

from . import options
from .options import option
from .output import err, say


def command(
    game: Game,
    player: Annotated[
        str, typer.Argument(metavar="PLAYER", help="A run folder, a policy file or pretrained.")
    ],
    output: Annotated[Path, option("-o", "--output", metavar="FILE", help="The .onnx to write.")],
    assignments: options.Assignments = None,
    **settings: Any,
) -> None:
    from rlgames.interop.onnx_export import export
    from rlgames.runs.lineup import line_up, without_search

    changes = without_search(game, options.changes(assignments, **settings))
    with err.status("Exporting..."):
        positions = export(line_up(game, [player], changes), output)
    say(f"Wrote {output}. In onnxruntime it chose the same actions in {positions:,} positions.")
    if "simulations" in changes:
        say("It holds the network alone, and plays as with --simulations 0.")
