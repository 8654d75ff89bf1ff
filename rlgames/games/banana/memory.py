"""A map of the bananas that the rays have hit. It is built from observations and actions alone.

The agent knows its heading from its turns, and its place from its velocities. Both count from
where the episode began. The network is told of the nearest bananas on the map, also those behind.
"""

import math

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.memory import Memory
from rlgames.games.banana import observation as seen
from rlgames.games.banana.rules import LEFT, RIGHT, TICK_SECONDS, TICKS_PER_STEP, TURN_DEGREES

MARKS = 64  # when the map is full, the farthest gives way
MARK = np.dtype([("x", "f4"), ("z", "f4"), ("kind", "i2"), ("sightings", "i2")], align=True)
MAP = np.dtype(
    [
        ("heading", "i4"),  # in turns, clockwise
        ("count", "i4"),
        *((name, "f4") for name in ("x", "z", "vx", "vz")),
        ("marks", MARK, MARKS),
    ],
    align=True,
)
TURN, STEP_SECONDS = math.radians(TURN_DEGREES * TICKS_PER_STEP), TICK_SECONDS * TICKS_PER_STEP
HEADINGS = round(math.tau / TURN)
NEW_VELOCITY_SHARE = 0.68  # of a step's mean velocity; the rest is the velocity before it
DEPTH = 0.8  # from where a ray stops to the banana's centre
SAME, EATEN, SEEN_THROUGH = 3.5, 1.6, 0.75  # distances from a mark: of a hit, the agent, and a ray
TOLD_YELLOWS, TOLD_BLUES, VALUES = 4, 2, 4  # the nearest marks, and what is told of each
NEAR = 10.0  # nearness halves at this distance


class BananaMap(Memory):
    size = (TOLD_YELLOWS + TOLD_BLUES) * VALUES + HEADINGS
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
    distances = np.empty(TOLD_YELLOWS + TOLD_BLUES, np.float32)
    for row, known in enumerate(maps):
        sin, cos = reckon(known, extended[row], actions[row])
        forget(known, extended[row], sin, cos)
        note(known, extended[row], sin, cos)
        tell(known, extended[row, observed:], sin, cos, distances)


@kernel
def reckon(known: Record, observation: np.ndarray, action: int) -> tuple[float, float]:
    """Follow the agent's last move, and give the unit vector ahead."""
    known.heading += (action == RIGHT) - (action == LEFT)
    sin, cos = math.sin(TURN * known.heading), math.cos(TURN * known.heading)
    right, ahead = observation[seen.VELOCITY_RIGHT], observation[seen.VELOCITY_AHEAD]
    vx, vz = right * cos + ahead * sin, ahead * cos - right * sin
    known.x += STEP_SECONDS * (known.vx + NEW_VELOCITY_SHARE * (vx - known.vx))
    known.z += STEP_SECONDS * (known.vz + NEW_VELOCITY_SHARE * (vz - known.vz))
    known.vx, known.vz = vx, vz
    return sin, cos


@kernel
def relative(known: Record, mark: Record, sin: float, cos: float) -> tuple[float, float]:
    """How far to the right, and how far ahead."""
    x, z = mark.x - known.x, mark.z - known.z
    return x * cos - z * sin, x * sin + z * cos


@kernel
def forget(known: Record, observation: np.ndarray, sin: float, cos: float) -> None:
    """Drop the marks that the agent has reached, and those that a ray now passes through."""
    for index in range(known.count - 1, -1, -1):
        right, ahead = relative(known, known.marks[index], sin, cos)
        gone = right**2 + ahead**2 < EATEN**2
        for ray in range(seen.RAYS if ahead > 0 else 0):
            if abs(right * seen.RAY_AHEAD[ray] - ahead * seen.RAY_RIGHT[ray]) < SEEN_THROUGH:
                share = observation[5 * ray + seen.DISTANCE] + observation[5 * ray + seen.NOTHING]
                along = right * seen.RAY_RIGHT[ray] + ahead * seen.RAY_AHEAD[ray]
                gone |= along < share * seen.RAY_LENGTH - DEPTH
        if gone:
            known.count -= 1
            known.marks[index] = known.marks[known.count]


@kernel
def note(known: Record, observation: np.ndarray, sin: float, cos: float) -> None:
    """Each hit is a new mark, or moves the mark of the same banana toward it."""
    for ray in range(seen.RAYS):
        kind = seen.YELLOW if observation[5 * ray + seen.YELLOW] else seen.BLUE
        if not observation[5 * ray + kind]:
            continue
        dx, dz = seen.ray_direction(ray, sin, cos)
        reach = observation[5 * ray + seen.DISTANCE] * seen.RAY_LENGTH + DEPTH
        x, z = known.x + reach * dx, known.z + reach * dz
        mark = known.marks[place_for(known, x, z, kind)]
        mark.kind, mark.sightings = kind, min(4, mark.sightings + 1)
        mark.x += (x - mark.x) / mark.sightings
        mark.z += (z - mark.z) / mark.sightings


@kernel
def place_for(known: Record, x: float, z: float, kind: int) -> int:
    """The mark of the banana at (x, z), or else a fresh one."""
    for index in range(known.count):
        mark = known.marks[index]
        if (mark.x - x) ** 2 + (mark.z - z) ** 2 < SAME**2 and mark.kind == kind:
            return index
    fresh, farthest = known.count, 0.0
    for index in range(MARKS if known.count == MARKS else 0):
        distance = math.hypot(known.marks[index].x - known.x, known.marks[index].z - known.z)
        fresh, farthest = (index, distance) if distance >= farthest else (fresh, farthest)
    known.count, known.marks[fresh].sightings = min(MARKS, known.count + 1), 0
    return fresh


@kernel
def tell(known: Record, told: np.ndarray, sin: float, cos: float, distances: np.ndarray) -> None:
    """The nearest marks of each colour in order, then how much yellow lies along each heading."""
    distances[:] = np.inf
    for index in range(known.count):
        right, ahead = relative(known, known.marks[index], sin, cos)
        distance = math.sqrt(right**2 + ahead**2) + 1e-6
        nearness, yellow = NEAR / (NEAR + distance), known.marks[index].kind == seen.YELLOW
        if yellow:
            turns = math.atan2(right, ahead) / TURN + HEADINGS
            for heading in range(int(turns), int(turns) + 2):
                place = len(told) - HEADINGS + heading % HEADINGS
                told[place] = min(1.0, told[place] + (1 - abs(turns - heading)) * nearness**2)
        first, rank = (0, TOLD_YELLOWS) if yellow else (TOLD_YELLOWS, len(distances))
        last = rank
        while rank > first and distance < distances[rank - 1]:  # an insertion sort
            rank -= 1
            if rank + 1 < last:
                distances[rank + 1] = distances[rank]
                for entry in range(VALUES * rank, VALUES * (rank + 1)):
                    told[entry + VALUES] = told[entry]
        if rank < last:
            distances[rank], at = distance, VALUES * rank
            told[at], told[at + 1] = right / distance * nearness, ahead / distance * nearness
            told[at + 2], told[at + 3] = nearness, right / (2 + abs(right)) * nearness
