"""Minesweeper over a batch. An observation is the board as shown: a clue, or -1 where hidden."""

import numpy as np
from gymnasium.spaces import Box

from reward_schemes import Events
from reward_schemes.minesweeper import CATALOG
from rlgames.core.kernels import kernel
from rlgames.core.randomness import derive
from rlgames.core.simulator import Observation, Simulator, Symmetries, event_type
from rlgames.games.minesweeper import rules
from rlgames.games.minesweeper.options import Options
from rlgames.games.minesweeper.rules import HIDDEN, MINE, NO_CELL, Rules, click, lay_mines
from rlgames.games.minesweeper.solver import Solver
from rlgames.games.minesweeper.teacher import Teacher
from rlgames.learners.teaching import Examples

SPARES = {"any": rules.SPARE_NOTHING, "safe": rules.SPARE_CELL, "zero": rules.SPARE_AREA}


class MinesweeperSimulator(Simulator):
    """Also gives labels, exact odds, a teacher's examples and symmetries for training."""

    event_type = event_type(CATALOG)
    hashes_seeds = True

    def __init__(self, options: Options) -> None:
        board = options.size
        self.shape, self.has_masks = (board.height, board.width), options.masking
        self.observation_space = Box(HIDDEN, 8, self.shape, np.int8)
        self.action_count = board.cells
        self.state_type = rules.state_type(board.cells)
        neighbours = rules.neighbour_table(board.width, board.height)
        self.rules = Rules(neighbours, board.mines, SPARES[options.first_click], options.flood_fill)
        self.solver, self.teacher = Solver(options), Teacher(options)

    def start(self, seeds: np.ndarray) -> np.ndarray:
        state = np.zeros(len(seeds), self.state_type)
        state["shown"] = HIDDEN
        _start(self.rules, state["game"], state["clues"], seeds)
        return state

    def observe(self, state: np.ndarray) -> Observation:
        shown = state["shown"].copy()
        masks = shown == HIDDEN if self.has_masks else np.ones(shown.shape, bool)
        return Observation(shown.reshape(-1, *self.shape), masks)

    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        _advance(self.rules, state["game"], state["clues"], state["shown"], actions, events)

    def labels(self, state: np.ndarray) -> np.ndarray:
        return (state["shown"] == HIDDEN) & (state["clues"] != MINE)

    def odds(self, state: np.ndarray) -> np.ndarray:
        return np.array([self.solver.safety(board) for board in state["shown"]])

    def examples(self, key: np.uint64, number: int, size: int) -> Examples[np.ndarray]:
        return self.teacher.examples(key, number, size)

    def symmetries(self) -> Symmetries:
        grid = np.arange(self.action_count).reshape(self.shape)
        grids = [grid, grid[::-1], grid[:, ::-1], grid[::-1, ::-1]]
        if self.shape[0] == self.shape[1]:
            grids += [each.T for each in grids]
        sources = np.array([each.ravel() for each in grids])
        return Symmetries(sources, sources.argsort(axis=1))


@kernel
def _start(board: Rules, games: np.ndarray, clues: np.ndarray, seeds: np.ndarray) -> None:
    for row, game in enumerate(games):
        game.rng, game.blast = derive(seeds[row], 0), NO_CELL
        if board.spare == rules.SPARE_NOTHING:
            lay_mines(board, game, clues[row], NO_CELL)


@kernel
def _advance(
    board: Rules,
    games: np.ndarray,
    clues: np.ndarray,
    shown: np.ndarray,
    actions: np.ndarray,
    events: Events,
) -> None:
    stack = np.empty(clues.shape[1], np.int64)
    for row, game in enumerate(games):
        click(board, game, clues[row], shown[row], actions[row], events[row], stack)
