"""Videos of one player, or of several side by side in the same episodes."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pygame import Surface
from threadpoolctl import threadpool_limits

from rlgames.core.errors import UserError, require_within
from rlgames.drawing.canvas import NIGHT, new_frame, pixels
from rlgames.drawing.view import Scene
from rlgames.media.encoders import write_gif, write_mp4
from rlgames.media.scenes import END_SECONDS, Playback, view_of
from rlgames.runs.lineup import Lineup
from rlgames.runs.outputs import output_file
from rlgames.runs.settings import LARGEST_SEED

WRITERS = {".mp4": write_mp4, ".gif": write_gif}
MOST_PLAYERS = 8
LONGEST_SECONDS = 3600
WIDEST_ROW = 2100


def render_video(
    lineup: Lineup,
    path: Path,
    seconds: float | None = None,
    seed: int = 0,
    overlay: bool | None = None,
) -> float:
    """Write the video, and return its length in seconds."""
    if path.suffix.lower() not in WRITERS:
        raise UserError(f"cannot write {path}: the name should end in .mp4 or .gif")
    game = lineup.game
    view = view_of(game, lineup.options)
    seconds = view.video_seconds if seconds is None else seconds
    overlay = view.overlay_by_default if overlay is None else overlay
    require_within("seconds", seconds, 0.1, LONGEST_SECONDS)
    require_within("seed", seed, 0, LARGEST_SEED)
    require_within("the number of players", len(lineup.entrants), 1, MOST_PLAYERS)
    count = max(1, round(seconds * view.fps))

    def film(stride: int) -> Iterator[np.ndarray]:
        with ExitStack() as stack:
            playbacks = []
            for entrant in lineup.entrants:
                simulator = game.simulator(entrant.options)
                simulator.watched = "recorded"
                stack.callback(simulator.close)
                own_view = view_of(game, entrant.options)
                playbacks.append(Playback(entrant, simulator, own_view, seed, overlay))
            sheet, panes = _sheet(view.canvas_size(overlay), len(playbacks))
            for scenes in itertools.islice(_in_step(playbacks), 0, count, stride):
                for playback, pane, scene in zip(playbacks, panes, scenes, strict=True):
                    playback.view.draw(pane, scene)
                yield pixels(sheet)

    # One game at a time is too little to share among threads, and the encoder can use the cores.
    with output_file(path, path.suffix.lower()) as draft, threadpool_limits(1):
        WRITERS[path.suffix.lower()](draft, film, count, view.fps)
    return count / view.fps


def _sheet(size: tuple[int, int], count: int) -> tuple[Surface, list[Surface]]:
    """A surface of even sizes, and a pane of it for each player."""
    width, height = size
    rows = math.ceil(count / max(1, WIDEST_ROW // width))
    columns = math.ceil(count / rows)
    sheet = new_frame((columns * width + columns * width % 2, rows * height + rows * height % 2))
    sheet.fill(NIGHT)
    corners = [(index % columns * width, index // columns * height) for index in range(count)]
    return sheet, [sheet.subsurface(corner, size) for corner in corners]


def _in_step(playbacks: list[Playback]) -> Iterator[list[Scene]]:
    """A player who finishes an episode early stays on its last scene until all have finished."""
    while True:
        episodes = [playback.episode() for playback in playbacks]
        scenes = [next(episode) for episode in episodes]
        while not all(scene.over for scene in scenes):
            yield scenes
            scenes = [next(episode, last) for episode, last in zip(episodes, scenes, strict=True)]
        yield from itertools.repeat(scenes, round(END_SECONDS * playbacks[0].view.fps))
