"""Reinforcement learning on four games. Importing this registers their Gymnasium ids."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from rlgames.core.errors import UserError
from rlgames.games import all_games

if TYPE_CHECKING:
    from rlgames.api import audit_reward, compare_rewards, evaluate, load_policy, sweep, train

__all__ = [
    "UserError",
    "audit_reward",
    "compare_rewards",
    "evaluate",
    "load_policy",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, since `--help` imports this package too."""
    if name not in __all__:
        raise AttributeError(f"module 'rlgames' has no attribute '{name}'")
    return getattr(importlib.import_module("rlgames.api"), name)


for _game in all_games().values():
    gymnasium.register(
        _game.gymnasium_id,
        entry_point="rlgames.interop.gymnasium_env:GameEnv",
        vector_entry_point="rlgames.interop.gymnasium_env:GameVectorEnv",
        kwargs={"game": _game.name},
        # Either wrapper would hide `action_masks`. The environment enforces the order itself.
        order_enforce=False,
        disable_env_checker=True,
    )
