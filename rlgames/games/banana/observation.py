"""What the agent sees: seven sphere casts of five values each, then its own velocity."""

import math

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.games.banana.rules import (
    AGENT_HALF,
    BANANA_HEIGHT,
    BANANA_RADIUS,
    HALF_LENGTH,
    HALF_WIDTH,
    WALL,
    YELLOW_COUNT,
    facing,
)

RAY_DEGREES = np.array([20, 90, 160, 45, 135, 70, 110])  # 0 is to the right, and 90 is ahead.
RAY_RIGHT, RAY_AHEAD = np.cos(np.radians(RAY_DEGREES)), np.sin(np.radians(RAY_DEGREES))
RAYS, RAY_LENGTH, RAY_RADIUS = 7, 50.0, 0.5
RAY_VALUES = 5
YELLOW, HIT_WALL, BLUE, NOTHING, DISTANCE = range(RAY_VALUES)
VELOCITY_RIGHT, VELOCITY_AHEAD = RAYS * RAY_VALUES, RAYS * RAY_VALUES + 1
GRAZE = BANANA_RADIUS + RAY_RADIUS  # A ray that passes farther from a banana's centre misses it.


def rays_of(observations: np.ndarray) -> np.ndarray:
    """The rays of one observation or of a batch, with the shape (..., RAYS, RAY_VALUES)."""
    rays = observations[..., : RAYS * RAY_VALUES]
    return rays.reshape(*observations.shape[:-1], RAYS, RAY_VALUES)


@kernel
def look(game: Record) -> None:
    """Bring `game.observation` up to date."""
    sin, cos = facing(game)
    observation = game.observation
    for ray in range(RAYS):
        dx, dz = ray_direction(ray, sin, cos)
        record_hit(observation, ray, HIT_WALL, min(to_wall(game.x, dx), to_wall(game.z, dz)))
    # During the opening drop, only the bottom of the sphere is as low as a banana.
    above = max(0.0, game.height + AGENT_HALF - BANANA_HEIGHT)
    radius = math.sqrt(RAY_RADIUS**2 - above**2)
    for index, banana in enumerate(game.bananas):
        x, z = banana.x - game.x, banana.z - game.z
        right, ahead = x * cos - z * sin, x * sin + z * cos
        if ahead < -GRAZE or banana.lands_at > game.tick:
            continue
        for ray in range(RAYS):
            if abs(right * RAY_AHEAD[ray] - ahead * RAY_RIGHT[ray]) <= GRAZE:
                dx, dz = ray_direction(ray, sin, cos)
                distance = to_banana(banana, -x, -z, dx, dz, radius)
                if distance < observation[RAY_VALUES * ray + DISTANCE] * RAY_LENGTH:
                    record_hit(observation, ray, YELLOW if index < YELLOW_COUNT else BLUE, distance)
    for ray in range(RAYS):
        if observation[RAY_VALUES * ray + DISTANCE] > 1:
            record_hit(observation, ray, NOTHING, 0.0)
    observation[VELOCITY_RIGHT] = game.vx * cos - game.vz * sin
    observation[VELOCITY_AHEAD] = game.vx * sin + game.vz * cos


@kernel
def record_hit(observation: np.ndarray, ray: int, kind: int, distance: float) -> None:
    """Set a ray's values: what it hit, as a one-hot vector, and how far away that is."""
    for value in range(DISTANCE):
        observation[RAY_VALUES * ray + value] = value == kind
    observation[RAY_VALUES * ray + DISTANCE] = distance / RAY_LENGTH


@kernel
def ray_direction(ray: int, sin: float, cos: float) -> tuple[float, float]:
    """A ray's unit vector in the arena, for an agent that faces (sin, cos)."""
    return RAY_RIGHT[ray] * cos + RAY_AHEAD[ray] * sin, RAY_AHEAD[ray] * cos - RAY_RIGHT[ray] * sin


@kernel
def to_wall(position: float, direction: float) -> float:
    """How far a ray travels before it meets a wall across one axis."""
    if direction == 0:
        return math.inf
    return max(0.0, (math.copysign(WALL - RAY_RADIUS, direction) - position) / direction)


@kernel
def to_banana(banana: Record, x: float, z: float, dx: float, dz: float, radius: float) -> float:
    """How far a sphere at (x, z) from the banana travels to touch it; infinite if it never does.

    That is a ray against the box grown by `radius`, with rounded corners. As in Unity, a banana
    that the sphere already overlaps is passed over.
    """
    # In the banana's own frame, u runs across it and v along it.
    u, v = x * banana.cos - z * banana.sin, x * banana.sin + z * banana.cos
    du, dv = dx * banana.cos - dz * banana.sin, dx * banana.sin + dz * banana.cos
    if max(0.0, abs(u) - HALF_WIDTH) ** 2 + max(0.0, abs(v) - HALF_LENGTH) ** 2 < radius**2:
        return math.inf
    nearest = min(
        to_side(u, du, HALF_WIDTH + radius, v, dv, HALF_LENGTH),
        to_side(v, dv, HALF_LENGTH + radius, u, du, HALF_WIDTH),
    )
    if nearest < math.inf:
        return nearest
    for corner_u in (-HALF_WIDTH, HALF_WIDTH):
        for corner_v in (-HALF_LENGTH, HALF_LENGTH):
            along = (corner_u - u) * du + (corner_v - v) * dv
            off = (corner_u - u) * dv - (corner_v - v) * du
            if along > 0 and abs(off) <= radius:
                nearest = min(nearest, along - math.sqrt(radius**2 - off**2))
    return nearest


@kernel
def to_side(u: float, du: float, offset: float, v: float, dv: float, half_span: float) -> float:
    """The distance to the flat side at |u| = offset that faces the ray."""
    distance = (-math.copysign(offset, du) - u) / du if du else -1.0
    return distance if distance >= 0 and abs(v + distance * dv) <= half_span else math.inf


@kernel
def yellow_nearness(observation: np.ndarray) -> float:
    """How near the nearest yellow banana in sight is: 1 at the agent, and 0 for none."""
    nearness = 0.0
    for ray in range(RAYS):
        first = RAY_VALUES * ray
        nearness = max(nearness, observation[first + YELLOW] * (1 - observation[first + DISTANCE]))
    return nearness
