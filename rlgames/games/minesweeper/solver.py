"""The reference player. It reads the board as shown and the number of mines, nothing else."""

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.player import Player, Turn
from rlgames.games.minesweeper.options import Options
from rlgames.games.minesweeper.probabilities import SAFE, deduce, mine_chances
from rlgames.games.minesweeper.rules import HIDDEN, NO_CELL, neighbour_table

TIE = 1e-9


class Solver(Player):
    value_name = "chance of safety"

    def __init__(self, options: Options) -> None:
        self.mines, self.first_click_is_safe = options.size.mines, options.first_click != "any"
        self.neighbours = neighbour_table(options.size.width, options.size.height)

    def act(self, turn: Turn) -> np.ndarray:
        return np.array([self.choose(board) for board in turn.observations])

    def values(self, turn: Turn) -> np.ndarray:
        return np.array([self.safety(board) for board in turn.observations])

    def choose(self, board: np.ndarray) -> int:
        return _safest_cell(board.ravel(), self.neighbours, self.mines)

    def safety(self, board: np.ndarray) -> np.ndarray:
        if self.first_click_is_safe and (board == HIDDEN).all():
            return np.ones(board.size)
        return 1 - mine_chances(board.ravel(), self.neighbours, self.mines)


@kernel
def _safest_cell(shown: np.ndarray, neighbours: np.ndarray, mines: int) -> int:
    known = deduce(shown, neighbours)[0]
    for cell in range(len(shown)):
        if shown[cell] == HIDDEN and known[cell] == SAFE:
            return cell
    chances = mine_chances(shown, neighbours, mines)
    lowest = chances[shown == HIDDEN].min()
    # Among equals, the cell with the fewest hidden neighbours gives the most telling clue.
    best, fewest = NO_CELL, 9
    for cell in range(len(shown)):
        if shown[cell] != HIDDEN or chances[cell] > lowest + TIE:
            continue
        hidden = 0
        for neighbour in neighbours[cell]:
            hidden += neighbour != NO_CELL and shown[neighbour] == HIDDEN
        if hidden < fewest:
            best, fewest = cell, hidden
    return best
