"""`rlgames render-video`"""

from pathlib import Path
from typing import Annotated, Any

from rlgames.core.game import Game

from . import options, watching
from .options import option
from .output import err, print_notes, say


def command(
    game: Game,
    output: Annotated[Path, option("-o", "--output", metavar="FILE", help="An .mp4 or a .gif.")],
    players: options.Players = None,
    seconds: Annotated[float | None, option(metavar="S", help="Length of the video.")] = None,
    seed: options.EpisodeSeed = 0,
    episode: watching.Episode = None,
    episodes: watching.Episodes = None,
    reward: watching.Reward = None,
    overlay: options.Overlay = None,
    size: Annotated[
        str | None, option(metavar="W[xH]", help="In pixels, such as 640 or 1280x720.")
    ] = None,
    speed: Annotated[float, option(metavar="X", help="2 is twice as fast. Default: 1.")] = 1,
    caption: Annotated[str, option(metavar="TEXT", help="A line above the picture.")] = "",
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.media.video import render_video
    from rlgames.runs.lineup import line_up, line_up_one

    changes = playing.changes(game, reward=watching.other_reward(reward), **settings)
    lineup = line_up(game, players, changes) if players else line_up_one(game, changes)
    print_notes(lineup.notes)
    with err.status("Rendering..." if episode is None else "Finding the episode, and rendering..."):
        length, found = render_video(
            lineup,
            output,
            seconds,
            seed,
            overlay,
            episode=episode,
            episodes=episodes,
            panel=reward is not None,
            size=size,
            speed=speed,
            caption=caption,
        )
    names = [each.name for each in lineup.entrants]
    say(f"Wrote {output}: {round(length, 1):g} s of {', '.join(names)}")
    for name, each in zip(names, found, strict=False):
        say(f"{name}: {each.summary}" if len(names) > 1 else each.summary)
