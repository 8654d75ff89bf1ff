"""The games. Each subfolder is one, and exposes it as `GAME`."""

import importlib
import pkgutil

from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.game import Game

__all__ = ["Game", "all_games", "find_game"]


def all_games() -> dict[str, Game]:
    folders = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return {name: importlib.import_module(f"{__name__}.{name}").GAME for name in folders}


def find_game(name: str) -> Game:
    games = all_games()
    if name not in games:
        raise UserError(unknown("game", name, games))
    return games[name]
