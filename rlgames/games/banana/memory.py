"""A map of the bananas that the rays have hit. It is built from observations and actions alone.

The agent works out its heading from its turns, and its position from its velocities, both relative
to where the episode began. Each banana that it has seen is a mark on the map. The network gets the
nearest marks, including those that are now behind the agent.
"""

import math

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.memory import Memory
from rlgames.games.banana import observation as seen
from rlgames.games.banana.rules import LEFT, RIGHT, TICK_SECONDS, TICKS_PER_STEP, TURN_DEGREES

MARKS = 64  # When the map is full, a new mark replaces the farthest one.
MARK = np.dtype([("x", "f4"), ("z", "f4"), ("kind", "i2"), ("sightings", "i2")], align=True)
MAP = np.dtype(
    [
        ("heading", "i4"),  # This counts turns to the right, less those to the left.
        ("count", "i4"),  # This many of the marks are in use.
        *((name, "f4") for name in ("x", "z", "vx", "vz")),
        ("marks", MARK, MARKS),
    ],
    align=True,
)
TURN, STEP_SECONDS = math.radians(TURN_DEGREES * TICKS_PER_STEP), TICK_SECONDS * TICKS_PER_STEP
HEADINGS = round(math.tau / TURN)
# A step's mean velocity is this share of the velocity after it, and the rest of the one before.
NEW_VELOCITY_SHARE = 0.68
DEPTH = 0.8  # A banana's centre lies about this far beyond the point where a ray stops.
SAME_BANANA_WITHIN = 3.5  # A hit this near to a mark of its colour is of the same banana.
EATEN_WITHIN = 1.6  # A mark this near to the agent has been eaten.
SEEN_THROUGH_WITHIN = 0.75  # A mark is gone if a ray passes this near to it without stopping.
NEAREST_YELLOWS, NEAREST_BLUES = 4, 2  # The network gets this many marks of each colour.
VALUES = 4  # Each of those marks is described by this many numbers.
NEAR = 10.0  # A mark's nearness is 1 at the agent, and one half at this distance.


class BananaMap(Memory):
    """Appends the nearest remembered bananas, and how much yellow lies along each heading."""

    size = (NEAREST_YELLOWS + NEAREST_BLUES) * VALUES + HEADINGS
    record_type = MAP

    def extend(
        self, records: np.ndarray, observations: np.ndarray, previous_actions: np.ndarray
    ) -> np.ndarray:
        extended = np.zeros((len(records), observations.shape[1] + self.size), np.float32)
        extended[:, : -self.size] = observations
        _extend(records, extended, np.asarray(previous_actions, np.int64), observations.shape[1])
        return extended


@kernel
def _extend(maps: np.ndarray, extended: np.ndarray, actions: np.ndarray, observed: int) -> None:
    distances = np.empty(NEAREST_YELLOWS + NEAREST_BLUES, np.float32)
    for row, known in enumerate(maps):
        sin, cos = track_agent(known, extended[row], actions[row])
        remove_marks(known, extended[row], sin, cos)
        add_marks(known, extended[row], sin, cos)
        describe_marks(known, extended[row, observed:], sin, cos, distances)


@kernel
def track_agent(known: Record, observation: np.ndarray, action: int) -> tuple[float, float]:
    """Update the agent's heading and position after its move. Return the unit vector ahead."""
    if action in (LEFT, RIGHT):
        known.heading += 1 if action == RIGHT else -1
    sin, cos = math.sin(TURN * known.heading), math.cos(TURN * known.heading)
    right, ahead = observation[seen.VELOCITY_RIGHT], observation[seen.VELOCITY_AHEAD]
    vx, vz = right * cos + ahead * sin, ahead * cos - right * sin
    known.x += STEP_SECONDS * (known.vx + NEW_VELOCITY_SHARE * (vx - known.vx))
    known.z += STEP_SECONDS * (known.vz + NEW_VELOCITY_SHARE * (vz - known.vz))
    known.vx, known.vz = vx, vz
    return sin, cos


@kernel
def relative(known: Record, mark: Record, sin: float, cos: float) -> tuple[float, float]:
    """How far a mark is to the agent's right, and how far ahead of it."""
    x, z = mark.x - known.x, mark.z - known.z
    return x * cos - z * sin, x * sin + z * cos


@kernel
def remove_marks(known: Record, observation: np.ndarray, sin: float, cos: float) -> None:
    """Drop the marks that the agent has reached, and those that a ray now passes through."""
    for index in range(known.count - 1, -1, -1):
        right, ahead = relative(known, known.marks[index], sin, cos)
        gone = right**2 + ahead**2 < EATEN_WITHIN**2
        for ray in range(seen.RAYS):
            off_ray = abs(right * seen.RAY_AHEAD[ray] - ahead * seen.RAY_RIGHT[ray])
            if ahead > 0 and off_ray < SEEN_THROUGH_WITHIN:
                # A ray that hit nothing has the distance 0, and went its whole length.
                first = seen.RAY_VALUES * ray
                share = observation[first + seen.DISTANCE] + observation[first + seen.NOTHING]
                along = right * seen.RAY_RIGHT[ray] + ahead * seen.RAY_AHEAD[ray]
                gone |= along < share * seen.RAY_LENGTH - DEPTH
        if gone:
            known.count -= 1
            known.marks[index] = known.marks[known.count]


@kernel
def add_marks(known: Record, observation: np.ndarray, sin: float, cos: float) -> None:
    """Each hit is a new mark, or moves the mark of the same banana toward it."""
    for ray in range(seen.RAYS):
        kind = seen.YELLOW if observation[seen.RAY_VALUES * ray + seen.YELLOW] else seen.BLUE
        if not observation[seen.RAY_VALUES * ray + kind]:
            continue
        dx, dz = seen.ray_direction(ray, sin, cos)
        reach = observation[seen.RAY_VALUES * ray + seen.DISTANCE] * seen.RAY_LENGTH + DEPTH
        x, z = known.x + reach * dx, known.z + reach * dz
        mark = known.marks[mark_for(known, x, z, kind)]
        mark.kind, mark.sightings = kind, min(4, mark.sightings + 1)
        mark.x += (x - mark.x) / mark.sightings
        mark.z += (z - mark.z) / mark.sightings


@kernel
def mark_for(known: Record, x: float, z: float, kind: int) -> int:
    """The index of the mark of the banana at (x, z), which is a new one if there is none."""
    for index in range(known.count):
        mark = known.marks[index]
        if (mark.x - x) ** 2 + (mark.z - z) ** 2 < SAME_BANANA_WITHIN**2 and mark.kind == kind:
            return index
    fresh, farthest = known.count, 0.0
    if known.count == MARKS:
        for index in range(MARKS):
            distance = math.hypot(known.marks[index].x - known.x, known.marks[index].z - known.z)
            if distance >= farthest:
                fresh, farthest = index, distance
    known.count, known.marks[fresh].sightings = min(MARKS, known.count + 1), 0
    return fresh


@kernel
def describe_marks(
    known: Record, features: np.ndarray, sin: float, cos: float, distances: np.ndarray
) -> None:
    """Write the nearest marks of each colour in order, then the yellow along each heading."""
    distances[:] = np.inf
    for index in range(known.count):
        right, ahead = relative(known, known.marks[index], sin, cos)
        distance = math.sqrt(right**2 + ahead**2) + 1e-6
        nearness, yellow = NEAR / (NEAR + distance), known.marks[index].kind == seen.YELLOW
        if yellow:
            turns = math.atan2(right, ahead) / TURN + HEADINGS
            for heading in range(int(turns), int(turns) + 2):
                place = len(features) - HEADINGS + heading % HEADINGS
                amount = (1 - abs(turns - heading)) * nearness**2
                features[place] = min(1.0, features[place] + amount)
        first, rank = (0, NEAREST_YELLOWS) if yellow else (NEAREST_YELLOWS, len(distances))
        last = rank
        while rank > first and distance < distances[rank - 1]:  # This is an insertion sort.
            rank -= 1
            if rank + 1 < last:
                distances[rank + 1] = distances[rank]
                for entry in range(VALUES * rank, VALUES * (rank + 1)):
                    features[entry + VALUES] = features[entry]
        if rank < last:
            distances[rank], at = distance, VALUES * rank
            features[at] = right / distance * nearness
            features[at + 1] = ahead / distance * nearness
            features[at + 2] = nearness
            features[at + 3] = right / (2 + abs(right)) * nearness
