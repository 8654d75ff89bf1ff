"""Minesweeper on any board."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reward_schemes import Catalog
from reward_schemes.minesweeper import CATALOG
from rlgames.core.game import Game
from rlgames.core.metrics import CAPPED, RETURN, Metric, total
from rlgames.core.settings import Settings
from rlgames.games.minesweeper.options import Architecture, Board, Options

if TYPE_CHECKING:
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec

FOLDER = Path(__file__).parent
# A board of each size has at most this many cells.
TINY_BOARD, SMALL_BOARD, MEDIUM_BOARD, EXPERT_BOARD = 16, 30, 128, 480
# The bundled Q-table was trained with this board, first click and flood fill.
TABLES_GAME = Board(4, 4, 4), "safe", True


class Minesweeper(Game):
    """The game `minesweeper`. Its rules are in `rules.py`, and its solver in `solver.py`."""

    name = "minesweeper"
    title = "Minesweeper"
    summary = "Open every safe cell, reading the counts of adjacent mines."
    gymnasium_id = "rlgames/Minesweeper-v0"
    steps_per_second = 4
    rewards = CATALOG
    options = Options
    architecture: type[Settings] = Architecture
    presets = FOLDER / "presets.toml"
    players: Mapping[str, str] = {
        "solver": "Counts exact odds, looks ahead to guess, and solves endgames."
    }
    probes: Mapping[str, str] = {
        "guesser": "Clicks any hidden cell, even where open ones are legal.",
        "quitter": "Clicks the likeliest mine.",
        "repeater": "Clicks the first legal cell: without masking, the same one for ever.",
    }

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        completion = Metric("completion", total("completion"), "share", breaks_ties=True)
        capped = () if options.masking else (CAPPED,)
        return Metric("win_rate", total("win"), "rate"), completion, RETURN, *capped

    def evaluation_episodes(self, options: Options) -> int:
        cells = options.size.cells
        if cells > EXPERT_BOARD:  # A network's work grows with both the cells and the clicks.
            return max(20, 500 * EXPERT_BOARD**2 // cells**2)
        return 20_000 if cells <= SMALL_BOARD else 2000 if cells <= MEDIUM_BOARD else 500

    def variants(self, options: Options) -> list[str]:
        cells = options.size.cells
        if cells <= SMALL_BOARD:
            return ["tiny"] if cells <= TINY_BOARD else []
        return ["medium" if cells <= MEDIUM_BOARD else "large"]

    def pretrained(self, options: Options) -> Path:
        """The bundled Q-table knows only the 4x4 game. The bundled network plays any other."""
        known = (options.size, options.first_click, options.flood_fill) == TABLES_GAME
        return FOLDER / "pretrained" / f"{'4x4' if known else 'network'}.safetensors"

    def catalog(self, options: Options) -> Catalog:
        ruled_out = {"reopen": {"masking": False}} if options.masking else {}
        return replace(CATALOG, ruled_out=ruled_out)

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.minesweeper.simulator import MinesweeperSimulator

        return MinesweeperSimulator(options)

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.games.minesweeper.network import BoardNetwork
        from rlgames.games.minesweeper.recurrent import RecurrentNetwork
        from rlgames.nn.networks import DenseNetwork

        board = options.size
        if architecture.network == "dense":
            scale = np.full(board.cells, 1 / 8)
            return DenseNetwork(spec, scale, board.cells, architecture.trunk, ())
        kind = RecurrentNetwork if architecture.network == "recurrent" else BoardNetwork
        return kind(board.mines, architecture, spec)

    def player(self, name: str, options: Options) -> Player:
        from rlgames.games.minesweeper.bad_players import Guesser, Quitter, Repeater
        from rlgames.games.minesweeper.solver import Solver

        if name in ("solver", "quitter"):
            return (Solver if name == "solver" else Quitter)(options)
        return Guesser() if name == "guesser" else Repeater()

    def view(self, options: Options) -> View:
        from rlgames.games.minesweeper.view import MinesweeperView

        return MinesweeperView(options.size)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.minesweeper.controls import MinesweeperControls

        return MinesweeperControls(options)


GAME = Minesweeper()
