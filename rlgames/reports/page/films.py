"""The videos in a report: a typical and a worst episode of each player."""

import io
import tempfile
from dataclasses import dataclass
from pathlib import Path

import av

from rlgames.core.errors import UserError
from rlgames.media.clip import Clip, render_clip
from rlgames.media.episodes import Episode, find_episodes
from rlgames.media.scenes import view_of
from rlgames.reports.saved_run import SavedRun
from rlgames.runs.lineup import line_up
from rlgames.runs.record import FinalTest

PICKS = ("typical", "worst")
SECONDS = 12
LARGEST = (560, 440)
POSTER_AT = 0.7  # of the way through: the picture that stands for a video in print


@dataclass(frozen=True)
class Video:
    mp4: bytes
    poster: bytes  # a JPEG
    size: tuple[int, int]

    @classmethod
    def read(cls, path: Path) -> "Video":
        try:
            with av.open(str(path), format="mp4") as file:
                stream, poster = file.streams.video[0], io.BytesIO()
                due = int(POSTER_AT * (stream.duration or 0))
                file.seek(due, stream=stream)
                for frame in file.decode(stream):
                    if (frame.pts or 0) >= due:
                        break
                frame.to_image().save(poster, "JPEG", quality=80)
        except (av.FFmpegError, IndexError):
            raise UserError(f"{path} is missing or damaged") from None
        return cls(path.read_bytes(), poster.getvalue(), (frame.width, frame.height))


@dataclass(frozen=True)
class Film:
    pick: str
    episode: Episode
    clip: Clip
    video: Video


def film(label: str, run: SavedRun) -> list[Film]:
    """From the episodes of its test, under its own reward."""
    lineup = line_up(run.game, [(label, run.policy)], {})
    (named,) = lineup.players
    view = view_of(lineup.game, named.options)
    width, height = view.canvas_size(view.overlay_by_default)
    scale = min(LARGEST[0] / width, LARGEST[1] / height)
    fitted = round(width * scale) if scale < 1 else None
    films = []
    with tempfile.TemporaryDirectory() as folder:
        test = run.final_test or FinalTest({})
        found = find_episodes(lineup, named, PICKS, test.seed, test.episodes)
        for pick, episode in zip(PICKS, found, strict=True):
            path = Path(folder, f"{pick}.mp4")
            clip = render_clip(lineup, named, episode, path, fitted, seconds=SECONDS)
            films.append(Film(pick, episode, clip, Video.read(path)))
    return films
