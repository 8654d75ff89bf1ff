"""The arena's physics. Seen from above, x is east, z is north, and headings turn clockwise."""

import math

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.randomness import below, derive, uniform

FORWARD, BACK, LEFT, RIGHT = range(4)

WALL = 49.5
SPAWN_RANGE = 45.0
YELLOW_COUNT, BANANA_COUNT = 30, 60  # The first 30 are yellow, and the rest are blue.
HALF_WIDTH, HALF_LENGTH, BANANA_HEIGHT = 1.086 / 2, 2.901 / 2, 1.088
BANANA_RADIUS = math.hypot(HALF_WIDTH, HALF_LENGTH)
AGENT_HALF = 0.5
FALL_TICKS = 33  # A respawned banana takes this long to drop within reach.

TICK_SECONDS, TICKS_PER_STEP, EPISODE_TICKS = 0.02, 5, 1500
TURN_DEGREES, THRUST = 6, 2.0
BRAKING_SPEED, BRAKING = 5.0, 0.85
GRAVITY, DRAG = 9.81, 0.99
# The agent loses this much speed in each tick on the floor, and in the tick in which it lands.
FRICTION_LOSS, LANDING_LOSS = 0.235, 1.22
# A banana farther away than this cannot be touched in one step, which moves the agent under 1.5.
STEP_REACH = 1.5 + AGENT_HALF * math.sqrt(2) + BANANA_RADIUS

BANANA = np.dtype(
    [("x", "f8"), ("z", "f8"), ("sin", "f8"), ("cos", "f8"), ("lands_at", "i8")], align=True
)
STATE = np.dtype(
    [
        ("rng", "u8"),
        ("tick", "i8"),
        ("heading", "i8"),  # This is in degrees.
        ("x", "f8"),
        ("z", "f8"),
        ("height", "f8"),  # This is 0 once the agent has landed.
        ("vx", "f8"),
        ("vy", "f8"),
        ("vz", "f8"),
        ("yellow", "i8"),
        ("blue", "i8"),
        ("bananas", BANANA, BANANA_COUNT),
        ("observation", "f4", 37),  # `observation.look` keeps this up to date.
    ],
    align=True,
)


@kernel
def new_game(game: Record, seed: np.uint64) -> None:
    game.rng = derive(seed, 0)
    for banana in game.bananas:
        scatter(game, banana)
        heading = uniform(game, 0.0, 2 * math.pi)
        banana.sin, banana.cos = math.sin(heading), math.cos(heading)
    scatter(game, game)
    game.heading, game.height = below(game, 360), 1.0


@kernel
def scatter(game: Record, thing: Record) -> None:
    """Put a banana, or the agent, at a random place."""
    thing.x = uniform(game, -SPAWN_RANGE, SPAWN_RANGE)
    thing.z = uniform(game, -SPAWN_RANGE, SPAWN_RANGE)


@kernel
def facing(game: Record) -> tuple[float, float]:
    """The unit vector ahead. To the right is (cos, -sin)."""
    return math.sin(math.radians(game.heading)), math.cos(math.radians(game.heading))


@kernel
def play_step(game: Record, action: int, events: Record) -> None:
    """Hold the action for the five ticks of a step."""
    nearby = np.uint64(0)  # This has a bit set for each banana that the step could reach.
    for index, banana in enumerate(game.bananas):
        if (banana.x - game.x) ** 2 + (banana.z - game.z) ** 2 < STEP_REACH**2:
            nearby |= np.uint64(1) << np.uint64(index)
    sin, cos = facing(game)
    for _ in range(TICKS_PER_STEP):
        game.tick += 1
        if action in (LEFT, RIGHT):
            game.heading = (game.heading + TURN_DEGREES * (1 if action == RIGHT else -1)) % 360
            sin, cos = facing(game)
        accelerate(game, action, sin, cos)
        meet_floor(game)
        move(game, sin, cos)
        if nearby:
            eat(game, nearby, sin, cos, events)
    events.elapsed = 1
    events.truncated = game.tick >= EPISODE_TICKS


@kernel
def accelerate(game: Record, action: int, sin: float, cos: float) -> None:
    """Apply one tick's braking, thrust, gravity and drag, in that order."""
    braking = BRAKING if game.vx**2 + game.vy**2 + game.vz**2 > BRAKING_SPEED**2 else 1.0
    thrust = THRUST if action == FORWARD else -THRUST if action == BACK else 0.0
    game.vx = (game.vx * braking + thrust * sin) * DRAG
    game.vz = (game.vz * braking + thrust * cos) * DRAG
    game.vy = (game.vy * braking - GRAVITY * TICK_SECONDS) * DRAG


@kernel
def meet_floor(game: Record) -> None:
    """Let the agent fall, or slow it by friction if it is on the floor."""
    loss = LANDING_LOSS if game.height > 0 else FRICTION_LOSS
    game.height += game.vy * TICK_SECONDS
    if game.height > 0:
        return
    speed = math.sqrt(game.vx**2 + game.vz**2)
    kept = max(0.0, 1 - loss / speed) if speed else 0.0
    game.vx, game.vz = game.vx * kept, game.vz * kept
    game.height = game.vy = 0.0


@kernel
def move(game: Record, sin: float, cos: float) -> None:
    limit = WALL - AGENT_HALF * (abs(sin) + abs(cos))  # A turned cube touches with its corner.
    game.x, game.vx = slide(game.x, game.vx, limit)
    game.z, game.vz = slide(game.z, game.vz, limit)


@kernel
def slide(position: float, velocity: float, limit: float) -> tuple[float, float]:
    """Move along one axis for a tick, and stop at the wall. Return position and velocity."""
    position += velocity * TICK_SECONDS
    if abs(position) <= limit:
        return position, velocity
    return math.copysign(limit, position), 0.0 if velocity * position > 0 else velocity


@kernel
def eat(game: Record, nearby: np.uint64, sin: float, cos: float, events: Record) -> None:
    """Eat each `nearby` banana that the agent touches, and drop it again elsewhere."""
    for index, banana in enumerate(game.bananas):
        if not (nearby >> np.uint64(index)) & np.uint64(1):
            continue
        if banana.lands_at <= game.tick and touches(game, sin, cos, banana):
            if index < YELLOW_COUNT:
                game.yellow += 1
                events.yellow += 1
            else:
                game.blue += 1
                events.blue += 1
            scatter(game, banana)
            banana.lands_at = game.tick + FALL_TICKS


@kernel
def touches(game: Record, sin: float, cos: float, banana: Record) -> bool:
    """Two boxes overlap unless one of their four edge directions parts them."""
    dx, dz = banana.x - game.x, banana.z - game.z
    aligned = abs(sin * banana.sin + cos * banana.cos)
    crossed = abs(sin * banana.cos - cos * banana.sin)
    agent_reach = AGENT_HALF * (aligned + crossed)
    return (
        abs(dx * banana.sin + dz * banana.cos) <= HALF_LENGTH + agent_reach
        and abs(dx * banana.cos - dz * banana.sin) <= HALF_WIDTH + agent_reach
        and abs(dx * sin + dz * cos) <= AGENT_HALF + HALF_LENGTH * aligned + HALF_WIDTH * crossed
        and abs(dx * cos - dz * sin) <= AGENT_HALF + HALF_LENGTH * crossed + HALF_WIDTH * aligned
    )
