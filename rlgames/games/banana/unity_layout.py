"""A Unity player's observation in our layout, so that a policy means the same in both games.

ML-Agents' stock ray sensor sends its name and size, but not its tags, angles, order or length.
So it is translated only if its builder has confirmed those by giving it an agreed name.
"""

import numpy as np

from rlgames.foreign.unity.pool import UnityPlayer
from rlgames.games.banana.observation import DISTANCE, NOTHING, RAY_DEGREES, RAYS

STOCK_NAME, AGREED_NAME = "RayPerceptionSensor", "BananaRays"
RAY_VALUES = 5 * RAYS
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
        if (name, size) == (AGREED_NAME, RAY_VALUES):
            observation = _from_stock(observation, start)
        stock |= STOCK_NAME in name
        start += size
    rays = observation[:RAY_VALUES].reshape(RAYS, 5)
    flags, distances = rays[:, :DISTANCE], rays[:, DISTANCE]
    alike = np.isin(flags, (0, 1)).all() and flags.sum(axis=1).max() <= 1
    if stock or (alike and distances[rays[:, NOTHING] == 1].any()):  # Our misses have distance 0.
        raise player.link.failure(
            f"has ML-Agents' stock ray sensor, whose layout it does not tell, {ADVICE}"
        )
    if not (alike and 0 <= distances.min() <= distances.max() <= 1):
        raise player.link.failure(f"does not lay out its observations as Banana does, {ADVICE}")
    return observation


def _from_stock(observation: np.ndarray, start: int) -> np.ndarray:
    """Unity sorts sensors by name, so the velocities may come before the rays or after them."""
    before, rays, after = np.split(observation, [start, start + RAY_VALUES])
    rays = rays.reshape(RAYS, 5)[NEAREST_STOCK_RAY]
    rays[rays[:, NOTHING] == 1, DISTANCE] = 0
    return np.concatenate([rays.ravel(), before, after])
