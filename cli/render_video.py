"""`rlgames render-video`"""

from pathlib import Path
from typing import Annotated, Any

from rlgames.core.game import Game

from . import options
from .options import option
from .output import err, print_notes, say


def command(
    game: Game,
    output: Annotated[Path, option("-o", "--output", metavar="FILE", help="An .mp4 or a .gif.")],
    players: options.Players = None,
    seconds: Annotated[float | None, option(metavar="S", help="Length of the video.")] = None,
    seed: options.EpisodeSeed = 0,
    overlay: options.Overlay = None,
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.media.video import render_video
    from rlgames.runs.lineup import line_up, line_up_one

    changes = playing.changes(game, **settings)
    lineup = line_up(game, players, changes) if players else line_up_one(game, changes)
    print_notes(lineup.notes)
    with err.status("Rendering..."):
        length = render_video(lineup, output, seconds, seed, overlay)
    say(f"Wrote {output}: {length:g} s of {', '.join(each.name for each in lineup.entrants)}")
