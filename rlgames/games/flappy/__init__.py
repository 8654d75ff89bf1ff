"""Flappy Bird, played from pixels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from reward_schemes.flappy import CATALOG
from rlgames.core.game import Game
from rlgames.core.metrics import CAPPED, Metric, Totals
from rlgames.games.flappy.options import Architecture, Options

if TYPE_CHECKING:
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec


def _pipes(totals: Totals) -> np.ndarray:
    return totals["pipe"] + totals["crash_pipe"]


class Flappy(Game[Options]):
    name = "flappy"
    title = "Flappy Bird"
    summary = "Flap through the gaps between pipes, seeing only pixels."
    gymnasium_id = "rlgames/FlappyBird-v0"
    rules_version = 1
    steps_per_second = 15
    rewards = CATALOG
    options = Options
    architecture = Architecture
    players = {"scripted": "A planner that never crashes. It reads positions, not pixels."}  # noqa: RUF012

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        pipes = Metric("pipes", _pipes, highest=options.max_pipes)
        return pipes, Metric("pipes_per_crash", _pipes, "per-failure"), CAPPED

    def evaluation_episodes(self, options: Options) -> int:
        return 40 if options.backend == "builtin" else 5

    def human_options(self, options: Options) -> Options:
        return options.model_copy(update={"frames_per_decision": 1})

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.flappy.simulator import FlappySimulator
        from rlgames.games.flappy.third_party import ThirdPartySimulator

        return (FlappySimulator if options.backend == "builtin" else ThirdPartySimulator)(options)

    def watched_simulator(self, options: Options, live: bool) -> Simulator:
        from rlgames.games.flappy.third_party import ThirdPartySimulator
        from rlgames.games.flappy.view import PaintedSimulator

        if options.backend == "builtin":
            return PaintedSimulator(options)
        return ThirdPartySimulator(options, every_frame=True)

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.games.flappy.network import PixelNetwork

        return PixelNetwork(architecture, spec)

    def player(self, name: str, options: Options) -> Player:
        from rlgames.games.flappy.scripted import Planner

        return Planner(options.frames_per_decision)

    def panel(self, options: Options) -> dict[str, Player]:
        from rlgames.core.player import ConstantPlayer
        from rlgames.games.flappy.rules import FLAP, IDLE

        constant = {"idle": ConstantPlayer(IDLE), "flapper": ConstantPlayer(FLAP)}
        return {**constant, **super().panel(options)}

    def view(self, options: Options) -> View:
        from rlgames.games.flappy.view import FlappyView

        return FlappyView(options)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.flappy.controls import FlappyControls

        return FlappyControls()


GAME = Flappy()
