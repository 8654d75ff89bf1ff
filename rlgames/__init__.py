"""Reinforcement learning on four games. Importing this registers their Gymnasium ids."""

import gymnasium

from rlgames.games import all_games

for _game in all_games().values():
    gymnasium.register(
        _game.gymnasium_id,
        entry_point="rlgames.interop.gymnasium_env:GameEnv",
        vector_entry_point="rlgames.interop.gymnasium_env:GameVectorEnv",
        kwargs={"game": _game.name},
    )
