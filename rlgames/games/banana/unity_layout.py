"""A Unity player's observation in our layout, so that a policy means the same in both games.

ML-Agents' stock ray sensor sends its name and size, but not its tags, angles, order or length.
So it is translated only if its builder has confirmed those by giving it an agreed name.
"""

import numpy as np

from rlgames.foreign.unity.pool import UnityPlayer
from rlgames.games.banana.observation import (
    DISTANCE,
    NOTHING,
    RAY_DEGREES,
    RAY_VALUES,
    RAYS,
    rays_of,
)

STOCK_NAME, AGREED_NAME = "RayPerceptionSensor", "BananaRays"
SENSOR_SIZE = RAYS * RAY_VALUES
# The stock rays go ahead, then right and left in turn, as in ML-Agents' GetRayAngles.
STOCK_DEGREES = 90 + 70 / 3 * np.array([0, -1, 1, -2, 2, -3, 3])
NEAREST_STOCK_RAY = abs(RAY_DEGREES[:, None] - STOCK_DEGREES).argmin(axis=1)
ADVICE = (
    "so a policy could misread it. Give a Ray Perception Sensor 3D the tags yellow, wall and blue "
    "in that order, 3 rays per direction in alternating order, 70 degrees and length 50, and name "
    f"it {AGREED_NAME}"
)


def in_our_layout(observation: np.ndarray, player: UnityPlayer) -> np.ndarray:
    """Translate an observation if it needs that, and refuse one whose layout is in doubt."""
    start, stock = 0, False
    for name, size in player.sensors:
        if (name, size) == (AGREED_NAME, SENSOR_SIZE):
            observation = _from_stock(observation, start)
        stock |= STOCK_NAME in name
        start += size
    rays = rays_of(observation)
    flags, distances = rays[:, :DISTANCE], rays[:, DISTANCE]
    is_one_hot = np.isin(flags, (0, 1)).all() and flags.sum(axis=1).max() <= 1
    # A ray that misses has the distance 0 in our layout, and 1 in the stock sensor's.
    if stock or (is_one_hot and distances[rays[:, NOTHING] == 1].any()):
        raise player.link.failure(
            f"has ML-Agents' stock ray sensor, whose layout it does not tell, {ADVICE}"
        )
    if not (is_one_hot and 0 <= distances.min() <= distances.max() <= 1):
        raise player.link.failure(f"does not lay out its observations as Banana does, {ADVICE}")
    return observation


def _from_stock(observation: np.ndarray, start: int) -> np.ndarray:
    """Translate the stock rays that begin at `start`, and put them before the velocities.

    Unity sorts sensors by name, so the velocities may come before the rays or after them.
    """
    before, rays, after = np.split(observation, [start, start + SENSOR_SIZE])
    rays = rays_of(rays)[NEAREST_STOCK_RAY]
    rays[rays[:, NOTHING] == 1, DISTANCE] = 0
    return np.concatenate([rays.ravel(), before, after])
