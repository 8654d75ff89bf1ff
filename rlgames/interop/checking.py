"""Checking that an exported network chooses the same actions as the player that it came from."""

from contextlib import closing

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.player import ExploringPlayer, Turn
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.runs.lineup import Lineup

GAMES, STEPS = 16, 64
TIE = 1e-4  # Preferences this close count as equal, since two runtimes may round differently.


def sample_positions(lineup: Lineup) -> Turn:
    """Positions from the games of the lineup's first player, with a few random moves."""
    named, turns = lineup.players[0], []
    explorer = ExploringPlayer(named.player, 0.05)
    with closing(lineup.game.simulator(named.options)) as simulator:
        rollout = Rollout.of(explorer, simulator, lineup.reward, Stream.EVALUATION, 0, GAMES)
        for _ in range(STEPS):
            turn = rollout.turn()
            turns.append(turn.select(np.arange(len(turn.keys))))  # This copies the arrays.
            rollout.step(explorer.act(turns[-1]))
    return Turn._make(map(np.concatenate, zip(*turns, strict=True)))._replace(plans=None)


def require_same_actions(
    what: str, preferences: np.ndarray, exported_actions: np.ndarray, own_actions: np.ndarray
) -> None:
    """Refuse an export whose actions are not the player's, unless its `preferences` tie them."""
    rows = np.arange(len(preferences))
    own, exported = preferences[rows, own_actions], preferences[rows, exported_actions]
    if not np.allclose(own, exported, TIE, TIE):
        raise UserError(f"{what} chooses other actions than the player, and was not kept")
