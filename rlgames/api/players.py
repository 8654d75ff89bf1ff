"""Measuring players, and loading them."""

from typing import Any

import pandas as pd

from rlgames.api.arguments import (
    Location,
    as_choice,
    as_path,
    as_table,
    print_notes,
)
from rlgames.core.errors import UserError
from rlgames.experiments import evaluate as evaluation
from rlgames.games import find_game
from rlgames.interop.policy import Policy
from rlgames.runs import loop
from rlgames.runs.layers import with_code
from rlgames.runs.lineup import line_up_standalone
from rlgames.runs.policy_file import PRETRAINED, game_of


def evaluate(
    game: Any,
    *players: Any,
    episodes: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    breakdown: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """A row for `random` and each player: a name, path, run, loaded policy, function or model."""
    chosen, choices = find_game(game), [as_choice(player) for player in players]
    changes = with_code(chosen, as_table(settings))
    result = evaluation.evaluate(chosen, choices, changes, episodes, seed, epsilon, breakdown)
    print_notes(result.lineup)
    frame = result.as_frame().set_index("player")
    frame.attrs = {"settings": result.settings, "notes": result.lineup.notes}
    return frame


def load_policy(path: Location, game: Any = None, **settings: Any) -> Policy:
    """A saved player as a function. `pretrained` and foreign checkpoints need their `game`."""
    file = as_path("path", path)
    if game is None and not (file and file.exists()):
        hint = f'name the game too: load_policy("{PRETRAINED}", GAME)'
        raise UserError(hint if path == PRETRAINED else f"there is no run or policy at {path}")
    if game is None and file:
        game = path.config.game if isinstance(path, loop.Run) else game_of(file)
    chosen = find_game(game)
    lineup = line_up_standalone(chosen, as_choice(path), with_code(chosen, as_table(settings)))
    print_notes(lineup)
    return Policy(lineup)
