"""Ways to play badly on purpose, with which `audit-reward` probes a reward."""

import numpy as np

from rlgames.core.player import Player, RandomPlayer, Turn, best_legal
from rlgames.games.minesweeper.rules import HIDDEN
from rlgames.games.minesweeper.solver import Solver


def _hidden(turn: Turn) -> np.ndarray:
    return turn.observations.reshape(turn.masks.shape) == HIDDEN


class Guesser(RandomPlayer):
    """Random among the hidden cells, even where others are legal."""

    def act(self, turn: Turn) -> np.ndarray:
        return super().act(turn._replace(masks=_hidden(turn)))


class Quitter(Solver):
    """Clicks the likeliest mine."""

    def act(self, turn: Turn) -> np.ndarray:
        return best_legal(-self.values(turn), _hidden(turn))


class Repeater(Player):
    """Clicks the first legal cell: without masking, the same one for ever."""

    def act(self, turn: Turn) -> np.ndarray:
        return turn.masks.argmax(axis=1)
