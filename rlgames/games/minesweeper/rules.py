"""The rules. Cells are numbered row by row.

A game is its record and two arrays: `clues`, the truth, and `shown`, what the player sees. They
are passed apart so that one compilation serves every board size.
"""

from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.randomness import below

HIDDEN, MINE, NO_CELL = -1, 9, -1
SPARE_NOTHING, SPARE_CELL, SPARE_AREA = range(3)  # These say what the first click keeps mine-free.
CLICKS_PER_CELL = 4  # This caps a game. Only a player who clicks open cells can reach it.

# `blast` is the cell of the mine that was clicked, or NO_CELL.
GAME = np.dtype([("rng", "u8"), ("clicks", "i4"), ("opened", "i4"), ("blast", "i4")], align=True)


class Rules(NamedTuple):
    """The settings of the game, in a form that kernels can take."""

    neighbours: np.ndarray  # This is the `neighbour_table`, with the shape (cells, 8).
    mines: int
    spare: int  # This is one of the SPARE constants.
    flood_fill: bool


def state_type(cells: int) -> np.dtype:
    return np.dtype([("game", GAME), ("clues", "i1", cells), ("shown", "i1", cells)], align=True)


def neighbour_table(width: int, height: int) -> np.ndarray:
    """The eight neighbours of each cell, with NO_CELL beyond the edge."""
    grid = np.pad(np.arange(width * height).reshape(height, width), 1, constant_values=NO_CELL)
    windows = np.lib.stride_tricks.sliding_window_view(grid, (3, 3)).reshape(-1, 9)
    return np.delete(windows, 4, axis=1).copy(order="C")


@kernel
def lay_mines(rules: Rules, game: Record, clues: np.ndarray, first: int) -> None:
    """Lay the mines uniformly over the cells that the first-click rule does not spare."""
    laid = 0
    while laid < rules.mines:
        cell = below(game, len(clues))
        spared = rules.spare >= SPARE_CELL and cell == first
        if rules.spare == SPARE_AREA:
            for side in range(8):
                spared |= rules.neighbours[first, side] == cell
        if spared or clues[cell] == MINE:
            continue
        clues[cell] = MINE
        laid += 1
        for side in range(8):
            neighbour = rules.neighbours[cell, side]
            if neighbour != NO_CELL and clues[neighbour] != MINE:
                clues[neighbour] += 1


@kernel
def click(
    rules: Rules,
    game: Record,
    clues: np.ndarray,
    shown: np.ndarray,
    cell: int,
    events: Record,
    stack: np.ndarray,
) -> None:
    """Play one click and report its events. `stack` is scratch space for the flood fill."""
    if game.clicks == 0 and rules.spare != SPARE_NOTHING:
        lay_mines(rules, game, clues, cell)
    game.clicks += 1
    safe_cells = len(clues) - rules.mines
    if shown[cell] != HIDDEN:
        events.reopen = 1
    elif clues[cell] == MINE:
        events.loss, game.blast = 1, cell
    else:
        blind = all_neighbours_hidden(rules, shown, cell)
        opened = open_area(rules, clues, shown, cell, stack)
        game.opened += opened
        events.completion = opened / safe_cells
        if game.opened == safe_cells:
            events.win = 1
        else:
            events.guess, events.progress, events.share = blind, not blind, opened / len(clues)
    events.elapsed = 1
    events.terminated = events.win + events.loss
    events.truncated = not events.terminated and game.clicks >= CLICKS_PER_CELL * len(clues)


@kernel
def all_neighbours_hidden(rules: Rules, shown: np.ndarray, cell: int) -> bool:
    for side in range(8):
        neighbour = rules.neighbours[cell, side]
        if neighbour != NO_CELL and shown[neighbour] != HIDDEN:
            return False
    return True


@kernel
def open_area(
    rules: Rules, clues: np.ndarray, shown: np.ndarray, cell: int, stack: np.ndarray
) -> int:
    """Open a safe cell and all that floods from it, and return how many that is."""
    shown[cell], stack[0] = clues[cell], cell
    opened = waiting = 1
    while waiting and rules.flood_fill:
        waiting -= 1
        cell = stack[waiting]
        if clues[cell] != 0:
            continue
        for side in range(8):
            neighbour = rules.neighbours[cell, side]
            if neighbour != NO_CELL and shown[neighbour] == HIDDEN:
                shown[neighbour], stack[waiting] = clues[neighbour], neighbour
                opened, waiting = opened + 1, waiting + 1
    return opened
