"""The plants, the zombies, the actions, and the record that holds a game. Times are in ticks."""

import numpy as np

from rlgames.core.kernels import kernel

ROWS, COLUMNS, TICKS_PER_SECOND = 5, 9, 30
CELLS = ROWS * COLUMNS

EMPTY, SUNFLOWER, PEASHOOTER, WALL_NUT, SNOW_PEA, CHERRY_BOMB, REPEATER, POTATO_MINE = range(8)
_PLANTS = {
    # The columns are the cost, health, recharge, peas in a volley, and damage of a pea.
    "": (0, 1, 1, 0, 0),
    "Sunflower": (50, 300, 60, 0, 0),
    "Peashooter": (100, 300, 60, 1, 30),
    "Wall-nut": (50, 4000, 120, 0, 0),
    "Snow Pea": (175, 300, 60, 1, 30),
    "Cherry Bomb": (150, 300, 300, 0, 0),
    "Repeater": (200, 300, 60, 2, 20),
    "Potato Mine": (25, 300, 120, 0, 0),
}
PLANT_NAMES, PLANT_KINDS = tuple(_PLANTS), len(_PLANTS)
COST, PLANT_HEALTH, RECHARGE, VOLLEY, PEA_DAMAGE = np.array(list(_PLANTS.values())).T.copy()

NORMAL, CONEHEAD, BUCKETHEAD, FLAG, VAULTER = range(5)
ZOMBIE_HEALTH = np.array([200, 560, 1300, 200, 340])
ZOMBIE_SPEED = np.array([0.40, 0.40, 0.40, 0.53, 0.80])  # These are in cells a second.

WAIT, ACTIONS = 0, 1 + CELLS * (PLANT_KINDS - 1)
MOST_ZOMBIES = 96  # The five waves hold 51. In an endless game, any more wait for room.
MOST_PEAS = 2 * CELLS  # A pea leaves the lawn before its plant fires again.

PLANT = np.dtype([("kind", "i2"), ("health", "i2"), ("timer", "i2"), ("blasted_at", "i2")])
ZOMBIE = np.dtype(
    [
        ("x", "f8"),
        ("health", "i4"),
        ("full_health", "i4"),
        ("slowed", "i2"),  # It stays slowed for this many more ticks.
        ("kind", "i1"),
        ("row", "i1"),
        ("wave", "i1"),
        ("chewing", "i1"),  # It has eaten for this many ticks since its last bite.
        ("has_pole", "?"),
    ],
    align=True,
)
PEA = np.dtype([("x", "f8"), ("row", "i1"), ("source", "i1")], align=True)
STATE = np.dtype(
    [
        ("rng", "u8"),  # Nothing else is hidden, because spawns are drawn as they happen.
        ("difficulty", "i4"),
        ("endless", "?"),
        ("flag_to_come", "?"),
        ("lost", "?"),
        ("tick", "i4"),
        ("sun", "i4"),
        ("kills", "i4"),
        ("score", "i4"),  # This is only displayed. A kill adds a tenth of the zombie's health.
        ("wave", "i4"),  # This many waves have begun.
        ("to_come", "i4"),  # The current wave has this many more zombies, besides its Flag.
        ("recharge", "i4", PLANT_KINDS),
        ("plant_count", "i4"),
        ("zombie_count", "i4"),
        ("pea_count", "i4"),
        ("planted", "i1", CELLS),  # These are the cells that hold a plant, oldest first.
        ("plants", PLANT, CELLS),
        ("zombies", ZOMBIE, MOST_ZOMBIES),  # The oldest comes first.
        ("peas", PEA, MOST_PEAS),
    ],
    align=True,
)


@kernel
def action_for(kind: int, row: int, column: int) -> int:
    return 1 + CELLS * (kind - 1) + COLUMNS * row + column


@kernel
def kind_and_cell(action: int) -> tuple[int, int]:
    return 1 + (action - 1) // CELLS, (action - 1) % CELLS
