"""The scenery, pipes and bird.

Every colour of the scenery lies in a range that the vision pipeline removes, and no colour of
the bird, pipes or ground does.
"""

import functools
import random

import pygame
from pygame import Surface

from rlgames.core.kernels import Record
from rlgames.drawing.canvas import Colour, Sketch, blend, place
from rlgames.games.flappy.rules import GAP, GROUND, HEIGHT, PIPE_SPEED, PIPE_WIDTH, WIDTH
from rlgames.games.flappy.silhouette import LIP_HEIGHT, LIP_OVERHANG, bird_pose

INK = (66, 40, 34)
PIPE_LENGTH = 240
TURF_PERIOD = 24
SCENERY: dict[str, dict[str, Colour]] = {
    "day": {
        "zenith": (72, 176, 240),
        "horizon": (168, 232, 250),
        "light": (240, 253, 255),
        "cloud": (226, 247, 253),
        "far": (134, 204, 232),
        "near": (104, 182, 216),
        "window": (190, 234, 248),
        "bush": (64, 190, 104),
    },
    "night": {
        "zenith": (14, 30, 66),
        "horizon": (40, 104, 146),
        "light": (206, 242, 250),
        "cloud": (48, 92, 134),
        "far": (28, 68, 110),
        "near": (18, 46, 84),
        "window": (140, 214, 236),
        "bush": (24, 112, 62),
    },
}


def paint(surface: Surface, game: Record, background: str, zoom: float = 1) -> None:
    frame = int(game["frame"])
    surface.blit(_sky(background, zoom), (0, 0))
    _scroll(surface, _town(background, zoom), frame * 0.5 * zoom, 250 * zoom)
    _scroll(surface, _bushes(background, zoom), frame * 1.5 * zoom, 360 * zoom)
    for x, gap_y in zip(game["pipe_x"].tolist(), game["gap_y"].tolist(), strict=True):
        lower, upper = _pipes(zoom)
        place(surface, upper, (int(x) * zoom, gap_y * zoom), "bottomleft")
        place(surface, lower, (int(x) * zoom, (gap_y + GAP) * zoom), "topleft")
    _scroll(surface, _ground(zoom), frame * PIPE_SPEED * zoom, int(GROUND) * zoom)
    x, y, angle = bird_pose(game)
    place(surface, _bird(angle, (0, 1, 2, 1)[frame // 3 % 4], zoom), (x * zoom, y * zoom))


def _scroll(surface: Surface, strip: Surface, distance: float, top: float) -> None:
    left = -(round(distance) % strip.get_width())
    surface.blit(strip, (left, round(top)))
    surface.blit(strip, (left + strip.get_width(), round(top)))


def _clear(colour: Colour) -> Colour:
    """Smooth edges take on the colour behind them, even where that is transparent."""
    return (*colour, 0)


@functools.cache
def _sky(background: str, zoom: float) -> Surface:
    colours, chance = SCENERY[background], random.Random(3)
    sketch = Sketch(WIDTH, HEIGHT, zoom, colours["horizon"])
    for y in range(0, 380, 2):
        sketch.box(blend(colours["zenith"], colours["horizon"], y / 380), (0, y, WIDTH, 3))
    if background == "night":
        for _ in range(45):
            x, y = chance.randrange(WIDTH), chance.randrange(280)
            sketch.oval(colours["light"], x, y, chance.uniform(0.5, 1.2))
    sketch.oval(blend(colours["zenith"], colours["light"], 0.3), 226, 74, 29)
    sketch.oval(colours["light"], 226, 74, 21)
    for x, y, size in ((48, 116, 1.0), (196, 196, 1.25), (84, 246, 0.8)):
        for dx, dy, radius in ((-20, 3, 9), (-7, -4, 14), (10, -1, 12), (23, 4, 8)):
            sketch.oval(colours["cloud"], x + dx * size, y + dy * size, radius * size)
        sketch.box(colours["cloud"], (x - 21 * size, y + 2 * size, 45 * size, 10 * size))
    opaque = Surface(sketch.size)
    opaque.blit(sketch.finish(), (0, 0))
    return opaque


@functools.cache
def _town(background: str, zoom: float) -> Surface:
    colours, chance = SCENERY[background], random.Random(5)
    sketch = Sketch(WIDTH, 160, zoom, _clear(colours["far"]))
    for x in range(0, WIDTH, 24):
        sketch.box(colours["far"], (x, chance.randrange(30, 76), 24, 160))
    for x in range(4, WIDTH, 36):
        top = chance.randrange(56, 100)
        sketch.box(colours["near"], (x, top, 28, 160), 2)
        for y in range(top + 6, 140, 10):
            for column in range(3):
                if chance.random() < 0.6:
                    sketch.box(colours["window"], (x + 4 + 8 * column, y, 4, 5))
    return sketch.finish()


@functools.cache
def _bushes(background: str, zoom: float) -> Surface:
    colour, chance = SCENERY[background]["bush"], random.Random(8)
    sketch = Sketch(WIDTH, 48, zoom, _clear(colour))
    for row, shade in enumerate((colour, blend(colour, (120, 230, 130), 0.3))):
        for x in range(12 * row, WIDTH, 24):
            y, radius = 30 + 14 * row + chance.randrange(8), chance.randrange(16, 21)
            for wrapped in (x - WIDTH, x, x + WIDTH):
                sketch.oval(shade, wrapped, y, radius)
    return sketch.finish()


@functools.cache
def _pipes(zoom: float) -> tuple[Surface, Surface]:
    """Copper pipes: the lower one, and the upper."""
    sketch = Sketch(PIPE_WIDTH, PIPE_LENGTH, zoom, _clear(INK))
    shaft = (LIP_OVERHANG, LIP_HEIGHT - 2, PIPE_WIDTH - 2 * LIP_OVERHANG, PIPE_LENGTH)
    for left, top, width, height in (shaft, (0, 0, PIPE_WIDTH, LIP_HEIGHT)):
        sketch.box(INK, (left, top, width, height), 2)
        for column in range(2, width - 2):
            shine = max(0.0, 1 - abs(column / width - 0.3) / 0.65)
            colour = blend((168, 72, 40), (255, 176, 104), shine**1.5)
            sketch.box(colour, (left + column, top + 2, 1, height - 4))
    sketch.box((132, 58, 36), (LIP_OVERHANG + 2, LIP_HEIGHT, PIPE_WIDTH - 2 * LIP_OVERHANG - 4, 3))
    for x in range(8, PIPE_WIDTH, 12):
        sketch.oval((124, 56, 36), x, LIP_HEIGHT / 2, 1.8)
    lower = sketch.finish()
    return lower, pygame.transform.flip(lower, False, True)


@functools.cache
def _ground(zoom: float) -> Surface:
    depth, chance = HEIGHT - int(GROUND), random.Random(2)
    sketch = Sketch(WIDTH, depth, zoom, (226, 190, 130))
    for _ in range(46):
        x, y = chance.randrange(6, WIDTH - 6), chance.randrange(32, depth)
        sketch.oval((204, 164, 106), x, y, chance.uniform(2, 5), chance.uniform(1.5, 2.5))
    for colour, drop in (((186, 146, 94), 4), ((160, 200, 56), 0)):
        sketch.box(colour, (0, 0, WIDTH, 11 + drop))
        for x in range(TURF_PERIOD // 2, WIDTH, TURF_PERIOD):
            sketch.oval(colour, x, 10 + drop, TURF_PERIOD / 2, 8)
    sketch.box(INK, (0, 0, WIDTH, 2))
    return sketch.finish()


@functools.cache
def _bird(angle: int, wing: int, zoom: float) -> Surface:
    sketch = Sketch(40, 40, zoom, _clear(INK))
    sketch.polygon((250, 160, 40), [(4.5, 15), (10, 18), (9, 23), (5, 22)], edge=INK)
    sketch.oval((255, 214, 56), 20, 20, 13, 10.8, edge=INK)
    sketch.oval((255, 238, 160), 22, 25, 8.5, 5)
    sketch.polygon((250, 112, 48), [(30, 18.5), (36.5, 21.5), (30, 24.5)], edge=INK)
    sketch.oval((255, 252, 244), 26, 16, 3.8, edge=INK)
    sketch.oval(INK, 27.2, 16, 1.9)
    sketch.oval((250, 160, 40), 15, 18 + 2.5 * wing, 6, 4.2 - wing % 2, edge=INK)
    return sketch.finish(angle)
