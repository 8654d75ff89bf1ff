"""`rlgames render-video`"""

from pathlib import Path
from typing import Annotated, Any

from rlgames.core.game import Game

from . import options, watching
from .options import option
from .output import err, say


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
    sample: options.Sample = None,
    size: Annotated[
        str | None, option(metavar="W[xH]", help="In pixels, such as 640 or 1280x720.")
    ] = None,
    speed: Annotated[float, option(metavar="X", help="2 is twice as fast. Default: 1.")] = 1,
    caption: Annotated[str, option(metavar="TEXT", help="A line above the picture.")] = "",
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.api.media import render_video

    with err.status("Rendering..." if episode is None else "Finding the episode, and rendering..."):
        video = render_video(
            game,
            *(players or ()),
            output=output,
            seconds=seconds,
            seed=seed,
            episode=episode,
            episodes=episodes,
            overlay=overlay,
            size=size,
            speed=speed,
            caption=caption,
            **playing.changes(game, reward=reward, sample=sample, **settings),
        )
    say(f"Wrote {output}: {round(video.seconds, 1):g} s of {', '.join(video.players)}")
    for name, result in video.players.items():
        if result:
            say(f"{name}: {result}" if len(video.players) > 1 else result)
