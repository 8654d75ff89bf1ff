"""Planting, and one tick of the game, phase by phase. x is in cells, with the house on the left."""

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.games.pvz.pieces import (
    CELLS,
    CHERRY_BOMB,
    COLUMNS,
    COST,
    EMPTY,
    NORMAL,
    PEA_DAMAGE,
    PEASHOOTER,
    PLANT_HEALTH,
    PLANT_KINDS,
    POTATO_MINE,
    RECHARGE,
    REPEATER,
    SNOW_PEA,
    SUNFLOWER,
    TICKS_PER_SECOND,
    VAULTER,
    VOLLEY,
    WALL_NUT,
    ZOMBIE_SPEED,
)
from rlgames.games.pvz.waves import is_cleared, more_waves, spawn_zombies

SUN_DROP, SKY_PERIOD, SUNFLOWER_PERIOD = 50, 150, 300
FIRE_PERIOD, MUZZLE, PEA_STEP, PEA_REACH, PEA_END = 45, 0.8, 8 / TICKS_PER_SECOND, 0.5, 10
SLOW_TICKS = 300
BLAST_DAMAGE, CHERRY_REACH = 1800, 1.5
MINE_ARMING, MINE_TRIGGER, MINE_REACH = 200, 0.8, 1.0
BITE_REACH, BITE_PERIOD, BITE_DAMAGE = 0.3, 15, 100
VAULT, HOUSE = 0.5, -0.5
LAST_TICK, LAST_ENDLESS_TICK = 10_000, 30_000


@kernel
def is_ready(game: Record, kind: int) -> bool:
    """Whether there is sun for this kind of plant, and its card has recharged."""
    return game.sun >= COST[kind] and game.recharge[kind] == 0


@kernel
def can_plant(game: Record) -> bool:
    for kind in range(1, PLANT_KINDS):
        if is_ready(game, kind):
            return game.plant_count < CELLS
    return False


@kernel
def plant(game: Record, kind: int, cell: int, events: Record) -> None:
    """Plant a cell, and report it. An illegal planting does nothing."""
    if not is_ready(game, kind) or game.plants[cell].kind != EMPTY:
        return
    game.sun -= COST[kind]
    game.recharge[kind] = RECHARGE[kind]
    threatened = has_zombie_beyond(game, cell // COLUMNS, -np.inf)
    count_planting(kind, events)
    events.lane_waste += threatened and not VOLLEY[kind]
    events.idle_shooter += VOLLEY[kind] > 0 and not threatened
    if kind == CHERRY_BOMB:
        explode_cherry(game, cell, events)
        return
    new_plant = game.plants[cell]
    new_plant.kind, new_plant.health, new_plant.timer = kind, PLANT_HEALTH[kind], 0
    game.planted[game.plant_count] = cell
    game.plant_count += 1


@kernel
def count_planting(kind: int, events: Record) -> None:
    events.planted += 1
    events.planted_sunflower += kind == SUNFLOWER
    events.planted_peashooter += kind == PEASHOOTER
    events.planted_wall_nut += kind == WALL_NUT
    events.planted_snow_pea += kind == SNOW_PEA
    events.planted_cherry_bomb += kind == CHERRY_BOMB
    events.planted_repeater += kind == REPEATER
    events.planted_potato_mine += kind == POTATO_MINE


@kernel
def play_tick(game: Record, events: Record) -> None:
    game.tick += 1
    if game.tick % SKY_PERIOD == 0:
        game.sun += SUN_DROP
        events.sky_sun += 1
    spawn_zombies(game)
    run_plants(game, events)
    move_peas(game, events)
    remove_dead_zombies(game, events)
    move_zombies(game, events)
    for kind in range(PLANT_KINDS):
        game.recharge[kind] = max(0, game.recharge[kind] - 1)
    events.tick += 1
    events.elapsed += 1
    events.living += game.zombie_count
    events.loss = game.lost
    events.win = not (game.zombie_count or game.to_come or game.flag_to_come or more_waves(game))
    events.terminated = events.win or events.loss
    last_tick = LAST_ENDLESS_TICK if game.endless else LAST_TICK
    events.truncated = game.tick >= last_tick and not events.terminated


@kernel
def run_plants(game: Record, events: Record) -> None:
    index = 0
    while index < game.plant_count:
        cell = game.planted[index]
        growing = game.plants[cell]
        if growing.kind == SUNFLOWER:
            growing.timer = (growing.timer + 1) % SUNFLOWER_PERIOD
            if growing.timer == 0:
                game.sun += SUN_DROP
                events.sun += 1
        elif growing.kind == POTATO_MINE:
            growing.timer = min(growing.timer + 1, MINE_ARMING)
            if growing.timer == MINE_ARMING and trigger_mine(game, cell, events):
                continue  # The mine is gone, and the next plant has moved up into its place.
        elif VOLLEY[growing.kind] and has_zombie_beyond(game, cell // COLUMNS, cell % COLUMNS):
            growing.timer = (growing.timer + 1) % FIRE_PERIOD
            if growing.timer == 0:
                fire_peas(game, cell)
        index += 1


@kernel
def has_zombie_beyond(game: Record, row: int, x: float) -> bool:
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        if zombie.row == row and zombie.x >= x and zombie.health > 0:
            return True
    return False


@kernel
def first_in_reach(game: Record, row: int, x: float, reach: float) -> int:
    """The oldest living zombie of the row that is nearer to x than `reach`, or -1."""
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        if zombie.row == row and abs(zombie.x - x) < reach and zombie.health > 0:
            return index
    return -1


@kernel
def fire_peas(game: Record, cell: int) -> None:
    kind = game.plants[cell].kind
    for _ in range(VOLLEY[kind]):
        pea = game.peas[game.pea_count]
        pea.row, pea.x, pea.source = cell // COLUMNS, cell % COLUMNS + MUZZLE, kind
        game.pea_count += 1


@kernel
def trigger_mine(game: Record, cell: int, events: Record) -> bool:
    """Blow up an armed mine if a zombie is on it. Return whether one was."""
    row, column = divmod(cell, COLUMNS)
    if first_in_reach(game, row, column, MINE_TRIGGER) < 0:
        return False
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        if zombie.row == row and abs(zombie.x - column) < MINE_REACH:
            hurt(zombie, BLAST_DAMAGE, events)
    game.plants[cell].blasted_at = game.tick
    remove_plant(game, cell)
    return True


@kernel
def explode_cherry(game: Record, cell: int, events: Record) -> None:
    for index in range(game.zombie_count):
        if in_cherry_blast(game.zombies[index], cell):
            hurt(game.zombies[index], BLAST_DAMAGE, events)
    game.plants[cell].blasted_at = game.tick


@kernel
def in_cherry_blast(zombie: Record, cell: int) -> bool:
    return abs(zombie.row - cell // COLUMNS) <= 1 and abs(zombie.x - cell % COLUMNS) <= CHERRY_REACH


@kernel
def hurt(zombie: Record, damage: int, events: Record) -> None:
    dealt = min(damage, zombie.health)
    zombie.health -= dealt
    events.damage += dealt


@kernel
def remove_plant(game: Record, cell: int) -> None:
    game.plants[cell].kind = EMPTY
    kept = 0
    for index in range(game.plant_count):
        if game.planted[index] != cell:
            game.planted[kept] = game.planted[index]
            kept += 1
    game.plant_count = kept


@kernel
def move_peas(game: Record, events: Record) -> None:
    kept = 0
    for index in range(game.pea_count):
        pea = game.peas[index]
        pea.x += PEA_STEP
        if pea.x > PEA_END:
            continue
        target = first_in_reach(game, pea.row, pea.x, PEA_REACH)
        if target < 0:
            game.peas[kept] = pea
            kept += 1
            continue
        hurt(game.zombies[target], PEA_DAMAGE[pea.source], events)
        events.hit += 1
        if pea.source == SNOW_PEA:
            game.zombies[target].slowed = SLOW_TICKS
    game.pea_count = kept


@kernel
def remove_dead_zombies(game: Record, events: Record) -> None:
    for index in range(game.zombie_count - 1, -1, -1):
        if game.zombies[index].health > 0:
            continue
        wave = game.zombies[index].wave
        game.score += game.zombies[index].full_health // 10
        game.zombie_count -= 1
        for later in range(index, game.zombie_count):
            game.zombies[later] = game.zombies[later + 1]
        game.kills += 1
        events.kill += 1
        events.wave += is_cleared(game, wave)


@kernel
def move_zombies(game: Record, events: Record) -> None:
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        zombie.slowed = max(0, zombie.slowed - 1)
        column = int(zombie.x)
        cell = COLUMNS * zombie.row + column
        blocked = column < COLUMNS and game.plants[cell].kind != EMPTY
        if blocked and zombie.has_pole:
            zombie.x, zombie.has_pole = column - VAULT, False
        elif blocked and abs(zombie.x - column) < BITE_REACH:
            chew(game, zombie, cell, events)
        else:
            zombie.x -= pace(zombie) / TICKS_PER_SECOND
        if zombie.x <= HOUSE:
            game.lost = True
            return


@kernel
def pace(zombie: Record) -> float:
    """A zombie's speed in cells a second. A vaulter walks once it has jumped."""
    kind = NORMAL if zombie.kind == VAULTER and not zombie.has_pole else zombie.kind
    return ZOMBIE_SPEED[kind] * (0.5 if zombie.slowed else 1.0)


@kernel
def chew(game: Record, zombie: Record, cell: int, events: Record) -> None:
    zombie.chewing = (zombie.chewing + 1) % BITE_PERIOD
    if zombie.chewing == 0:
        game.plants[cell].health -= BITE_DAMAGE
        if game.plants[cell].health <= 0:
            remove_plant(game, cell)
            events.eaten += 1
