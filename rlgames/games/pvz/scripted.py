"""Scripted players, which read the plants and zombies that are on the screen."""

import math

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.player import ConstantPlayer, Player, Turn
from rlgames.games.pvz.pieces import (
    CHERRY_BOMB,
    COLUMNS,
    EMPTY,
    PEASHOOTER,
    POTATO_MINE,
    ROWS,
    SUNFLOWER,
    WAIT,
    WALL_NUT,
    action_for,
)
from rlgames.games.pvz.rules import in_cherry_blast, is_ready
from rlgames.games.pvz.waves import more_waves

BOMB_WITHIN, BLOCK_WITHIN, MINE_LEAD, TOUGH_HEALTH, WANTED_SUNFLOWERS = 3, 6, 3, 300, 10
FIRST_SHOOTER_COLUMN, LAST_SHOOTER_COLUMN = 2, 6

COMPETENT, BEGINNER, STALLER = range(3)
CAPTIVES, STALLERS_SUNFLOWERS = 2, 15  # The staller keeps CAPTIVES zombies alive.


class ScriptedPlayer(Player):
    """Follows the first of its style's rules that applies."""

    def __init__(self, style: int) -> None:
        self.style = style

    def act(self, turn: Turn) -> np.ndarray:
        return _choose(turn.state, self.style)


PLAYERS = {
    "idle": ConstantPlayer(WAIT),
    "beginner": ScriptedPlayer(BEGINNER),
    "staller": ScriptedPlayer(STALLER),
    "scripted": ScriptedPlayer(COMPETENT),
}


@kernel
def _choose(state: np.ndarray, style: int) -> np.ndarray:
    """Each rule gives an action or WAIT, which is 0, so the first that applies wins."""
    actions = np.empty(len(state), np.int64)
    for row, game in enumerate(state):
        if style == BEGINNER:
            actions[row] = farm(game) or shoot(game)
        elif style == STALLER:
            actions[row] = stall(game)
        else:
            actions[row] = bomb(game) or mine(game) or block(game) or farm(game) or shoot(game)
    return actions


@kernel
def stall(game: Record) -> int:
    """Survive without shooters, then keep the last zombies chewing on Wall-nuts."""
    if game.zombie_count <= CAPTIVES and not (more_waves(game) or game.to_come):
        return block(game) or farm(game, STALLERS_SUNFLOWERS)
    return bomb(game) or mine(game, 0) or farm(game, STALLERS_SUNFLOWERS) or block(game)


@kernel
def bomb(game: Record) -> int:
    """Blow up the leading zombie when it is near the house."""
    leader, nearest = -1, float(BOMB_WITHIN)
    for index in range(game.zombie_count):
        if game.zombies[index].x < nearest:
            leader, nearest = index, game.zombies[index].x
    if leader < 0:
        return WAIT
    zombie = game.zombies[leader]
    # Its own row comes first. Adding 0 gives all three one type, as numba needs in a tuple.
    for row in (zombie.row + 0, zombie.row - 1, zombie.row + 1):
        if not 0 <= row < ROWS:
            continue
        for column in range(COLUMNS):
            action = first_free(game, CHERRY_BOMB, row, column, column)
            if action and in_cherry_blast(zombie, COLUMNS * row + column):
                return action
    return WAIT


@kernel
def mine(game: Record, tough: int = TOUGH_HEALTH) -> int:
    """Mine the path of the healthiest tough zombie that faces no mine."""
    action, highest = WAIT, tough
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        if zombie.health > highest and not in_path(game, zombie, POTATO_MINE):
            placed = last_free(game, POTATO_MINE, zombie.row, zombie.x - MINE_LEAD)
            if placed:
                action, highest = placed, zombie.health
    return action


@kernel
def block(game: Record) -> int:
    """Wall off the nearest zombie that faces neither nut nor mine."""
    action, nearest = WAIT, float(BLOCK_WITHIN)
    for index in range(game.zombie_count):
        zombie = game.zombies[index]
        if zombie.x < nearest and not (
            in_path(game, zombie, WALL_NUT) or in_path(game, zombie, POTATO_MINE)
        ):
            placed = last_free(game, WALL_NUT, zombie.row, zombie.x)
            if placed:
                action, nearest = placed, zombie.x
    return action


@kernel
def farm(game: Record, wanted: int = WANTED_SUNFLOWERS) -> int:
    """Fill the leftmost columns with Sunflowers, up to the `wanted` number."""
    sunflowers = 0
    for row in range(ROWS):
        sunflowers += count(game, SUNFLOWER, row, COLUMNS - 1)
    if sunflowers >= wanted:
        return WAIT
    for column in range(wanted // ROWS):
        for row in range(ROWS):
            if first_free(game, SUNFLOWER, row, column, column):
                return action_for(SUNFLOWER, row, column)
    return WAIT


@kernel
def shoot(game: Record) -> int:
    """Arm the row with the most zombie health for each Peashooter."""
    action, best = WAIT, (-1.0, 0)
    for row in range(ROWS):
        health, shooters = 0, count(game, PEASHOOTER, row, COLUMNS - 1)
        for index in range(game.zombie_count):
            if game.zombies[index].row == row:
                health += game.zombies[index].health
        need = (health / (shooters + 1), -shooters)
        placed = first_free(game, PEASHOOTER, row, FIRST_SHOOTER_COLUMN, LAST_SHOOTER_COLUMN)
        if placed and need > best:
            action, best = placed, need
    return action


@kernel
def count(game: Record, kind: int, row: int, last_column: int) -> int:
    """The number of plants of a kind in a row, from the house up to `last_column`."""
    found = 0
    for column in range(min(COLUMNS, last_column + 1)):
        found += game.plants[COLUMNS * row + column].kind == kind
    return found


@kernel
def in_path(game: Record, zombie: Record, kind: int) -> bool:
    """Whether a plant of this kind stands between a zombie and the house."""
    return count(game, kind, zombie.row, math.floor(zombie.x)) > 0


@kernel
def first_free(game: Record, kind: int, row: int, first: int, last: int) -> int:
    """The planting in the lowest free column of a range, or WAIT."""
    for column in range(first, last + 1):
        if is_ready(game, kind) and game.plants[COLUMNS * row + column].kind == EMPTY:
            return action_for(kind, row, column)
    return WAIT


@kernel
def last_free(game: Record, kind: int, row: int, x: float) -> int:
    """The planting in the highest free column up to x, or WAIT."""
    for column in range(min(COLUMNS - 1, math.floor(x)), -1, -1):
        if first_free(game, kind, row, column, column):
            return action_for(kind, row, column)
    return WAIT
