"""Plants vs. Zombies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reward_schemes.pvz import CATALOG
from rlgames.core.game import Game
from rlgames.core.metrics import Metric, total
from rlgames.games.pvz.options import Architecture, Options

if TYPE_CHECKING:
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec


class Pvz(Game[Options]):
    name = "pvz"
    title = "Plants vs. Zombies"
    summary = "Spend sun on plants to hold five lanes against waves of zombies."
    gymnasium_id = "rlgames/PvZ-v0"
    rules_version = 1
    steps_per_second = 4
    rewards = CATALOG
    options = Options
    architecture = Architecture
    agents = ("mcts-ddqn", "dqn")
    players = {  # noqa: RUF012
        "idle": "Never plants.",
        "scripted": "Five rules of thumb: bomb, mine, block, Sunflowers, Peashooters.",
    }
    plotted_pair = ("kills", "ticks")

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        wins, waves = Metric("win_rate", total("win"), "rate"), Metric("waves", total("wave"))
        kills, ticks = Metric("kills", total("kill")), Metric("ticks", total("tick"))
        return (waves, kills, ticks, wins) if options.endless else (wins, kills, ticks, waves)

    def evaluation_episodes(self, options: Options) -> int:
        return 500

    def human_options(self, options: Options) -> Options:
        return options.model_copy(update={"decision_ticks": 1, "skip_waits": False})

    def impossible_events(self, options: Options) -> set[str]:
        return {"win"} if options.endless else set()

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.pvz.simulator import PvzSimulator

        return PvzSimulator(options)

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.games.pvz.network import build

        return build(architecture, spec)

    def player(self, name: str, options: Options) -> Player:
        return self.panel(options)[name]

    def panel(self, options: Options) -> dict[str, Player]:
        from rlgames.games.pvz.scripted import PLAYERS

        return PLAYERS

    def skills(self, options: Options) -> tuple[Metric, ...]:
        return self.metrics(options)[:2]

    def view(self, options: Options) -> View:
        from rlgames.games.pvz.view import PvzView

        return PvzView(options)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.pvz.controls import PvzControls

        return PvzControls()


GAME = Pvz()
