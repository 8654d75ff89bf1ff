"""Reinforcement learning on four games. Importing this registers their Gymnasium ids."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.lifetime import command
from rlgames.core.metrics import Metric, total
from rlgames.core.settings import Settings, setting
from rlgames.core.simulator import Observation, Simulator, event_type
from rlgames.games import all_games
from rlgames.games.protocols import HasGymnasiumId

if TYPE_CHECKING:
    from rlgames.api.audits import audit_reward
    from rlgames.api.media import export, play, render_video
    from rlgames.api.players import evaluate, load_policy
    from rlgames.api.reports import list_runs, plot, report
    from rlgames.api.studies import compare_rewards, sweep
    from rlgames.api.training import load_run, train
    from rlgames.core.learner import Learner
    from rlgames.core.player import Player, explore

__all__ = [
    "Game",
    "Learner",
    "Metric",
    "Observation",
    "Player",
    "Settings",
    "Simulator",
    "UserError",
    "audit_reward",
    "compare_rewards",
    "evaluate",
    "event_type",
    "explore",
    "export",
    "list_runs",
    "load_policy",
    "load_run",
    "play",
    "plot",
    "render_video",
    "report",
    "setting",
    "sweep",
    "total",
    "train",
]
_HOMES = {
    "api.audits": ["audit_reward"],
    "api.media": ["export", "play", "render_video"],
    "api.players": ["evaluate", "load_policy"],
    "api.reports": ["list_runs", "plot", "report"],
    "api.studies": ["compare_rewards", "sweep"],
    "api.training": ["load_run", "train"],
    "core.learner": ["Learner"],
    "core.player": ["Player", "explore"],
}


def __getattr__(name: str) -> Any:
    """What needs numba or pandas loads on first use, since `--help` imports this package too."""
    for module, names in _HOMES.items():
        if name in names:
            found = getattr(importlib.import_module(f"rlgames.{module}"), name)
            # Each call of the API closes the environments that it has opened.
            globals()[name] = command()(found) if module.startswith("api.") else found
            return globals()[name]
    raise AttributeError(f"module 'rlgames' has no attribute '{name}'")


for _game in all_games().values():
    if not isinstance(_game, HasGymnasiumId):
        continue
    gymnasium.register(
        _game.gymnasium_id,
        entry_point="rlgames.interop.gymnasium_env:GameEnv",
        vector_entry_point="rlgames.interop.gymnasium_env:GameVectorEnv",
        kwargs={"game": _game.name},
        # Either wrapper would hide `action_masks`. The environment enforces the order itself.
        order_enforce=False,
        disable_env_checker=True,
    )
