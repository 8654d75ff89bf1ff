"""The physics of flappy-bird-gymnasium 0.4.0, in pixels and frames. y grows downward."""

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.randomness import below, derive, uniform

IDLE, FLAP = range(2)

WIDTH, HEIGHT, GROUND = 288, 512, 404.48
BIRD_X, BIRD_WIDTH, BIRD_HEIGHT, START_Y = 57, 34, 24, 244
FLAP_SPEED, TOP_FALL, HIGHEST_FLAP = -9, 10, -48
FLAP_ANGLE, ANGLE_STEP, LOWEST_ANGLE = 45, 3, -90
PIPE_WIDTH, PIPE_SPEED, PIPE_RETURN_X = 52, 4, 397.6
GAP, HIGHEST_GAP, GAP_STEP, GAP_CHOICES = 100, 100, 10, 8
ALIGNMENT_RANGE = 200  # The alignment falls to 0 at this distance from the middle of a gap.
# A near miss is within this many pixels of a pipe's lip, from this far before the pipe to after it.
NEAR_MISS_ROOM, NEAR_MISS_REACH = 12, 4
ZIGZAG_CHOICES = 3  # A zigzag picks among this many of the highest gaps, or of the lowest.

STATE = np.dtype(
    [
        ("rng", "u8"),
        ("frame", "i8"),
        ("score", "i8"),
        ("y", "f8"),  # This is the bird's top.
        ("speed", "i8"),
        ("angle", "i8"),  # This is in degrees, and positive when the bird points up.
        ("pipe_x", "f8", 3),  # These are the left edges of the three pairs of pipes.
        ("gap_y", "i8", 3),  # These are the tops of their gaps.
    ],
    align=True,
)


@kernel
def new_game(game: Record, seed: np.uint64, zigzag: float) -> None:
    game.rng = derive(seed, 0)
    game.y, game.speed, game.angle = START_Y, FLAP_SPEED, FLAP_ANGLE
    for pipe in range(3):
        game.pipe_x[pipe] = WIDTH + pipe * WIDTH / 2
        game.gap_y[pipe] = draw_gap(game, pipe, zigzag if pipe else 0.0)


@kernel
def draw_gap(game: Record, pipe: int, zigzag: float) -> int:
    """A gap's top: any at random or, with the chance `zigzag`, one far from the gap before it."""
    if not zigzag or uniform(game, 0.0, 1.0) >= zigzag:
        return HIGHEST_GAP + GAP_STEP * below(game, GAP_CHOICES)
    from_end = below(game, ZIGZAG_CHOICES)
    was_high = game.gap_y[pipe - 1] < HIGHEST_GAP + GAP_STEP * GAP_CHOICES // 2
    return HIGHEST_GAP + GAP_STEP * (GAP_CHOICES - 1 - from_end if was_high else from_end)


@kernel
def play_frame(game: Record, flap: bool, events: Record, zigzag: float) -> None:
    """Play one frame. Of `crash`, `above`, `pipe` and `alive`, the first that applies counts."""
    game.frame += 1
    scored = passes_pipe(game)
    game.score += scored
    move_bird(game, flap)
    move_pipes(game, zigzag)
    events.elapsed += 1
    events.flap += flap
    events.near_miss += near_miss(game)
    if has_crashed(game):
        events.crash, events.crash_pipe, events.terminated = 1, scored, 1
    elif game.y < 0:
        events.above += 1
    elif scored:
        events.pipe += 1
    else:
        events.alive += 1


@kernel
def passes_pipe(game: Record) -> bool:
    for x in game.pipe_x:
        if 0 <= BIRD_X + BIRD_WIDTH / 2 - (x + PIPE_WIDTH / 2) < PIPE_SPEED:
            return True
    return False


@kernel
def next_speed(y: float, speed: int, flap: bool) -> int:
    return FLAP_SPEED if flap and y > HIGHEST_FLAP else min(speed + 1, TOP_FALL)


@kernel
def move_bird(game: Record, flap: bool) -> None:
    game.speed = next_speed(game.y, game.speed, flap)
    flapped = game.speed == FLAP_SPEED
    game.angle = FLAP_ANGLE if flapped else max(game.angle - ANGLE_STEP, LOWEST_ANGLE)
    game.y += min(game.speed, GROUND - game.y - BIRD_HEIGHT)


@kernel
def move_pipes(game: Record, zigzag: float) -> None:
    for pipe in range(3):
        game.pipe_x[pipe] -= PIPE_SPEED
        if game.pipe_x[pipe] < -PIPE_WIDTH:
            game.pipe_x[pipe], game.gap_y[pipe] = PIPE_RETURN_X, draw_gap(game, pipe, zigzag)


@kernel
def has_crashed(game: Record) -> bool:
    return room(game, 0) < 0 or is_grounded(game.y)


@kernel
def near_miss(game: Record) -> float:
    """How close the bird is to a lip, from 0 to 1.

    A hit counts as 0. If it cost more than hitting the ground, a beginner would learn to dive.
    """
    left = room(game, NEAR_MISS_REACH)
    return 1 - left / NEAR_MISS_ROOM if 0 <= left < NEAR_MISS_ROOM else 0.0


@kernel
def room(game: Record, reach: int) -> float:
    """The distance to the nearer lip of a pipe that the bird is in, or within `reach` of."""
    for pipe in range(3):
        left, top = int(game.pipe_x[pipe]), game.gap_y[pipe]
        if left - reach < BIRD_X + BIRD_WIDTH and left + PIPE_WIDTH + reach > BIRD_X:
            return min(game.y - top, top + GAP - BIRD_HEIGHT - game.y)
    return np.inf


@kernel
def fits_gap(y: float, gap_y: int) -> bool:
    return gap_y <= y <= gap_y + GAP - BIRD_HEIGHT


@kernel
def is_grounded(y: float) -> bool:
    return y + BIRD_HEIGHT >= GROUND - 1


@kernel
def next_pipe(game: Record) -> int:
    """The nearest pair that the bird has not left behind."""
    nearest = -1
    for pipe in range(3):
        ahead = int(game.pipe_x[pipe]) + PIPE_WIDTH > BIRD_X
        if ahead and (nearest < 0 or game.pipe_x[pipe] < game.pipe_x[nearest]):
            nearest = pipe
    return nearest


@kernel
def alignment(game: Record) -> float:
    """How level the bird is with the next gap, from 0 to 1. It is 0 until a pipe is in view."""
    pipe = next_pipe(game)
    if game.pipe_x[pipe] >= WIDTH:
        return 0.0
    off_centre = abs(game.y + BIRD_HEIGHT / 2 - (game.gap_y[pipe] + GAP / 2))
    return max(0.0, 1 - off_centre / ALIGNMENT_RANGE)
