"""What a board tells its player: the cells that single clues settle, and what they still need."""

from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.games.minesweeper.rules import HIDDEN, NO_CELL

UNKNOWN, SAFE, MINED = -1, 0, 1


class Position(NamedTuple):
    """What is known of a board. Each array has an entry for each cell."""

    known: np.ndarray  # Each cell is UNKNOWN, SAFE or MINED.
    needs: np.ndarray  # A clue has this many mines among its unknown neighbours.
    room: np.ndarray  # A clue has this many unknown neighbours. Other cells have 0.
    neighbours: np.ndarray
    mines: int  # The whole board has this many.


@kernel
def deduce(shown: np.ndarray, neighbours: np.ndarray, mines: int) -> Position:
    """Settle every cell that a single clue decides, until no more can be."""
    known, needs, room = shown.copy(), shown.copy(), shown.copy()
    for cell in range(len(shown)):
        known[cell], room[cell] = UNKNOWN if shown[cell] == HIDDEN else SAFE, 0
        if shown[cell] != HIDDEN:
            for side in range(8):
                other = neighbours[cell, side]
                room[cell] += other != NO_CELL and shown[other] == HIDDEN
    position, changed = Position(known, needs, room, neighbours, mines), True
    while changed:
        changed = False
        for clue in range(len(shown)):
            if room[clue] and (needs[clue] == 0 or needs[clue] == room[clue]):
                changed, state = True, MINED if needs[clue] else SAFE
                for side in range(8):
                    cell = neighbours[clue, side]
                    if cell != NO_CELL and known[cell] == UNKNOWN:
                        settle(position, cell, state)
    return position


@kernel
def settle(position: Position, cell: int, state: int) -> bool:
    """Make an unknown cell SAFE or MINED. False if a clue beside it can then not be met."""
    known, needs, room, neighbours, _ = position
    known[cell], possible = state, True
    for side in range(8):
        clue = neighbours[cell, side]
        if clue != NO_CELL and room[clue]:
            room[clue] -= 1
            needs[clue] -= state
            possible &= 0 <= needs[clue] <= room[clue]
    return possible


@kernel
def copy_of(position: Position) -> Position:
    known, needs, room, neighbours, mines = position
    return Position(known.copy(), needs.copy(), room.copy(), neighbours, mines)


@kernel
def frontier_order(position: Position) -> np.ndarray:
    """The unknown cells beside a clue, in an order that keeps few clues half decided at once."""
    known, _, room, neighbours, _ = position
    clues, order = np.empty(len(known), np.int64), np.empty(len(known), np.int64)
    left, waiting, clue_count, length = room.copy(), known.copy(), 0, 0
    for clue in range(len(known)):
        if room[clue]:
            clues[clue_count] = clue
            clue_count += 1
    while True:
        best, lowest = NO_CELL, 99
        for index in range(clue_count):
            clue = clues[index]
            rank = left[clue]
            if left[clue] == room[clue]:  # Clues that are partly decided come before this one.
                rank += 8
            if left[clue] and rank < lowest:
                best, lowest = clue, rank
        if best == NO_CELL:
            return order[:length]
        for side in range(8):
            cell = neighbours[best, side]
            if cell != NO_CELL and waiting[cell] == UNKNOWN:
                waiting[cell], order[length] = SAFE, cell
                length += 1
                for other_side in range(8):
                    clue = neighbours[cell, other_side]
                    if clue != NO_CELL and room[clue]:
                        left[clue] -= 1
