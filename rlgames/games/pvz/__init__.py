"""Plants vs. Zombies."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reward_schemes import Catalog
from reward_schemes.pvz import CATALOG
from rlgames.core.game import Game
from rlgames.core.metrics import Metric, total
from rlgames.core.settings import Settings
from rlgames.games.pvz.options import Architecture, Options

if TYPE_CHECKING:
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec

FOLDER = Path(__file__).parent


class Pvz(Game):
    """The game `pvz`. Its rules are in `rules.py`, and a player sees `observation.py`."""

    name = "pvz"
    title = "Plants vs. Zombies"
    summary = "Spend sun on plants to hold five lanes against waves of zombies."
    gymnasium_id = "rlgames/PvZ-v0"
    steps_per_second = 4
    rewards = CATALOG
    options = Options
    architecture: type[Settings] = Architecture
    presets = FOLDER / "presets.toml"
    players: Mapping[str, str] = {
        "idle": "Never plants.",
        "scripted": "Five rules of thumb: bomb, mine, block, Sunflowers, Peashooters.",
    }
    probes: Mapping[str, str] = {
        "beginner": "Plants only Sunflowers and Peashooters.",
        "staller": "Keeps the last zombies alive behind Wall-nuts.",
    }
    rivals: Mapping[Path, str] = {
        FOLDER / "pretrained" / "hybrid.safetensors": "A default run, without its search."
    }

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        wins = Metric("win_rate", total("win"), "rate")
        waves = Metric("waves", total("wave"), lowest=0)
        kills = Metric("kills", total("kill"), lowest=0, breaks_ties=True)
        ticks = Metric("ticks", total("tick"), lowest=0)
        return (waves, kills, ticks, wins) if options.endless else (wins, kills, ticks, waves)

    def evaluation_episodes(self, options: Options) -> int:
        return 500

    def catalog(self, options: Options) -> Catalog:
        return replace(CATALOG, ruled_out={"win": {}} if options.endless else {})

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.pvz.simulator import PvzSimulator

        return PvzSimulator(options)

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.games.pvz.network import build

        return build(architecture, spec)

    def player(self, name: str, options: Options) -> Player:
        from rlgames.games.pvz.scripted import PLAYERS

        return PLAYERS[name]

    def pretrained(self, options: Options) -> Path:
        return FOLDER / "pretrained" / "policy.safetensors"

    def view(self, options: Options) -> View:
        from rlgames.games.pvz.view import PvzView

        return PvzView(options)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.pvz.controls import PvzControls

        return PvzControls()


GAME = Pvz()
