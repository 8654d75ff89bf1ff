"""The arena from above, with the rays, the score and the agent's values."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import pygame
from pygame import Rect, Surface

from rlgames.core.kernels import Record
from rlgames.drawing import canvas
from rlgames.drawing.canvas import GOLD, MUTED, NIGHT, PANEL, TEXT, TRACK, Point, Sketch, box, text
from rlgames.drawing.view import Scene, View
from rlgames.games.banana.observation import (
    DISTANCE,
    NOTHING,
    RAY_DEGREES,
    RAY_LENGTH,
    look,
    rays_of,
)
from rlgames.games.banana.rules import EPISODE_TICKS, FALL_TICKS, TICKS_PER_STEP, WALL, YELLOW_COUNT

ARENA = Rect(20, 20, 600, 600)
PANEL_AREA = Rect(640, 12, 228, 616)
PIXELS_PER_UNIT = ARENA.width / (2 * WALL)
FRAMES_PER_STEP = 3
SKY_BLUE = (84, 150, 255)
FLOOR = ((38, 62, 58), (42, 68, 63))
# A ray has one of these colours if it hit a yellow banana, a wall, a blue one or nothing.
RAY_COLOURS = (GOLD, (150, 165, 170), SKY_BLUE, (78, 104, 100))
ACTION_NAMES = ("forward", "back", "left", "right")


class BananaView(View):
    size = (880, 640)
    video_seconds = 31.5  # This is one episode and its ending.

    def __init__(self, glide: bool) -> None:
        self.glide = glide  # Only our own simulator has the positions to glide between.

    def moments(self, before: np.ndarray, action: int, after: np.ndarray) -> Iterator[Record]:
        """Glide from one step to the next, in real time."""
        frames = FRAMES_PER_STEP if self.glide else 1
        for frame in range(1, frames):
            between, share = before.copy(), frame / frames
            for axis in ("x", "z"):
                between[axis] += share * (after[axis] - before[axis])
            turned = (after["heading"] - before["heading"] + 180) % 360 - 180
            between["heading"] += np.rint(share * turned).astype(int)
            look(between[0])
            yield between[0]
        yield after[0]

    def draw(self, surface: Surface, scene: Scene) -> None:
        game = scene.state
        surface.blit(_backdrop(self.size), (0, 0))
        _draw_rays(surface, game)
        bananas = game["bananas"][["x", "z", "sin", "cos", "lands_at"]].tolist()
        for index, (x, z, sin, cos, lands_at) in enumerate(bananas):
            falling = max(0, lands_at - int(game["tick"])) / FALL_TICKS
            heading = round(math.degrees(math.atan2(sin, cos)) / 10) * 10
            sprite = _banana(index < YELLOW_COUNT, heading, 1 + round(4 * falling) / 4)
            sprite.set_alpha(round(255 * (1 - 0.8 * falling)))
            canvas.place(surface, sprite, _on_screen(x, z))
        canvas.place(surface, _agent(int(game["heading"]) % 360), _on_screen(game["x"], game["z"]))
        _draw_panel(surface, scene)
        if scene.over:
            canvas.banner(surface, f"Score {game['yellow'] - game['blue']}", ARENA.center, GOLD)


def _on_screen(x: float, z: float) -> Point:
    return ARENA.centerx + x * PIXELS_PER_UNIT, ARENA.centery - z * PIXELS_PER_UNIT


def _draw_rays(surface: Surface, game: Record) -> None:
    x, z = float(game["x"]), float(game["z"])
    for degrees, ray in zip(RAY_DEGREES, rays_of(game["observation"]), strict=True):
        length = RAY_LENGTH * (1 if ray[NOTHING] else float(ray[DISTANCE]))
        heading = math.radians(game["heading"] + 90 - degrees)
        end = _on_screen(x + length * math.sin(heading), z + length * math.cos(heading))
        colour = RAY_COLOURS[ray[:DISTANCE].argmax()]
        pygame.draw.aaline(surface, colour, _on_screen(x, z), end)
        if not ray[NOTHING]:
            pygame.draw.circle(surface, colour, end, 3)


def _draw_panel(surface: Surface, scene: Scene) -> None:
    game, inner = scene.state, PANEL_AREA.inflate(-36, -36)
    text(surface, scene.player, (inner.left, 72), 14, MUTED, width=inner.width)
    text(
        surface, str(game["yellow"] - game["blue"]), (inner.centerx, 150), 72, TEXT, "center", True
    )
    text(surface, "score", (inner.centerx, 200), 14, MUTED, "center")
    for column, colour in enumerate(("yellow", "blue")):
        left = inner.left + 40 + 84 * column
        canvas.place(surface, _banana(colour == "yellow", 30, 1.5), (left, 250))
        text(surface, str(game[colour]), (left + 18, 250), 22, bold=True)
    step, steps = game["tick"] // TICKS_PER_STEP, EPISODE_TICKS // TICKS_PER_STEP
    text(surface, f"step {step} of {steps}", (inner.left, 315), 14, MUTED)
    box(surface, TRACK, (inner.left, 330, inner.width, 8), 4)
    box(surface, TEXT, (inner.left, 330, inner.width * step / steps, 8), 4)
    if scene.values is not None:
        text(surface, scene.value_name.capitalize(), (inner.left, 400), 16, bold=True)
        area = Rect(inner.left, 424, inner.width, 184)
        canvas.value_bars(surface, area, ACTION_NAMES, scene.values, scene.action)


@functools.cache
def _backdrop(size: tuple[int, int]) -> Surface:
    surface = Surface(size)
    surface.fill(NIGHT)
    box(surface, (104, 122, 128), tuple(ARENA.inflate(16, 16)), 10)
    tile = ARENA.width // 10
    for row in range(10):
        for column in range(10):
            corner = (ARENA.left + column * tile, ARENA.top + row * tile)
            surface.fill(FLOOR[(row + column) % 2], (*corner, tile, tile))
    box(surface, PANEL, tuple(PANEL_AREA), 10)
    text(surface, "Banana", (PANEL_AREA.left + 18, 44), 24, GOLD, bold=True)
    return surface


@functools.lru_cache(maxsize=512)
def _banana(yellow: bool, heading: int, zoom: float) -> Surface:
    colour = GOLD if yellow else SKY_BLUE
    sketch = Sketch(24, 24, zoom)
    along = np.linspace(-1, 1, 15)
    outer = [(8.5 + 7.5 * (1 - t * t), 12 + 9.5 * t) for t in along]
    inner = [(8.0 + 2.4 * (1 - t * t), 12 + 9.0 * t) for t in along[::-1]]
    sketch.polygon(colour, outer + inner)
    sketch.line(canvas.blend(colour, (255, 255, 255), 0.5), [(x - 2, y) for x, y in outer[3:9]], 1)
    sketch.line(canvas.blend(colour, (40, 20, 0), 0.6), [(8.6, 3.2), (7.6, 1.6)], 2.2)
    return sketch.finish(-heading)


@functools.cache
def _agent(heading: int) -> Surface:
    sketch = Sketch(24, 24)
    sketch.oval((255, 255, 255, 45), 12, 12, 11.5)
    sketch.box((255, 110, 90), (7, 7, 10, 10), 2, edge=(255, 235, 225))
    sketch.polygon((255, 255, 255), [(12, 1), (16, 6), (8, 6)])
    return sketch.finish(-heading)
