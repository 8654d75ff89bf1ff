"""A player of a few rules, which sees only the rays and its last actions."""

import numpy as np

from rlgames.core.player import Player, Turn
from rlgames.games.banana.observation import (
    BLUE,
    DISTANCE,
    HIT_WALL,
    RAY_DEGREES,
    RAY_LENGTH,
    YELLOW,
    rays_of,
)
from rlgames.games.banana.rules import FORWARD, LEFT, RIGHT

BEARINGS = RAY_DEGREES - 90  # These are positive to the left.
AHEAD = int(np.flatnonzero(BEARINGS == 0)[0])
COST_PER_DEGREE = 0.08  # A degree of turning counts as this much distance.
NEAR_BANANA, NEAR_WALL = 4.0, 9.0
SIDE_REACH = 14.0  # A farther banana to the side can wait, since it will still be there.


class ScriptedPlayer(Player):
    """Heads for the nearest banana of the `wanted` colour, and steers round what blocks it."""

    history = 2

    def __init__(self, wanted: int = YELLOW, avoided: int = BLUE) -> None:
        self.wanted, self.avoided = wanted, avoided

    def act(self, turn: Turn) -> np.ndarray:
        rays = rays_of(turn.observations)
        distances = rays[..., DISTANCE] * RAY_LENGTH
        wanted = (rays[..., self.wanted] > 0) & ((BEARINGS == 0) | (distances < SIDE_REACH))
        costs = np.where(wanted, distances + COST_PER_DEGREE * abs(BEARINGS), np.inf)
        bearing = np.where(wanted.any(axis=1), BEARINGS[costs.argmin(axis=1)], 0)
        actions = np.select([bearing > 0, bearing < 0], [LEFT, RIGHT], FORWARD)

        # A turn is 30 degrees and overshoots, so turning straight back would never end.
        last = turn.previous_actions[:, -1]
        turns_back = ((actions == LEFT) & (last == RIGHT)) | ((actions == RIGHT) & (last == LEFT))
        actions[turns_back] = FORWARD

        # If the way is blocked, it keeps turning as it was, or else turns to the more open side.
        ahead, room = rays[:, AHEAD], distances[:, AHEAD]
        blocked = room < NEAR_BANANA * ahead[:, self.avoided] + NEAR_WALL * ahead[:, HIT_WALL]
        space = np.where(distances > 0, distances, RAY_LENGTH) @ np.sign(BEARINGS)
        away = np.where(last >= LEFT, last, np.where(space > 0, LEFT, RIGHT))
        return np.where(blocked & (actions == FORWARD), away, actions)
