"""When zombies come, and which."""

from rlgames.core.kernels import Record, kernel
from rlgames.core.randomness import below, uniform
from rlgames.games.pvz.pieces import (
    BUCKETHEAD,
    COLUMNS,
    CONEHEAD,
    FLAG,
    MOST_ZOMBIES,
    NORMAL,
    ROWS,
    VAULTER,
    ZOMBIE_HEALTH,
)

WAVE_SIZES = (5, 8, 10, 12, 15)
WAVES = len(WAVE_SIZES)
FIRST_WAVE, WAVE_PERIOD, WAVE_WINDOW, FLAG_WINDOW = 150, 400, 300, 100
ENTRY_DEPTH = 1.5

# These apply to each endless wave after the fifth. Health grows without limit, so every lawn falls.
EXTRA_ZOMBIES, HEALTH_GROWTH, VAULTER_SHARE = 2, 1.15, 0.15


@kernel
def wave_size(wave: int) -> int:
    return WAVE_SIZES[min(wave, WAVES) - 1] + EXTRA_ZOMBIES * max(0, wave - WAVES)


@kernel
def wave_start(wave: int) -> int:
    return FIRST_WAVE + WAVE_PERIOD * (wave - 1)


@kernel
def more_waves(game: Record) -> bool:
    return game.endless or game.wave < WAVES


@kernel
def spawn_zombies(game: Record) -> None:
    """Each zombie still to come appears with chance 1 / ticks left, so its time is uniform."""
    if more_waves(game) and game.tick == wave_start(game.wave + 1):
        game.wave += 1
        game.to_come += wave_size(game.wave)
        game.flag_to_come |= game.wave % WAVES == 0
    age = game.tick - wave_start(game.wave)
    for _ in range(game.to_come):
        if below(game, max(1, WAVE_WINDOW - age + 1)) == 0 and game.zombie_count < MOST_ZOMBIES:
            game.to_come -= 1
            enter(game, draw_kind(game))
    flag_due = game.flag_to_come and below(game, max(1, FLAG_WINDOW - age + 1)) == 0
    if flag_due and game.zombie_count < MOST_ZOMBIES:
        game.flag_to_come = False
        enter(game, FLAG)


@kernel
def draw_kind(game: Record) -> int:
    if game.wave > WAVES and uniform(game, 0.0, 1.0) < VAULTER_SHARE:
        return VAULTER
    armour = game.difficulty * (min(game.wave, WAVES) - 1) / (WAVES - 1)
    draw = uniform(game, 0.0, 1.0)
    if draw < 0.05 + 0.05 * armour:
        return BUCKETHEAD
    return CONEHEAD if draw < 0.10 + 0.15 * armour else NORMAL


@kernel
def enter(game: Record, kind: int) -> None:
    """Bring a zombie in at the right of a random lane."""
    place_zombie(game, kind, below(game, ROWS), COLUMNS + uniform(game, 0.0, ENTRY_DEPTH))


@kernel
def place_zombie(game: Record, kind: int, row: int, x: float) -> None:
    zombie = game.zombies[game.zombie_count]
    game.zombie_count += 1
    zombie.kind, zombie.row, zombie.x, zombie.wave = kind, row, x, game.wave
    toughness = HEALTH_GROWTH ** max(0, game.wave - WAVES)
    zombie.health = zombie.full_health = round(ZOMBIE_HEALTH[kind] * toughness)
    zombie.slowed, zombie.chewing, zombie.has_pole = 0, 0, kind == VAULTER


@kernel
def is_cleared(game: Record, wave: int) -> bool:
    """Whether all of a wave's zombies have come and been killed."""
    for index in range(game.zombie_count):
        if game.zombies[index].wave == wave:
            return False
    return wave < game.wave or not (game.to_come or game.flag_to_come)
