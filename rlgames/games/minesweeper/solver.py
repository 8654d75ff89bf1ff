"""The solver, which reads the board as shown and the number of mines, and nothing else.

Its work is bounded by counts and never by time, so the same board always gets the same move.
"""

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.player import Player, Turn
from rlgames.games.minesweeper import endgame
from rlgames.games.minesweeper.lookahead import ROUNDING, guess_scores
from rlgames.games.minesweeper.options import Options
from rlgames.games.minesweeper.position import SAFE, Position, deduce
from rlgames.games.minesweeper.probabilities import count_layouts
from rlgames.games.minesweeper.rules import HIDDEN, NO_CELL, neighbour_table

OPENING_WORK = 40 * endgame.WORK  # Every game starts alike, so this is spent only once.
REMEMBERED_GUESSES = 2**14  # Small boards meet the same few positions again and again.


class Solver(Player):
    """Clicks a safe cell if there is one, and otherwise the guess with the best score."""

    value_name = "chance of safety"

    def __init__(self, options: Options) -> None:
        self.size, self.mines = options.size, options.size.mines
        self.first_click = options.first_click
        self.neighbours = neighbour_table(self.size.width, self.size.height)
        self.guesses: dict[bytes, int] = {}

    def act(self, turn: Turn) -> np.ndarray:
        return np.array([self.choose(board) for board in turn.observations])

    def values(self, turn: Turn) -> np.ndarray:
        return np.array([self.safety(board) for board in turn.observations])

    def choose(self, board: np.ndarray) -> int:
        """The cell to click on one board."""
        shown = _flat(board)
        cell = _safe_cell(shown, self.neighbours, self.mines)
        return self._guess(shown) if cell == NO_CELL else cell

    def safety(self, board: np.ndarray) -> np.ndarray:
        """Each cell's chance of being safe."""
        if self.first_click != "any" and (board == HIDDEN).all():
            return np.ones(board.size)
        return 1 - count_layouts(self._position(board)).chances

    def scores(self, board: np.ndarray, within: float = 0.1) -> np.ndarray:
        """How good each candidate click is, and NaN for the other cells.

        Safe cells, if there are any, are the only candidates and have the score 1. In the endgame a
        score is the exact chance of winning. Before that, scores can be compared only within
        one board. A cell that cannot come `within` that share of the best may be left out.
        """
        hidden, position = _flat(board) == HIDDEN, self._position(board)
        if hidden.all():
            return self._opening_scores(within)
        odds = count_layouts(position)
        if (safe := hidden & (odds.chances == 0)).any():
            return np.where(safe, 1.0, np.nan)
        if not odds.exact or odds.chances[hidden].min() > 1 - ROUNDING:
            return np.where(hidden, 1 - odds.chances, np.nan)
        exact = endgame.win_chances(position, odds, hidden, within)
        return guess_scores(position, odds, within) if exact is None else exact

    def _position(self, board: np.ndarray) -> Position:
        return deduce(_flat(board), self.neighbours, self.mines)

    def _guess(self, shown: np.ndarray) -> int:
        """The cell with the best score, on a board that has no safe cell."""
        if (key := shown.tobytes()) not in self.guesses:
            if len(self.guesses) == REMEMBERED_GUESSES:
                self.guesses.clear()
            self.guesses[key] = int(np.nanargmax(self.scores(shown, 0)))
        return self.guesses[key]

    def _opening_scores(self, within: float) -> np.ndarray:
        """Score the first click by search on a small board, and by a rule of thumb on others."""
        width, height, mines = self.size
        blank, scores = np.full(self.size.cells, HIDDEN), np.full(self.size.cells, np.nan)

        def solve(board: np.ndarray, within: float, work: int) -> np.ndarray | None:
            position = self._position(board)
            odds = count_layouts(position)
            return endgame.win_chances(position, odds, board == HIDDEN, within, work)

        if self.first_click != "zero":
            if (chances := solve(blank, within, OPENING_WORK)) is not None:
                if self.first_click == "safe":  # Layouts with a mine under the click never occur.
                    return chances / (1 - mines / len(blank))
                return chances
            scores[0] = 1  # A corner is the likeliest cell to open an area.
            return scores
        for cell in range(len(blank)):
            board = np.where(np.arange(len(blank)) == cell, 0, blank)
            if (chances := solve(board, 0, OPENING_WORK // len(blank))) is None:
                scores[:] = np.nan  # An area is certain to open, and is larger a little way in.
                scores[min(3, height // 4) * width + min(3, width // 4)] = 1
                break
            scores[cell] = np.nanmax(chances)
        return scores


def _flat(board: np.ndarray) -> np.ndarray:
    """A flat copy that always has the same type, so that each kernel compiles only once."""
    return board.astype(np.int8).ravel()


@kernel
def _safe_cell(shown: np.ndarray, neighbours: np.ndarray, mines: int) -> int:
    """A hidden cell that is certainly safe, or NO_CELL."""
    position = deduce(shown, neighbours, mines)
    for cell in range(len(shown)):
        if shown[cell] == HIDDEN and position.known[cell] == SAFE:
            return cell
    chances = count_layouts(position).chances
    for cell in range(len(shown)):
        if shown[cell] == HIDDEN and chances[cell] == 0:
            return cell
    return NO_CELL
