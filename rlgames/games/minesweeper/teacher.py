"""Examples for imitation: positions from the solver's games, with its odds and its choices.

Most positions have a safe cell that one clue gives away, and teach little. Few of them are kept.
"""

import functools
from collections.abc import Iterator

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.randomness import generator
from rlgames.games.minesweeper.options import NAMED_BOARDS, Board, Options, parse_board
from rlgames.games.minesweeper.position import SAFE, deduce
from rlgames.games.minesweeper.rules import (
    GAME,
    HIDDEN,
    MINE,
    SPARE_AREA,
    SPARE_CELL,
    Rules,
    lay_mines,
    open_area,
)
from rlgames.games.minesweeper.solver import Solver
from rlgames.learners.teaching import Examples

OBVIOUS_SHARE = 0.06  # This share of obvious positions, and of blank boards, is kept.
ODD_START_SHARE = 0.2  # This share of the games begins at a random cell.
WITHIN = 0.06  # Guesses within this share of the best are scored, and the others count as 0.

# Positions are made in pools, each of one board and large enough for BATCHES batches. Making a
# position costs about as much as learning from it. So batches are drawn from the latest pools, and
# each position is shown about SHOWINGS times, mirrored and turned at random.
BATCHES, SHOWINGS, LATEST_POOLS, MOST_POSITIONS = 4, 3, 48, 64

# Under `mixed_boards`, a board is a named one, or else has these sides and densities of mines.
NAMED_SHARE, FLOODED_SHARE = 0.4, 0.97
WIDTHS, HEIGHTS, DENSITIES = (6, 7, 9, 11, 14, 18), (5, 6, 8, 10, 13), (0.07, 0.19, 0.29)
FEWEST_MINES = 4  # With fewer, the solver searches a small board for seconds.


class Teacher:
    """Makes batches of examples, each of which follows from its key and number alone."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.pool = functools.lru_cache(2 * LATEST_POOLS)(self._pool)
        self.solver = functools.lru_cache(1)(Solver)  # A solver remembers its opening move.

    def examples(self, key: np.uint64, number: int, cells: int) -> Examples[np.ndarray]:
        """Batch `number` of `key`, with about this many cells over all its positions."""
        random, newest = generator(key, 2 * number), number // (BATCHES * SHOWINGS)
        pool = int(random.integers(max(0, newest - LATEST_POOLS), newest + 1))
        board, positions = self.pool(key, pool, cells)
        batch = random.choice(positions, len(positions) // BATCHES, replace=False)
        # Mirror the boards along each of their two axes, and transpose them, each at random.
        batch = np.flip(batch, tuple(2 + np.flatnonzero(random.integers(2, size=2))))
        batch = batch.swapaxes(2, 3) if random.integers(2) else batch
        clues, chances, scores = batch.reshape(len(batch), 3, -1).swapaxes(0, 1)
        mines = np.full(len(batch), board.mines, np.float32)
        frames = np.ascontiguousarray(batch[:, :1], np.int8)
        return Examples(frames, mines, clues == HIDDEN, chances.copy(), scores.copy())

    def _pool(self, key: np.uint64, number: int, cells: int) -> tuple[Board, np.ndarray]:
        """A board and its positions, as (positions, 3, height, width): clues, odds and scores."""
        random, options = generator(key, 2 * number + 1), self.options
        if options.mixed_boards:
            options = Options(
                board=str(_draw_board(random)), flood_fill=random.random() < FLOODED_SHARE
            )
        solver, board = self.solver(options), options.size
        spare = SPARE_AREA if options.first_click == "zero" else SPARE_CELL
        rules = Rules(solver.neighbours, board.mines, spare, options.flood_fill)
        count = BATCHES * int(np.clip(cells // board.cells, 1, MOST_POSITIONS))
        kept: list[np.ndarray] = []
        while len(kept) < count:
            kept += _play(rules, solver, random)
        positions = random.choice(np.array(kept, np.float32), count, replace=False)
        return board, positions.reshape(count, 3, board.height, board.width)


def _draw_board(random: np.random.Generator) -> Board:
    if random.random() < NAMED_SHARE:
        return parse_board(random.choice(list(NAMED_BOARDS)))
    width, height = int(random.choice(WIDTHS)), int(random.choice(HEIGHTS))
    mines = round(width * height * random.triangular(*DENSITIES))
    return Board(width, height, max(FEWEST_MINES, mines))


def _play(rules: Rules, solver: Solver, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Play one game, and yield the positions worth learning from.

    Where the best guess is a mine, it takes the next best, so that every game reaches its end.
    """
    cells, mines = np.arange(solver.size.cells), solver.mines
    shown, clues = np.full(len(cells), HIDDEN, np.int8), np.zeros(len(cells), np.int8)
    first = solver.choose(shown)
    if random.random() < OBVIOUS_SHARE:
        yield np.array([shown, np.full(len(cells), 1 - mines / len(cells)), cells == first])
    first = int(random.choice(cells)) if random.random() < ODD_START_SHARE else first
    game = np.zeros(1, GAME)
    game["rng"] = random.integers(2**63)
    lay_mines(rules, game[0], clues, first)
    chosen = cells == first
    while _open(rules, clues, shown, chosen) > mines:
        hidden = shown == HIDDEN
        chosen = hidden & (deduce(shown, rules.neighbours, mines).known == SAFE)
        if chosen.any() and random.random() >= OBVIOUS_SHARE:
            continue
        scores = safety = solver.safety(shown)
        chosen = hidden & (safety == 1)
        if not chosen.any():
            scores = _scores(solver, shown)
            # Among the cells that are in fact safe, take the best score, and then the best odds.
            ranks = np.where(hidden & (clues != MINE), np.nan_to_num(scores) + safety / 100, -1)
            chosen = cells == ranks.argmax()
        yield np.array([shown, safety, scores])


def _scores(solver: Solver, shown: np.ndarray) -> np.ndarray:
    """The solver's scores as shares of the best, with 0 for a cell that it passed over.

    It scores only a few of the cells that are far from every clue. If it scored any, the other far
    cells may be just as good, so they get NaN.
    """
    scores = solver.scores(shown, WITHIN)
    far = np.append(shown == HIDDEN, True)[solver.neighbours].all(axis=1)
    unknown = far & (scores[far] > 0).any()
    return np.where(np.isnan(scores) & ~unknown, 0, scores / np.nanmax(scores))


@kernel
def _open(rules: Rules, clues: np.ndarray, shown: np.ndarray, chosen: np.ndarray) -> int:
    """Open the chosen cells, and count those that are still hidden."""
    stack = np.empty(len(shown), np.int64)
    for cell in range(len(shown)):
        if chosen[cell] and shown[cell] == HIDDEN:
            open_area(rules, clues, shown, cell, stack)
    return (shown == HIDDEN).sum()
