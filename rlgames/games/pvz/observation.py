"""What a player sees: planes for each lane, then global values. It tells of no future spawn."""

import math

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.games.pvz.pieces import (
    CELLS,
    COLUMNS,
    EMPTY,
    PEA_DAMAGE,
    PLANT_HEALTH,
    PLANT_KINDS,
    POTATO_MINE,
    RECHARGE,
    ROWS,
    SUNFLOWER,
    VOLLEY,
    WAIT,
    action_for,
)
from rlgames.games.pvz.rules import (
    BLAST_DAMAGE,
    MINE_ARMING,
    SKY_PERIOD,
    SLOW_TICKS,
    SUNFLOWER_PERIOD,
    in_cherry_blast,
    is_ready,
    pace,
)
from rlgames.games.pvz.waves import WAVE_PERIOD, WAVES, more_waves, wave_start

# A lane is planes of one value for each column. Planes 0 to 6 are the seven kinds of plant.
(
    PLANT_HEALTH_LEFT,
    RIPENESS,  # This rises to 1 as a mine arms, or as a Sunflower nears its next drop.
    ZOMBIES,  # This counts them. Those beyond the lawn are in its last column.
    ZOMBIE_HEALTH_LEFT,
    SLOWING,
    CHERRY_YIELD,  # This is the damage that a Cherry Bomb would do here.
    LANE_VALUES,  # This plane is not by column, but has nine values of the whole lane.
) = range(7, 14)
PLANES = LANE_VALUES + 1
LANE_SIZE, GLOBALS = PLANES * COLUMNS, 16
SIZE = ROWS * LANE_SIZE + GLOBALS
CEILING = 4.0  # No value of an observation exceeds this.
# These are the nine values of a whole lane, which `describe_lane` fills in.
NEAREST, NEAREST_HEALTH, NEAREST_PACE, THREAT, CROWD, FIREPOWER, IN_FLIGHT, POLES, DANGER = range(9)


@kernel
def observe(game: Record, observation: np.ndarray, mask: np.ndarray) -> None:
    """Fill in a blank observation and a blank mask of legal actions."""
    lanes = observation[: ROWS * LANE_SIZE].reshape(ROWS, PLANES, COLUMNS)
    describe_plants(game, lanes)
    describe_zombies(game, lanes)
    for row in range(ROWS):
        describe_lane(game, row, lanes[row, LANE_VALUES])
    describe_game(game, observation[ROWS * LANE_SIZE :])
    for index in range(SIZE):
        observation[index] = min(CEILING, observation[index])
    mask[WAIT] = True
    for kind in range(1, PLANT_KINDS):
        if not is_ready(game, kind):
            continue
        for cell in range(CELLS):
            mask[action_for(kind, 0, cell)] = game.plants[cell].kind == EMPTY


@kernel
def describe_plants(game: Record, lanes: np.ndarray) -> None:
    for index in range(game.plant_count):
        row, column = divmod(game.planted[index], COLUMNS)
        plant = game.plants[game.planted[index]]
        lanes[row, plant.kind - 1, column] = 1
        lanes[row, PLANT_HEALTH_LEFT, column] = plant.health / PLANT_HEALTH[plant.kind]
        if plant.kind in (POTATO_MINE, SUNFLOWER):
            period = MINE_ARMING if plant.kind == POTATO_MINE else SUNFLOWER_PERIOD
            lanes[row, RIPENESS, column] = plant.timer / period


@kernel
def describe_zombies(game: Record, lanes: np.ndarray) -> None:
    """A zombie is shared between the two columns nearest to it, which shows its exact place."""
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        x = min(max(zombie.x, 0.0), COLUMNS - 1.0)
        for column in range(int(x), math.ceil(x) + 1):
            share = 1 - abs(x - column)
            lanes[zombie.row, ZOMBIES, column] += share / 2
            lanes[zombie.row, ZOMBIE_HEALTH_LEFT, column] += share * zombie.health / 1000
            lanes[zombie.row, SLOWING, column] += share * zombie.slowed / SLOW_TICKS / 2
        for row in range(max(0, zombie.row - 1), min(ROWS, zombie.row + 2)):
            for column in range(max(0, int(x) - 1), min(COLUMNS, int(x) + 3)):
                if in_cherry_blast(zombie, COLUMNS * row + column):
                    lanes[row, CHERRY_YIELD, column] += min(zombie.health, BLAST_DAMAGE) / 2000


@kernel
def describe_lane(game: Record, row: int, values: np.ndarray) -> None:
    """Sum up a lane: its nearest zombie, all of its zombies, and the peas against them."""
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        if zombie.row != row:
            continue
        nearness = (COLUMNS + 2 - zombie.x) / COLUMNS
        if nearness > values[NEAREST]:
            values[NEAREST], values[NEAREST_HEALTH] = nearness, zombie.health / 1000
            values[NEAREST_PACE], values[DANGER] = pace(zombie), max(0.0, 2 - zombie.x) / 2
        values[THREAT] += zombie.health / 2000
        values[CROWD] += 1 / 4
        if zombie.has_pole:
            values[POLES] += 1 / 2
    for column in range(COLUMNS):
        kind = game.plants[COLUMNS * row + column].kind
        values[FIREPOWER] += VOLLEY[kind] * PEA_DAMAGE[kind] / 100
    for index in range(game.pea_count):
        if game.peas[index].row == row:
            values[IN_FLIGHT] += PEA_DAMAGE[game.peas[index].source] / 200


@kernel
def describe_game(game: Record, values: np.ndarray) -> None:
    """Write each card's recharge, and then the sun, the waves and the difficulty."""
    sunflowers = 0
    for index in range(game.plant_count):
        sunflowers += game.plants[game.planted[index]].kind == SUNFLOWER
    for kind in range(1, PLANT_KINDS):
        values[kind - 1] = game.recharge[kind] / RECHARGE[kind]
    waves_left = max(1, WAVES - game.wave) if game.endless else WAVES - game.wave
    until_wave = wave_start(game.wave + 1) - game.tick if more_waves(game) else WAVE_PERIOD
    summary = (
        min(game.sun, 300) / 150,
        min(game.sun, 1000) / 1000,
        sunflowers / 10,
        game.tick % SKY_PERIOD / SKY_PERIOD,
        waves_left / WAVES,
        until_wave / WAVE_PERIOD,
        (game.to_come + game.flag_to_come) / 10,
        game.zombie_count / 20,
        game.difficulty / 10,
    )
    for index, value in enumerate(summary):
        values[PLANT_KINDS - 1 + index] = value


@kernel
def zombie_distance(game: Record) -> float:
    """The zombies' mean distance from the house, or the lawn's length if there is none."""
    total = 0.0
    for index in range(game.zombie_count):
        total += game.zombies[index].x
    return total / game.zombie_count if game.zombie_count else float(COLUMNS)
