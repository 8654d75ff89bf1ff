"""One episode as a short video, with what happened at each moment of it."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rlgames.core.errors import require_within
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.media.encoders import write_mp4
from rlgames.media.episodes import Episode, not_repeated
from rlgames.media.scenes import END_SECONDS, frames_for, in_step, paced, playback_of, view_of
from rlgames.media.sheet import Sheet, as_sides
from rlgames.media.stage import Stage
from rlgames.media.video import FASTEST, LONGEST_SECONDS, SLOWEST
from rlgames.runs.lineup import Lineup, NamedPlayer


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
    named: NamedPlayer,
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
    require_within("seconds", seconds, 0.1, LONGEST_SECONDS)
    require_within("speed", speed, SLOWEST, FASTEST)
    view, sides = view_of(lineup.game, named.options), as_sides(width)
    overlay = view.overlay_by_default if overlay is None else overlay
    with threadpool_limits(1):
        steps: list[int] = []  # for each scene but the last, the step that it shows
        actions = []
        paid: list[Mapping[str, float]] = []
        with playback_of(lineup, named, episode, False) as playback:
            for scene, following in itertools.pairwise(playback.episode()):
                steps.append(scene.step)
                if following.step > scene.step:
                    actions.append(scene.action)
                    paid.append(following.ledger.last)
        episode = episode._replace(actions=np.array(actions))

        hold = max(1, round(min(END_SECONDS, seconds / 4) * view.fps))
        room = max(1, int(seconds * view.fps) - hold)
        speed = max(speed, min(fastest, len(steps) / room))
        kept = steps[-max(1, math.floor(room * speed + 1e-9)) :]
        count = frames_for(len(kept), speed) + hold
        with playback_of(lineup, named, episode, overlay) as playback:
            sheet = Sheet([Stage(playback, overlay, panel=False)], sides)
            scenes = itertools.islice(in_step([playback]), len(steps) - len(kept), None)
            write_mp4(
                path, lambda _: map(sheet.picture, paced(scenes, speed, hold)), count, view.fps
            )
        values = list(_state_values(lineup, named, episode, kept[0]))

    times = np.unique(kept, return_index=True)[1] / speed / view.fps
    terms = {name: np.array([each.get(name, 0) for each in paid[kept[0] :]]) for name in paid[-1]}
    shown = np.array(values) if values else None
    return Clip(count / view.fps, sheet.size, speed, kept[0], times, shown, terms)


def _state_values(
    lineup: Lineup, named: NamedPlayer, episode: Episode, start: int
) -> Iterator[float]:
    """From step `start` on; nothing for a player that has none."""
    assert episode.actions is not None
    player, episodes, first = named.player, (Stream.EVALUATION, episode.seed), episode.number
    with closing(lineup.game.simulator(named.options)) as simulator:
        rollout = Rollout.of(player, simulator, lineup.reward, *episodes, 1, first + 1, first)
        for step, action in enumerate(episode.actions):
            if not rollout.playing:
                raise not_repeated(first)
            if step >= start:
                if (values := player.state_values(rollout.turn())) is None:
                    return
                yield float(values[0])
            rollout.step(np.array([action]))
