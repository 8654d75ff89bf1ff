"""Guessing when too many layouts are left to search: look one click ahead.

A guess's score is about its chance of surviving both this click and the next. The method is that
of David Hill's JSMinesweeper.
"""

import math

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.games.minesweeper.position import MINED, SAFE, UNKNOWN, Position, copy_of, settle
from rlgames.games.minesweeper.probabilities import Odds, count_layouts
from rlgames.games.minesweeper.rules import NO_CELL

WORK = 10_000_000  # One stage of a guess begins no new count of layouts after this much work.
ROUNDING = 1e-9
RUNNER_UP = 0.2  # The second safest cell has this weight in the safety of the next click.
PROGRESS = 0.01  # A position with a safe cell gets this bonus.
DEAD = 0.1  # This scales the score of a cell that can show only one clue, and so can always wait.
FAR_CANDIDATES = 4  # Cells far from every clue are much alike, so only this many are tried.
MOST_WALLS = 2  # A coin toss that needs more unknown mines around it is too unlikely to count.
EAST, SOUTH, SOUTH_EAST = 4, 6, 7  # These are columns of the neighbour table.


def guess_scores(position: Position, odds: Odds, within: float) -> np.ndarray:
    """The score of each candidate, and NaN for other cells. It needs a board with no safe cell."""
    chances, position = odds.chances, copy_of(position)
    for cell in np.flatnonzero((position.known == UNKNOWN) & (chances > 1 - ROUNDING)).tolist():
        settle(position, cell, MINED)
    toss_losses, forced = coin_tosses(position, odds)
    upper_bounds = (1 - chances) * (1 + toss_losses) * (1 + PROGRESS)
    cells = candidates(
        position, forced > 0 if forced.any() else position.known == UNKNOWN, upper_bounds
    )
    scores, best, work = np.full(len(chances), np.nan), 0.0, 0
    for cell in cells:
        if upper_bounds[cell] < best * (1 - within) or work > WORK:
            break
        safety, clues, spent = look_ahead(position, odds, cell)
        scores[cell] = safety * (1 + toss_losses[cell]) * (1 if clues > 1 else DEAD)
        best, work = max(best, scores[cell]), work + spent
    return scores


def candidates(position: Position, allowed: np.ndarray, upper_bounds: np.ndarray) -> np.ndarray:
    """The cells to try, by falling upper bound, and then by fewest unknown neighbours."""

    def beside(cells: np.ndarray) -> np.ndarray:
        return np.append(cells, False)[position.neighbours].sum(axis=1)

    unknown = position.known == UNKNOWN
    frontier, around = unknown & (beside(position.room > 0) > 0), beside(unknown)
    cells = np.flatnonzero(allowed)
    cells = cells[np.lexsort((around[cells], -upper_bounds[cells].round(9)))]
    far = ~frontier[cells] & (beside(frontier)[cells] == 0)
    return cells[~far | (far.cumsum() <= FAR_CANDIDATES)]


@kernel
def look_ahead(position: Position, odds: Odds, cell: int) -> tuple[float, int, int]:
    """Try each clue that a click on `cell` could show.

    Return the chance of surviving this click and the next, the count of clues, and the work.
    """
    after = copy_of(position)
    settle(after, cell, int(np.int64(SAFE)))
    for side in range(8):
        other = after.neighbours[cell, side]
        after.room[cell] += other != NO_CELL and after.known[other] == UNKNOWN
    score, clues, work, rest = 0.0, 0, 0, 1 - odds.chances[cell]
    for needed in range(after.room[cell] + 1):
        after.needs[cell] = needed
        outcome = count_layouts(after)
        chance = min(rest, math.exp(outcome.log_layouts - odds.log_layouts))
        work += outcome.work
        if chance > 0:
            score += chance * next_click_safety(after, outcome.chances)
            clues, rest = clues + 1, rest - chance
        if rest < ROUNDING:
            break
    return score, clues, work


@kernel
def next_click_safety(position: Position, chances: np.ndarray) -> float:
    """How safe the next click is, among those that would reveal something."""
    best = second = 0.0
    for cell in range(len(chances)):
        safety = 1 - chances[cell]
        if (
            position.known[cell] == UNKNOWN
            and safety > second
            and is_informative(position, chances, cell)
        ):
            best, second = max(best, safety), min(best, safety)
    if best < ROUNDING:  # Nothing is left to learn, so the game is won or down to luck.
        best = 1.0
        for chance in chances:
            if is_uncertain(chance):
                best = 0.5
    blend = best + RUNNER_UP * ((second if second > ROUNDING else best) - best)
    return blend * (1 + PROGRESS) if best == 1 else blend


@kernel
def is_uncertain(chance: float) -> bool:
    return ROUNDING < chance < 1 - ROUNDING


@kernel
def is_informative(position: Position, chances: np.ndarray, cell: int) -> bool:
    """Whether a cell's clue would say anything new.

    It would not if it has no uncertain neighbours, or the same ones as a clue beside it.
    """
    neighbours, uncertain = position.neighbours, 0
    for side in range(8):
        other = neighbours[cell, side]
        uncertain += other != NO_CELL and is_uncertain(chances[other])
    for side in range(8):
        clue = neighbours[cell, side]
        if clue == NO_CELL or position.room[clue] <= uncertain:
            continue
        its = shared = 0
        for its_side in range(8):
            other = neighbours[clue, its_side]
            if other != NO_CELL and other != cell and is_uncertain(chances[other]):
                its += 1
                for own_side in range(8):
                    shared += neighbours[cell, own_side] == other
        if its == shared == uncertain:
            return False
    return uncertain > 0


@kernel
def coin_tosses(position: Position, odds: Odds) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's share in the losses to coin tosses, and whether it is best opened at once.

    One mine in a pair of cells, or two on a diagonal of a square, can lie either way. If every
    cell that could tell which is a mine (a wall), the player must toss a coin. Surviving a click on
    one of these cells or walls removes that loss. A cell that is a mine only in such a toss risks
    nothing that waiting would save.
    """
    known, neighbours = position.known, position.neighbours
    toss_losses, forced = np.zeros(len(known)), np.zeros(len(known), np.int8)
    balance, cells, work = np.zeros(len(known), np.int8), np.zeros(4 + 32, np.int64), 0
    for first in range(len(known)):
        east, south = neighbours[first, EAST], neighbours[first, SOUTH]
        corner = neighbours[first, SOUTH_EAST]
        for second, size in ((east, 2), (south, 2), (east, 4)):
            # In the layout that is tried, the cells at even places are the mined ones.
            cells[0], cells[1], cells[2], cells[3] = first, second, corner, south
            possible = work <= WORK
            for index in range(size):
                possible &= cells[index] != NO_CELL and known[cells[index]] == UNKNOWN
            if not possible:
                continue
            length = add_walls(position, cells, size, balance)
            if not size <= length <= size + MOST_WALLS:
                continue
            toss = copy_of(position)
            for index in range(length):
                state = SAFE if index < size and index % 2 else MINED
                possible &= settle(toss, cells[index], state)
            if not possible:
                continue
            outcome = count_layouts(toss)
            loss = math.exp(outcome.log_layouts - odds.log_layouts) if outcome.exact else 0.0
            work += outcome.work
            for index in range(length):
                toss_losses[cells[index]] += loss
                if index < size and loss > odds.chances[cells[index]] * (1 - ROUNDING):
                    forced[cells[index]] = 1
    return toss_losses, forced


@kernel
def add_walls(position: Position, cells: np.ndarray, size: int, balance: np.ndarray) -> int:
    """Append the unknown walls to `cells`, and return the new length; 0 if a wall is safe."""
    length, possible = size, True
    for index in range(size):
        for side in range(8):
            other = position.neighbours[cells[index], side]
            if other != NO_CELL:
                balance[other] += 1 if index % 2 else -1
    for index in range(size):
        balance[cells[index]] = 0
    for index in range(size):
        for side in range(8):
            other = position.neighbours[cells[index], side]
            if other != NO_CELL and balance[other]:
                balance[other], cells[length] = 0, other
                length += position.known[other] == UNKNOWN
                possible &= position.known[other] != SAFE
    return length if possible else 0
