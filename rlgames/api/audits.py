"""The audit."""

from typing import Any

import pandas as pd

from reward_schemes import RewardScheme
from rlgames.api.arguments import (
    Location,
    as_layers,
)
from rlgames.experiments import audit
from rlgames.games import find_game


def audit_reward(
    game: Any, reward: Location | RewardScheme, *, episodes: int | None = None, **settings: Any
) -> pd.DataFrame:
    """A row for each player of the panel, worst first. `frame.attrs` has the findings."""
    chosen = find_game(game)
    result = audit.audit_reward(chosen, as_layers(chosen, {**settings, "reward": reward}), episodes)
    frame = pd.DataFrame(player.as_row() for player in result.players).set_index("player")
    frame.attrs = {key: result.as_json()[key] for key in ("findings", "unconditional")}
    return frame
