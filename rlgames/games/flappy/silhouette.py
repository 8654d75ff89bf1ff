"""The vision pipeline's mask, drawn straight from the state without painting a frame."""

import math
from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.randomness import uniform_at
from rlgames.games.flappy.rules import (
    BIRD_HEIGHT,
    BIRD_WIDTH,
    BIRD_X,
    GAP,
    GROUND,
    PIPE_WIDTH,
    WIDTH,
)
from rlgames.games.flappy.vision import KEPT_ROWS, SIDE

LIP_HEIGHT, LIP_OVERHANG = 24, 2
STEEPEST_CLIMB = 20  # The bird is never drawn turned up by more degrees than this.


class Look(NamedTuple):
    """How bird and pipes are drawn, in pixels. Their hitboxes never change."""

    bird_radii: tuple[float, float]  # The bird is drawn as an ellipse.
    bird_shift: float  # It is drawn this far to the right, but always at its true height.
    lip_height: float
    lip_overhang: float


OUR_LOOK = Look((16.0, 12.0), 0.0, float(LIP_HEIGHT), float(LIP_OVERHANG))


@kernel
def varied_look(key: np.uint64) -> Look:
    """A random look, a pixel or two away from ours."""

    def within(low: float, high: float, draw: int) -> float:
        return low + (high - low) * uniform_at(key, draw)

    radii = within(14, 17, 1), within(10.5, 12.5, 2)
    return Look(radii, within(-1, 1, 3), within(20, 28, 4), within(0, 3, 5))


@kernel
def bird_pose(game: Record) -> tuple[float, float, int]:
    """The centre and angle at which the bird is drawn.

    As in the third-party game, the box around the turned bird has its corner at the bird's place.
    """
    angle = min(game.angle, STEEPEST_CLIMB)
    sin, cos = abs(math.sin(math.radians(angle))), math.cos(math.radians(angle))
    width, height = BIRD_WIDTH * cos + BIRD_HEIGHT * sin, BIRD_WIDTH * sin + BIRD_HEIGHT * cos
    return BIRD_X + width / 2, game.y + height / 2, angle


@kernel
def draw_silhouette(game: Record, mask: np.ndarray, look: Look) -> None:
    """Draw the ground, the pipes and the bird into a blank mask."""
    ground, lip, overhang = int(GROUND), look.lip_height, look.lip_overhang
    cover(mask, 0, WIDTH, ground, KEPT_ROWS)
    for pipe in range(3):
        left, top = int(game.pipe_x[pipe]), game.gap_y[pipe]
        right, bottom = left + PIPE_WIDTH, top + GAP
        cover(mask, left + overhang, right - overhang, 0, top - lip)
        cover(mask, left, right, top - lip, top)
        cover(mask, left, right, bottom, bottom + lip)
        cover(mask, left + overhang, right - overhang, bottom + lip, ground)
    draw_bird(game, mask, look)


@kernel
def draw_bird(game: Record, mask: np.ndarray, look: Look) -> None:
    """Draw the bird as a turned ellipse, in horizontal slices."""
    x, y, angle = bird_pose(game)
    x += look.bird_shift
    sin, cos = math.sin(math.radians(angle)), math.cos(math.radians(angle))
    long, short = look.bird_radii
    reach = math.hypot(long * sin, short * cos)  # This is half of the turned ellipse's height.
    slant = (short**2 - long**2) * sin * cos / reach**2
    slices = 12
    for index in range(slices):
        top, bottom = reach * (2 * index / slices - 1), reach * (2 * (index + 1) / slices - 1)
        middle = (top + bottom) / 2
        centre = x + slant * middle
        half = long * short / reach * math.sqrt(1 - (middle / reach) ** 2)
        cover(mask, centre - half, centre + half, y + top, y + bottom)


@kernel
def cover(mask: np.ndarray, left: float, right: float, top: float, bottom: float) -> None:
    """Add a rectangle of the screen. Each pixel gains the share of it that is covered."""
    x0, x1 = max(0.0, left * SIDE / WIDTH), min(SIDE, right * SIDE / WIDTH)
    y0, y1 = max(0.0, top * SIDE / KEPT_ROWS), min(SIDE, bottom * SIDE / KEPT_ROWS)
    if x0 >= x1:
        return
    first, last = int(x0), math.ceil(x1) - 1
    first_share, last_share = min(first + 1, x1) - x0, x1 - last
    for row in range(int(y0), math.ceil(y1)):
        line, full = mask[row], 255 * (min(row + 1, y1) - max(row, y0))
        line[first] = min(255, line[first] + int(full * first_share + 0.5))
        # With an unsigned index, numba need not check for a negative one, and can vectorise.
        for column in range(np.uint64(first + 1), np.uint64(last)):
            line[column] = min(255, line[column] + int(full + 0.5))
        if last > first:
            line[last] = min(255, line[last] + int(full * last_share + 0.5))
