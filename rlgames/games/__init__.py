"""The games. Each subfolder is one, and exposes it as `GAME`."""

import importlib
import pkgutil
from typing import Any

from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.outside import instance_of, outside
from rlgames.core.references import Code


def all_games() -> dict[str, Game]:
    folders = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return {name: importlib.import_module(f"{__name__}.{name}").GAME for name in folders}


def find_game(choice: Any) -> Game:
    """A built-in game by its name, or the user's own."""
    games = all_games()
    if isinstance(choice, str) and choice in games:
        return games[choice]
    code = outside(choice, "rlgames.games")
    if not isinstance(code, Code):
        raise UserError(unknown("game", code, games))
    game = instance_of(Game, code, "name", "rewards")
    if games.get(game.name, game) is not game:
        raise UserError(f"{code} needs a name of its own, since {game.name} is a built-in game")
    return game
