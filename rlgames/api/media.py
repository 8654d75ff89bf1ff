"""Watching players, and exporting them."""

import base64
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from rlgames.api.arguments import Location, as_choice, as_choices, as_path, as_table, print_notes
from rlgames.core.errors import UserError
from rlgames.experiments.beside import beside_agents
from rlgames.games import find_game
from rlgames.media import video, window
from rlgames.media.episodes import Pick
from rlgames.media.sheet import Size
from rlgames.runs.layers import with_code
from rlgames.runs.lineup import Lineup, line_up, line_up_one, line_up_standalone

LARGEST_INLINE = 50_000_000  # bytes; a notebook holds a copy of what it shows


@dataclass(frozen=True)
class Video:
    """A video that has been made. As the last value of a notebook's cell, it plays inline."""

    path: Path | None
    seconds: float
    episode: int | None  # the number of the one that was chosen
    score: float | None  # the first player's in it
    content: bytes | None = field(repr=False)  # None for a file that is too large to show
    players: dict[str, str] = field(default_factory=dict)  # with each one's result in that episode

    def _repr_html_(self) -> str | None:
        if self.content is None:
            return None
        data, style = base64.b64encode(self.content).decode(), 'style="max-width: 100%"'
        if self.content.startswith(b"GIF"):
            return f'<img {style} alt="A game being played" src="data:image/gif;base64,{data}">'
        return (
            f'<video controls muted playsinline {style} src="data:video/mp4;base64,{data}"></video>'
        )


def render_video(
    game: Any,
    *players: Any,
    output: Location | None = None,
    seconds: float | None = None,
    seed: int = 0,
    episode: Pick | None = None,
    episodes: int | None = None,
    reward: Any = None,
    overlay: bool | None = None,
    size: Size | None = None,
    speed: float = 1.0,
    caption: str = "",
    **settings: Any,
) -> Video:
    """Record players side by side in the same episodes, as an `.mp4` or a `.gif`.

    With no player, it shows the latest run. `episode` picks one episode of `evaluate`, by number
    or as "worst", "typical" or "best". Without an `output`, the video is kept in memory alone.
    """
    path = as_path("output", output)
    chosen, changes = _game_and_changes(game, reward, settings)
    choices = as_choices(players)
    lineup = _noted(line_up(chosen, choices, changes) if choices else line_up_one(chosen, changes))
    with tempfile.TemporaryDirectory() as folder:
        file = path or Path(folder, "video.mp4")
        length, found = video.render_video(
            lineup,
            file,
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
        is_shown = path is None or (file.is_file() and file.stat().st_size <= LARGEST_INLINE)
        content = file.read_bytes() if is_shown else None
    number, score = (found[0].number, found[0].score) if found else (None, None)
    names = [each.name for each in lineup.players]
    results = dict.fromkeys(names, "") | {k: e.summary for k, e in zip(names, found, strict=False)}
    return Video(path, length, number, score, content, results)


def play(
    game: Any,
    player: Any = None,
    *,
    seed: int | None = None,
    episode: Pick | None = None,
    episodes: int | None = None,
    reward: Any = None,
    overlay: bool | None = None,
    **settings: Any,
) -> pd.DataFrame | None:
    """Open a window in which you watch `player`, or with no player, play the game yourself.

    If you played an episode to its end, it returns a table with a row for you and for each agent.
    """
    lineup = window_lineup(game, player, reward, **settings)
    first, finished = window.play(lineup, seed, overlay, episode, episodes, reward is not None)
    if not finished:
        return None
    rows = [each.as_row() for each in beside_agents(lineup, first, finished)]
    return pd.DataFrame(rows).set_index("player")


def window_lineup(game: Any, player: Any, reward: Any = None, **settings: Any) -> Lineup:
    chosen, changes = _game_and_changes(game, reward, settings)
    return _noted(line_up(chosen, [] if player is None else [as_choice(player)], changes))


def export(game: Any, player: Any, output: Location, **settings: Any) -> Path:
    """Write a player's network as an `.onnx` model or a `.pth` state dict."""
    from rlgames.interop import exports  # which brings torch

    if (path := as_path("output", output)) is None:
        raise UserError("output should name an .onnx or a .pth file")
    chosen, changes = _game_and_changes(game, None, settings)
    lineup = line_up_standalone(chosen, as_choice(player), {**changes, "sample": False})
    print(exports.export(lineup, path), file=sys.stderr)
    print_notes(lineup)
    return path


def _game_and_changes(game: Any, reward: Any, settings: dict[str, Any]) -> tuple[Any, Any]:
    chosen = find_game(game)
    # The command line gives its reward as a tuple, with any changes to it.
    rewards = [each for each in (reward if type(reward) is tuple else [reward]) if each != "own"]
    other = {} if rewards in ([], [None]) else {"reward": tuple(rewards)}
    return chosen, with_code(chosen, as_table({**settings, **other}))


def _noted(lineup: Lineup) -> Lineup:
    print_notes(lineup)
    return lineup
