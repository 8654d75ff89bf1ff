"""One episode as a short video, with what happened at each moment of it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pygame
from threadpoolctl import threadpool_limits

from rlgames.drawing.canvas import new_frame, pixels
from rlgames.drawing.view import Scene
from rlgames.media.encoders import write_mp4
from rlgames.media.episodes import Episode
from rlgames.media.scenes import END_SECONDS, Playback, view_of
from rlgames.runs.lineup import Entrant, Lineup


class Clip(NamedTuple):
    seconds: float
    size: tuple[int, int]
    speed: float
    first_step: int  # above 0 if the start of the episode is left out
    times: np.ndarray  # (steps shown,): when each begins in the video
    values: np.ndarray | None  # (steps shown,): the player's value of the position before it
    terms: dict[str, np.ndarray]  # (steps shown,): what it paid


def render_clip(
    lineup: Lineup,
    entrant: Entrant,
    episode: Episode,
    path: Path,
    width: int | None = None,
    speed: float = 1.0,
    seconds: float = 30.0,
    fastest: float = 4.0,
    overlay: bool | None = None,
) -> Clip:
    """Write an MP4 of `seconds` at most. To fit, it speeds up, as far as `fastest`, and then
    leaves out the start: the end says why a game was lost."""
    view = view_of(lineup.game, entrant.options)
    overlay = view.overlay_by_default if overlay is None else overlay

    paid: list[Mapping[str, float]] = []

    def scenes(valued: bool) -> Iterator[Scene]:
        with closing(lineup.game.simulator(entrant.options)) as simulator:
            simulator.watched = "recorded"
            playback = Playback(entrant, simulator, view, episode.seed, overlay and valued)
            playback.replay(episode, lineup.reward, valued)
            yield from playback.episode()
            paid.extend(playback.paid)

    length = sum(1 for _ in scenes(False))
    hold = round(min(END_SECONDS, seconds / 4) * view.fps)
    room = max(1, int(seconds * view.fps) - hold)
    speed = max(speed, min(fastest, length / room))
    skipped = max(0, math.ceil(length - room * speed - 1e-6))
    frame = new_frame(view.canvas_size(overlay))
    scale = (width or frame.get_width()) / frame.get_width()
    size = (2 * round(scale * frame.get_width() / 2), 2 * round(scale * frame.get_height() / 2))
    steps: dict[int, tuple[float, Scene]] = {}
    count = 0

    def film(stride: int) -> Iterator[np.ndarray]:
        nonlocal count
        for index, scene in enumerate(scenes(True), -skipped):
            if index >= 0:
                time = steps.get(scene.step, (index / speed / view.fps,))[0]
                steps[scene.step] = time, scene._replace(state=None, frames=np.empty(0))
            due = math.ceil((index + 1) / speed - 1e-6) + hold * scene.over - count
            if due > 0:
                view.draw(frame, scene)
                count += due
                yield from [pixels(pygame.transform.smoothscale(frame, size))] * due

    with threadpool_limits(1):
        write_mp4(path, film, room, view.fps)
    times, shown = zip(*steps.values(), strict=True)
    values = None if shown[0].value is None else np.array([scene.value for scene in shown])
    terms = {name: np.array([paid[step][name] for step in steps]) for name in paid[0]}
    return Clip(count / view.fps, size, speed, min(steps), np.array(times), values, terms)
