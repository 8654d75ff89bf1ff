"""Videos of one player, or of several side by side in the same episodes."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from pygame import Surface

from rlgames.errors import UserError, require_within
from rlgames.experiments.lineup import Lineup
from rlgames.media.canvas import NIGHT, pixels
from rlgames.media.encoders import write_gif, write_mp4
from rlgames.media.scenes import END_SECONDS, Performance
from rlgames.media.view import Scene
from rlgames.settings.run import LARGEST_SEED
from rlgames.storage import replacing

WRITERS = {".mp4": write_mp4, ".gif": write_gif}
MOST_PLAYERS = 8
LONGEST_SECONDS = 3600
WIDEST_ROW = 1920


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
    view = game.view(lineup.options)
    seconds = view.video_seconds if seconds is None else seconds
    overlay = view.overlay_by_default if overlay is None else overlay
    require_within("seconds", seconds, 0.1, LONGEST_SECONDS)
    require_within("seed", seed, 0, LARGEST_SEED)
    require_within("the number of players", len(lineup.entrants), 1, MOST_PLAYERS)
    with replacing(path) as draft, ExitStack() as stack:
        performances = [
            Performance(
                entrant,
                stack.enter_context(closing(game.watched_simulator(entrant.options))),
                game.view(entrant.options),
                seed,
                overlay,
            )
            for entrant in lineup.entrants
        ]
        frames = _frames(performances, view.canvas_size(overlay))
        count = round(seconds * view.fps)
        WRITERS[path.suffix.lower()](draft, itertools.islice(frames, count), view.fps)
    return count / view.fps


def _frames(performances: list[Performance], size: tuple[int, int]) -> Iterator[np.ndarray]:
    (width, height), count = size, len(performances)
    rows = math.ceil(count / max(1, WIDEST_ROW // width))
    columns = math.ceil(count / rows)
    sheet = Surface((columns * width + columns * width % 2, rows * height + rows * height % 2))
    sheet.fill(NIGHT)
    panes = [
        sheet.subsurface(index % columns * width, index // columns * height, width, height)
        for index in range(count)
    ]
    while True:
        # A player who finishes early stays on its last frame until all have finished.
        scenes: tuple[Scene | None, ...]
        for scenes in itertools.zip_longest(*(each.episode() for each in performances)):
            for performance, pane, scene in zip(performances, panes, scenes, strict=True):
                if scene:
                    performance.view.draw(pane, scene)
            yield pixels(sheet)
        yield from itertools.repeat(pixels(sheet), round(END_SECONDS * performances[0].view.fps))
