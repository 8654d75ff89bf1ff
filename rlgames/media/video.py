"""Videos of one player, or of several side by side in the same episodes."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rlgames.core.errors import UserError, require_within
from rlgames.media.encoders import write_gif, write_mp4
from rlgames.media.episodes import Episode, Pick, same_episode
from rlgames.media.scenes import END_SECONDS, Playback, in_step, paced, playback_of, view_of
from rlgames.media.sheet import Sheet, Size, as_caption, as_sides
from rlgames.media.stage import Stage
from rlgames.runs.lineup import Lineup
from rlgames.runs.outputs import output_file

WRITERS = {".mp4": write_mp4, ".gif": write_gif}
MOST_PLAYERS = 8
LONGEST_SECONDS = 3600
SLOWEST, FASTEST = 0.05, 100


class Recording(NamedTuple):
    seconds: float
    episodes: list[Episode]  # each player's, if one was chosen


def render_video(
    lineup: Lineup,
    path: Path,
    seconds: float | None = None,
    seed: int = 0,
    overlay: bool | None = None,
    *,
    episode: Pick | None = None,
    episodes: int | None = None,
    panel: bool = False,
    size: Size | None = None,
    speed: float = 1.0,
    caption: str = "",
) -> Recording:
    """One `episode` to its end, or episodes from 0 on; in both cases for `seconds` at most."""
    if path.suffix.lower() not in WRITERS:
        raise UserError(f"cannot write {path}: the name should end in .mp4 or .gif")
    view = view_of(lineup.game, lineup.options)
    overlay = view.overlay_by_default if overlay is None else overlay
    require_within("seconds", 1 if seconds is None else seconds, 0.1, LONGEST_SECONDS)
    require_within("speed", speed, SLOWEST, FASTEST)
    require_within("the number of players", len(lineup.players), 1, MOST_PLAYERS)
    sides, caption = as_sides(size), as_caption(caption)
    hold = round(END_SECONDS * view.fps)

    def playbacks_in(stack: ExitStack, valued: bool) -> list[Playback]:
        firsts = found or [Episode(0, seed)] * len(lineup.players)
        return [
            stack.enter_context(playback_of(lineup, named, first, valued))
            for named, first in zip(lineup.players, firsts, strict=True)
        ]

    def film(stride: int) -> Iterator[np.ndarray]:
        with ExitStack() as stack:
            playbacks = playbacks_in(stack, overlay)
            stages = [Stage(playback, overlay, panel) for playback in playbacks]
            sheet = Sheet(stages, sides, caption, [each.summary for each in found])
            rounds = (paced(in_step(playbacks), speed, hold) for _ in itertools.count())
            frames = itertools.chain.from_iterable(rounds)
            yield from map(sheet.picture, itertools.islice(frames, 0, count, stride))

    with output_file(path, path.suffix.lower()) as temporary:
        found = same_episode(lineup, episode, seed, episodes)
        count = max(1, round((seconds or view.video_seconds) * view.fps))
        if found:
            most = count if seconds else LONGEST_SECONDS * view.fps + 1
            with ExitStack() as stack:
                whole = paced(in_step(playbacks_in(stack, False)), speed, hold)
                count = sum(1 for _ in itertools.islice(whole, most))
            if count > LONGEST_SECONDS * view.fps:
                raise UserError("the episode lasts over an hour; give a --speed or --seconds")
        # One game at a time is too little to share among threads, and the encoder can use them.
        with threadpool_limits(1):
            WRITERS[path.suffix.lower()](temporary, film, count, view.fps)
    return Recording(count / view.fps, found)
