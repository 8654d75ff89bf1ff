"""What the environment renders, or else its observation, beside the player's values."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pygame
from pygame import Rect, Surface

from rlgames.core.kernels import Record
from rlgames.drawing.canvas import (
    GOLD,
    MUTED,
    NIGHT,
    PANEL,
    TEXT,
    TRACK,
    box,
    figure,
    place,
    text,
    value_bars,
)
from rlgames.drawing.view import Scene, View
from rlgames.games.gym.description import Description
from rlgames.games.gym.layout import Part
from rlgames.games.gym.plot import draw_plot

STAGE = Rect(12, 48, 616, 420)
SIDE = Rect(640, 48, 188, 420)
MOST_BARS = 10


class GymView(View):
    size = (640, 480)

    def __init__(self, description: Description, score_name: str) -> None:
        self.description, self.score_name = (
            description,
            "score" if score_name == "reward" else score_name,
        )
        self.frames_per_step = max(1, round(30 / description.steps_per_second))
        self.fps = round(description.steps_per_second * self.frames_per_step)

    def canvas_size(self, overlay: bool) -> tuple[int, int]:
        return (SIDE.right + 12, self.size[1]) if overlay else self.size

    def moments(self, before: np.ndarray, action: Any, after: np.ndarray) -> Iterable[Record]:
        """The position at which the action was chosen, so that it matches the values."""
        return [before[0]] * self.frames_per_step

    def draw(self, surface: Surface, scene: Scene) -> None:
        game = scene.state
        surface.fill(NIGHT)
        text(surface, self.description.name, (STAGE.left, 25), 18, bold=True, width=300)
        tally = f"step {game['steps']:,}     {self.score_name} {game['score']:,.5g}"
        text(surface, tally, (STAGE.right, 25), 16, GOLD if scene.over else TEXT, "midright")
        box(surface, PANEL, tuple(STAGE), 8)
        if isinstance(game["picture"], str):
            _draw_text(surface, game["picture"])
        elif game["picture"] is not None:
            _draw_picture(surface, np.asarray(game["picture"]))
        elif images := self.description.layout.images:
            _draw_picture(surface, _as_picture(images[0], game["observation"]))
        else:
            draw_plot(
                surface, STAGE.inflate(-32, -24), self.description, game["trace"], game["steps"]
            )
        if surface.get_width() > self.size[0]:
            self._draw_values(surface, scene)

    def _draw_values(self, surface: Surface, scene: Scene) -> None:
        text(surface, scene.player, (SIDE.right, 25), 14, MUTED, "midright", width=SIDE.width - 24)
        box(surface, PANEL, tuple(SIDE), 8)
        title = "Action" if scene.values is None else scene.value_name
        text(surface, title, (SIDE.left + 14, SIDE.top + 22), 14, bold=True)
        names = self.description.action_names
        if self.description.actions.kind != "numbered":
            self._draw_entries(surface, scene.action)
            return
        if scene.values is None:
            chosen = "" if scene.action is None else names[scene.action]
            text(surface, chosen, (SIDE.left + 14, SIDE.top + 51), 14, GOLD)
            return
        best = np.argsort(-scene.values)[: min(MOST_BARS, np.isfinite(scene.values).sum())]
        if shown := sorted(best.tolist()):
            area = Rect(SIDE.left + 14, SIDE.top + 42, SIDE.width - 28, 37 * len(shown))
            place_of = shown.index(scene.action) if scene.action in shown else None
            value_bars(surface, area, [names[a] for a in shown], scene.values[shown], place_of)

    def _draw_entries(self, surface: Surface, action: np.ndarray | None) -> None:
        """A slider for each of the first entries of an action that has several."""
        if action is None:
            return
        actions, names = self.description.actions, self.description.action_names[:MOST_BARS]
        values, shares = np.ravel(actions.unpack(action)), actions.shares(action)
        left, width = SIDE.left + 14, SIDE.width - 28
        for entry, name in enumerate(names):
            top = SIDE.top + 42 + 37 * entry
            text(surface, name, (left, top + 9), 14, MUTED, width=width - 50)
            text(surface, figure(values[entry]), (left + width, top + 9), 14, GOLD, "midright")
            box(surface, TRACK, (left, top + 24, width, 4), 2)
            box(surface, GOLD, (left + (width - 10) * shares[entry], top + 21, 10, 10), 5)


def _as_picture(part: Part, observation: np.ndarray) -> np.ndarray:
    """An RGB image as it is. Any other gets a colour for each channel."""
    image = observation.ravel()[part.entries].reshape(part.space.shape)
    image = image.reshape(-1, *np.atleast_3d(image).shape[-3:])[-1]
    if part.channel_axis == 0 and len(part.space.shape) > 2:
        image = np.moveaxis(image, 0, 2)
    image = image / np.maximum(abs(image).max(), 1e-9)
    if image.shape[2] in (1, 3):
        return image
    hues = np.arange(image.shape[2])[:, None] / image.shape[2] + np.array([0, 1 / 3, 2 / 3])
    return image @ (0.55 + 0.45 * np.cos(2 * np.pi * hues))


def _draw_picture(surface: Surface, picture: np.ndarray) -> None:
    if picture.dtype.kind in "fb" and picture.max() <= 3:
        picture = 255 * picture
    picture = np.atleast_3d(picture).clip(0, 255).astype(np.uint8)
    rgb = np.broadcast_to(picture[..., :3], (*picture.shape[:2], 3))
    sprite = pygame.image.frombytes(rgb.tobytes(), rgb.shape[1::-1], "RGB")
    size = sprite.get_rect().fit(STAGE.inflate(-16, -16)).size
    is_coarse = size[0] >= 2 * sprite.get_width()
    scale = pygame.transform.scale if is_coarse else pygame.transform.smoothscale
    place(surface, scale(sprite, size), STAGE.center)


def _draw_text(surface: Surface, picture: str) -> None:
    """Each character in a cell of its own, as in a terminal."""
    lines = picture.splitlines()[:40] or [""]
    columns = min(120, max(1, *map(len, lines)))
    size = int(min(36, 0.8 * STAGE.height / len(lines), 1.3 * STAGE.width / columns))
    for row, line in enumerate(lines):
        for column, character in enumerate(line[:columns]):
            x = STAGE.centerx + 0.72 * size * (column - (columns - 1) / 2)
            y = STAGE.centery + 1.2 * size * (row - (len(lines) - 1) / 2)
            if character.isprintable():
                text(surface, character, (x, y), size, anchor="center")
