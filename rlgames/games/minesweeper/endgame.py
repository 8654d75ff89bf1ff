"""Exact play once few layouts are left: how many of them each click can still win.

A click loses the layouts that have a mine there, and sorts the others by the clue that it shows.
Flood fill changes nothing, since it opens only cells that are then known to be safe.
"""

import math
from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.randomness import derive
from rlgames.games.minesweeper.position import MINED, SAFE, UNKNOWN, Position, frontier_order
from rlgames.games.minesweeper.probabilities import Odds
from rlgames.games.minesweeper.rules import MINE, NO_CELL

MOST_LAYOUTS, MOST_CELLS = 5000, 64
WORK = 12_000_000  # A search gives up after reading this many clues.


class Search(NamedTuple):
    """The state of one endgame search, with a memo of the sets of layouts that it has solved."""

    clues: np.ndarray  # (layouts, cells): what each cell would show, or MINE.
    # The memo is a hash table of sets of layouts, in which a newer set may replace an older one.
    keys: np.ndarray
    wins: np.ndarray  # The layouts that can be won in each set, negated if only an upper bound.
    work: np.ndarray  # Its one entry is the work that is left.


def win_chances(
    position: Position, odds: Odds, hidden: np.ndarray, within: float, work: int = WORK
) -> np.ndarray | None:
    """The exact chance of winning after the best click, and after those `within` a share of it.

    Other cells get NaN. The result is None if the search would take more than `work`.
    """
    cells = np.flatnonzero(hidden & (position.known != MINED))
    if not (0 < len(cells) <= MOST_CELLS and -1 < odds.log_layouts < math.log(MOST_LAYOUTS)):
        return None
    frontier = frontier_order(position)
    order = np.append(frontier, np.setdiff1d(np.flatnonzero(position.known == UNKNOWN), frontier))
    mines = position.mines - int((position.known == MINED).sum())
    clues = list_layouts(position, order, cells, mines, work)
    if not len(clues):
        return None
    places = 1 << min(work // 400, len(clues) ** 2).bit_length()
    search = Search(
        clues, np.zeros(places, np.uint64), np.empty(places, np.int64), np.array([work])
    )
    layouts, columns = np.arange(len(clues)), np.argsort((clues == MINE).sum(axis=0), kind="stable")
    chances, best = np.full(len(hidden), np.nan), 0
    for column in columns:
        if (wins := wins_after(search, layouts, column, best)) > best:
            chances[cells[column]], best = wins / len(clues), wins
        if search.work[0] < 0:
            return None
    # The others come second, so that asking for them never changes which is best.
    search.work[0], to_beat = work, int(best * (1 - within))
    if not within:
        return chances
    for column in columns:
        wins = wins_after(search, layouts, column, to_beat)
        if wins > to_beat and search.work[0] >= 0:
            chances[cells[column]] = wins / len(clues)
    return chances


@kernel
def list_layouts(
    position: Position, order: np.ndarray, cells: np.ndarray, mines: int, work: int
) -> np.ndarray:
    """The clues of `cells` in every layout, less the known mines. Empty if that is too hard."""
    neighbours, needs, room = position.neighbours, position.needs.copy(), position.room.copy()
    clues, found = np.empty((MOST_LAYOUTS, len(cells)), np.int8), 0
    trial, depth = np.zeros(len(needs), np.int8), 0  # A trial is 0, or 1 + the state tried.
    while depth >= 0:
        work -= 16
        if work < 0 or found == MOST_LAYOUTS:
            return clues[:0]
        if depth == len(order):
            for column in range(len(cells)):
                clue = 0
                for side in range(8):
                    other = neighbours[cells[column], side]
                    clue += other != NO_CELL and trial[other] == 1 + MINED
                clues[found, column] = MINE if trial[cells[column]] == 1 + MINED else clue
            found, depth = found + 1, depth - 1
            continue
        # Each visit moves a cell on: from untried to safe, to mined, and back to untried.
        cell = order[depth]
        trial[cell] = (trial[cell] + 1) % 3
        decided = (trial[cell] == 1 + SAFE) - (trial[cell] == 0)
        laid = (trial[cell] == 1 + MINED) - (trial[cell] == 0)
        mines -= laid
        possible = 0 <= mines < len(order) - depth
        for side in range(8):
            clue = neighbours[cell, side]
            if clue != NO_CELL and position.room[clue]:
                room[clue] -= decided
                needs[clue] -= laid
                possible &= 0 <= needs[clue] <= room[clue]
        if trial[cell] == 0:
            depth -= 1
        elif possible:
            depth += 1
    return clues[:found]


@kernel
def wins_after(search: Search, layouts: np.ndarray, cell: int, to_beat: int) -> int:
    """The layouts won by the best play after a click. Exact only if that exceeds `to_beat`."""
    clues, keys, memo, work = search
    sizes, wins = np.zeros(MINE + 1, np.int64), 0
    for layout in layouts:
        sizes[clues[layout, cell]] += 1
    unsearched = len(layouts) - sizes[MINE]
    for clue in range(MINE):
        if wins + unsearched <= to_beat or work[0] < 0:
            break
        unsearched -= sizes[clue]
        if sizes[clue] < 2:
            wins += sizes[clue]
            continue
        group, size, key = np.empty(sizes[clue], np.int64), 0, np.uint64(0)
        work[0] -= len(layouts)
        for layout in layouts:
            if clues[layout, cell] == clue:
                group[size], key = layout, key + derive(np.uint64(0), layout)
                size += 1
        place = np.int64(key) & (len(keys) - 1)
        # If this group wins no more than this, the click cannot beat `to_beat` whatever follows.
        too_few = to_beat - wins - unsearched
        if keys[place] != key or -memo[place] > max(0, too_few):
            work[0] -= (size + 8) * clues.shape[1]
            survivors, best = informative_survivors(clues, group), max(1, too_few)
            while True:
                safest = int(survivors.argmax())
                if survivors[safest] <= best:
                    break
                best = max(best, wins_after(search, group, safest, best))
                if survivors[safest] == size:  # A safe click never hurts.
                    break
                survivors[safest] = 0
            keys[place], memo[place] = key, best if best > too_few else -best
        wins += abs(memo[place])
    return wins


@kernel
def informative_survivors(clues: np.ndarray, layouts: np.ndarray) -> np.ndarray:
    """In how many layouts each cell is safe; but 0 if it can show only one clue."""
    survivors, seen = np.zeros(clues.shape[1], np.int64), np.zeros(clues.shape[1], np.int64)
    for layout in layouts:
        for cell in range(len(seen)):
            survivors[cell] += clues[layout, cell] != MINE
            seen[cell] |= 1 << clues[layout, cell]
    for cell in range(len(seen)):
        shown = seen[cell] & ~(1 << MINE)
        if shown & (shown - 1) == 0:  # At most one bit is set.
            survivors[cell] = 0
    return survivors
