"""Measuring players, and loading them."""

from typing import Any

import pandas as pd

from rlgames.api.arguments import (
    Location,
    as_choice,
    as_choices,
    as_path,
    as_table,
    print_notes,
)
from rlgames.core.errors import UserError
from rlgames.experiments import evaluate as evaluation
from rlgames.games import find_game
from rlgames.interop.policy import Policy
from rlgames.reports.saved_run import SavedRun
from rlgames.runs.layers import with_code
from rlgames.runs.lineup import line_up_standalone
from rlgames.runs.policy_file import PRETRAINED, game_of
from rlgames.runs.study_folder import find_setup


def evaluate(
    game: Any,
    *players: Any,
    episodes: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    breakdown: bool = False,
    per_episode: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Measure players on the same episodes, none of which training saw.

    A player is a name, path, run, loaded policy, function or model, and `{LABEL: PLAYER}` names it.
    The table has a row for `random` and for each player, or with `per_episode` for each of their
    episodes. `breakdown` adds a column for each term of the reward.
    """
    chosen, choices = find_game(game), as_choices(players)
    changes = with_code(chosen, as_table(settings))
    result = evaluation.evaluate(chosen, choices, changes, episodes, seed, epsilon, breakdown)
    print_notes(result.lineup)
    frame = result.episodes_frame() if per_episode else result.as_frame().set_index("player")
    frame.attrs = {"settings": result.settings, "notes": result.lineup.notes}
    return frame


def load_policy(path: Location, game: Any = None, **settings: Any) -> Policy:
    """Load a saved player as a function from an observation, and any mask, to an action.

    `pretrained` and PyTorch checkpoints do not say which game they are for, so they need `game`.
    """
    file = as_path("path", path)
    if game is None and file and (setup := find_setup(file)):
        file = setup[0].player(setup[1])[0]
    if game is None and not (file and file.exists()):
        hint = f'name the game too: load_policy("{PRETRAINED}", GAME)'
        raise UserError(hint if path == PRETRAINED else f"there is no run or policy at {path}")
    if game is None and file:
        game = path.game if isinstance(path, SavedRun) else game_of(file)
    chosen = find_game(game)
    lineup = line_up_standalone(chosen, as_choice(path), with_code(chosen, as_table(settings)))
    print_notes(lineup)
    return Policy(lineup)
