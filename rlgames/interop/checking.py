"""Checking that an exported network chooses the same actions as the player that it came from."""

from contextlib import closing

import numpy as np
from gymnasium.spaces import Box

from rlgames.core.actions import part_sizes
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
    *arrays, _, _ = zip(*turns, strict=True)  # The last two fields are the plans and the space.
    return Turn._make([*map(np.concatenate, arrays), None, rollout.action_space])


def require_same_actions(
    what: str, turn: Turn, preferences: np.ndarray, exported: np.ndarray, own: np.ndarray
) -> None:
    """Refuse an export whose actions are not the player's, unless its `preferences` tie them."""
    assert turn.action_space is not None
    if isinstance(space := turn.action_space, Box):
        # Between whole numbers, the least difference in rounding moves an action by 1.
        slack = TIE * (space.high.astype(float) - space.low) + (space.dtype.kind != "f")
        agree = (abs(exported.astype(float) - own) <= slack).all()
    else:
        sizes = part_sizes(space)
        places = (each.reshape(len(own), -1) + np.cumsum(sizes) - sizes for each in (own, exported))
        own, exported = (np.take_along_axis(preferences, each, axis=1) for each in places)
        agree = np.allclose(own, exported, TIE, TIE)
    if not agree:
        raise UserError(f"{what} chooses other actions than the player, and was not kept")
