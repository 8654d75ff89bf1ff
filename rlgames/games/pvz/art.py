"""Sprites of the plants and zombies. Each has an outline and a colour of its own."""

import functools
import math

from pygame import Surface

from rlgames.drawing.canvas import Colour, Sketch, blend
from rlgames.games.pvz import pieces

INK = (30, 38, 30)
WHITE = (255, 255, 255)
LEAF, STEM = (58, 150, 62), (40, 112, 50)
PEA_GREEN, FROST, DARK_GREEN = (140, 216, 72), (140, 214, 250), (46, 140, 70)
SUN = (255, 210, 48)
SHADOW = (0, 0, 0, 50)


@functools.cache
def plant(kind: int, zoom: float = 1, ready: bool = True) -> Surface:
    """A plant's sprite. `ready` is false for a mine that is still arming."""
    sketch = Sketch(80, 80, zoom)
    sketch.oval(SHADOW, 40, 71, 24, 6)
    if kind == pieces.SUNFLOWER:
        _sunflower(sketch)
    elif kind == pieces.WALL_NUT:
        _wall_nut(sketch)
    elif kind == pieces.CHERRY_BOMB:
        _cherries(sketch)
    elif kind == pieces.POTATO_MINE:
        _mine(sketch, ready)
    else:
        _shooter(sketch, kind)
    return sketch.finish()


def _stalk(sketch: Sketch) -> None:
    sketch.line(STEM, [(38, 40), (36, 55), (40, 70)], 5)
    sketch.oval(LEAF, 28, 67, 11, 4.5, edge=STEM)
    sketch.oval(LEAF, 51, 67, 11, 4.5, edge=STEM)


def _eyes(sketch: Sketch, x: float, y: float, apart: float, size: float = 3.6) -> None:
    for centre in (x - apart, x + apart):
        sketch.oval(WHITE, centre, y, size, size * 1.2)
        sketch.oval(INK, centre + size / 4, y, size / 2, size / 1.6)


def _sunflower(sketch: Sketch) -> None:
    _stalk(sketch)
    for petal in range(12):
        angle = petal * math.tau / 12
        sketch.oval(
            SUN, 39 + 18 * math.cos(angle), 30 + 18 * math.sin(angle), 6.5, edge=(214, 150, 20)
        )
    sketch.oval((150, 96, 44), 39, 30, 14, edge=(104, 62, 28))
    _eyes(sketch, 39, 27, 5.5, 2.8)
    sketch.line(INK, [(33, 35), (37, 38), (41, 38), (45, 35)], 1.6)


def _shooter(sketch: Sketch, kind: int) -> None:
    colour = {pieces.SNOW_PEA: FROST, pieces.REPEATER: DARK_GREEN}.get(kind, PEA_GREEN)
    _stalk(sketch)
    if kind == pieces.SNOW_PEA:
        for tip in ((12, 12), (8, 28), (24, 5)):
            sketch.polygon((226, 246, 255), [tip, (34, 22), (26, 34)], edge=(70, 140, 190))
    for top in (15, 31) if kind == pieces.REPEATER else (23,):
        sketch.box(colour, (40, top, 27, 13), 4, edge=INK)
        sketch.oval(INK, 65, top + 6.5, 3, 5)
    sketch.oval(colour, 35, 30, 17, edge=INK)
    sketch.oval(blend(colour, WHITE, 0.45), 28, 21, 5, 3)
    _eyes(sketch, 40, 27, 4.5)


def _wall_nut(sketch: Sketch) -> None:
    sketch.oval((196, 142, 78), 40, 42, 23, 29, edge=(92, 58, 26))
    sketch.oval((220, 174, 110), 33, 24, 8, 5)
    for groove in ([(24, 44), (26, 56), (32, 64)], [(57, 46), (55, 57), (49, 65)]):
        sketch.line((150, 102, 52), groove, 2)
    _eyes(sketch, 43, 37, 8, 5)
    sketch.line(INK, [(38, 53), (48, 53)], 2)


def _cherries(sketch: Sketch) -> None:
    sketch.line(STEM, [(26, 40), (42, 12), (55, 44)], 3)
    sketch.oval(LEAF, 51, 12, 9, 4, edge=STEM)
    for x, y in ((25, 50), (54, 54)):
        sketch.oval((224, 44, 56), x, y, 16, edge=(110, 16, 28))
        _eyes(sketch, x, y - 1, 5.5, 3.2)
        sketch.line(INK, [(x - 9, y - 8), (x, y - 4), (x + 9, y - 8)], 2)


def _mine(sketch: Sketch, armed: bool) -> None:
    top = 30 if armed else 48
    sketch.line((90, 90, 96), [(40, top), (40, 60)], 3)
    sketch.oval((255, 56, 48) if armed else (150, 150, 156), 40, top, 6 if armed else 4, edge=INK)
    if armed:
        sketch.oval((226, 190, 120), 40, 58, 22, 15, edge=(104, 72, 36))
        _eyes(sketch, 40, 54, 8)
    for x, y in ((20, 69), (60, 69), (33, 71), (47, 71), *(() if armed else ((40, 64),))):
        sketch.oval((112, 78, 46), x, y, 10, 5.5, edge=(76, 52, 30))


@functools.cache
def zombie(kind: int, stride: int, slowed: bool, has_pole: bool) -> Surface:
    """A zombie that faces left. `stride` runs from -2 to 2."""
    skin = FROST if slowed else (176, 190, 164)
    coat: Colour = (206, 64, 70) if kind == pieces.VAULTER else (104, 78, 132)
    coat = blend(coat, (60, 120, 220), 0.6 if slowed else 0)
    sketch = Sketch(84, 104)
    sketch.oval(SHADOW, 44, 98, 20, 5)
    for step in (3 * stride, -3 * stride):
        sketch.line((52, 58, 80), [(46, 74), (45 + step, 94)], 7)
        sketch.oval(INK, 42 + step, 96, 7, 3.2)
    if kind == pieces.FLAG:
        sketch.line((110, 78, 44), [(17, 62), (17, 4)], 3)
        sketch.polygon((236, 60, 60), [(18, 4), (52, 11), (18, 22)], edge=INK)
    sketch.box(coat, (35, 49, 22, 29), 6, edge=INK)
    if has_pole:
        sketch.line((240, 220, 150), [(2, 66), (82, 50)], 3.5)
    sketch.line(blend(coat, INK, 0.3), [(46, 56), (22, 59 + stride)], 7)
    sketch.oval(skin, 18, 59 + stride, 4.2, edge=INK)
    sketch.oval(skin, 41, 36, 14.5, edge=INK)
    for x, size in ((33, 4.2), (43, 3.2)):
        sketch.oval(WHITE, x, 35, size, edge=blend(skin, INK, 0.5))
        sketch.oval(INK, x - 1, 35, 1.4)
    sketch.box(INK, (31, 43, 13, 3.5), 1.5)
    if kind == pieces.CONEHEAD:
        sketch.polygon((255, 136, 32), [(27, 27), (43, 2), (56, 27)], edge=INK)
        sketch.polygon(WHITE, [(34, 17), (37, 12), (48, 12), (51, 17)])
    elif kind == pieces.BUCKETHEAD:
        sketch.polygon((186, 194, 204), [(25, 28), (30, 5), (53, 5), (58, 28)], edge=INK)
        sketch.line((120, 128, 142), [(28, 21), (55, 21)], 2.5)
    elif kind == pieces.VAULTER:
        sketch.box((255, 226, 80), (28, 25, 27, 5), 2, edge=INK)
    return sketch.finish()


@functools.cache
def ball(colour: Colour, radius: int) -> Surface:
    """A pea, or the sun."""
    centre = radius + 2
    sketch = Sketch(2 * centre, 2 * centre)
    sketch.oval(colour, centre, centre, radius, edge=blend(colour, INK, 0.7))
    sketch.oval(blend(colour, WHITE, 0.6), centre - radius / 3, centre - radius / 3, radius / 3)
    return sketch.finish()


@functools.cache
def blast(size: int) -> Surface:
    sketch = Sketch(100, 100, size / 100, (255, 120, 30, 0))
    for colour, reach in (((255, 110, 30, 220), 49), ((255, 206, 60, 240), 34), (WHITE, 17)):
        radii = [(reach * (1, 0.62)[point % 2], point * math.tau / 22) for point in range(22)]
        sketch.polygon(colour, [(50 + r * math.cos(a), 50 + r * math.sin(a)) for r, a in radii])
    return sketch.finish()
