"""The audit."""

from typing import Any

import pandas as pd

from reward_schemes import RewardScheme
from rlgames.api.arguments import Location, as_choice, as_layers, as_path, as_text
from rlgames.experiments.audit import run
from rlgames.games import find_game


def audit_reward(
    game: Any,
    reward: Location | RewardScheme,
    *players: Any,
    quick: bool = False,
    minutes: float | None = None,
    out: Location | None = None,
    episodes: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each player, worst first. `frame.attrs` has the verdict, findings and repair."""
    chosen = find_game(game)
    named = {"quick": quick, "minutes": minutes, "episodes": episodes}
    named = {**{key: value for key, value in named.items() if value}, **settings}
    arguments = [*map(_as_typed, (game, reward, *players))]
    arguments += [f"{key}={_as_typed(value)}" for key, value in named.items()]
    audit = run.audit_reward(
        chosen,
        as_layers(chosen, {**settings, "reward": reward}),
        [as_choice(player) for player in players],
        episodes=episodes,
        quick=quick,
        minutes=minutes,
        out=as_path("out", out),
        command=f"rlgames.audit_reward({', '.join(arguments)})",
    )
    frame = pd.DataFrame([player.as_row() for player in audit.players] or {"player": []})
    frame = frame.set_index("player")
    frame.attrs = audit.as_json()
    return frame


def _as_typed(value: Any) -> str:
    return getattr(value, "__name__", None) or repr(as_text(value))
