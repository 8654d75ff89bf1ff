"""Flappy Bird, played from pixels."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reward_schemes.flappy import CATALOG
from rlgames.core.game import Game
from rlgames.core.metrics import CAPPED, Metric, Totals
from rlgames.core.settings import Settings
from rlgames.games.flappy.options import Architecture, Options

if TYPE_CHECKING:
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec

FOLDER = Path(__file__).parent


def _pipes(totals: Totals) -> np.ndarray:
    return totals["pipe"] + totals["crash_pipe"]


class Flappy(Game):
    """The game `flappy`. Its rules are in `rules.py`, and a player sees `silhouette.py`."""

    name = "flappy"
    title = "Flappy Bird"
    summary = "Flap through the gaps between pipes, seeing only pixels."
    gymnasium_id = "rlgames/FlappyBird-v0"
    steps_per_second = 15
    rewards = CATALOG
    options = Options
    architecture: type[Settings] = Architecture
    presets = FOLDER / "presets.toml"
    players: Mapping[str, str] = {
        "scripted": "A planner that never crashes. It reads positions, not pixels."
    }
    probes: Mapping[str, str] = {"idle": "Never flaps.", "flapper": "Always flaps."}

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        pipes = Metric("pipes", _pipes, lowest=0, highest=options.max_pipes)
        return pipes, Metric("pipes_per_crash", _pipes, lowest=0, per="crash"), CAPPED

    def evaluation_episodes(self, options: Options) -> int:
        return 40 if options.backend == "builtin" else 5

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.flappy.simulator import FlappySimulator
        from rlgames.games.flappy.third_party import ThirdPartySimulator

        return (FlappySimulator if options.backend == "builtin" else ThirdPartySimulator)(options)

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.games.flappy.network import PixelNetwork, centred_network

        return (PixelNetwork if architecture.channels else centred_network)(architecture, spec)

    def player(self, name: str, options: Options) -> Player:
        from rlgames.core.player import ConstantPlayer
        from rlgames.games.flappy.rules import FLAP, IDLE
        from rlgames.games.flappy.scripted import Planner

        if name in self.probes:
            return ConstantPlayer(IDLE if name == "idle" else FLAP)
        return Planner(options.frames_per_decision)

    def pretrained(self, options: Options) -> Path:
        return FOLDER / "pretrained" / "policy.safetensors"

    def view(self, options: Options) -> View:
        from rlgames.games.flappy.view import FlappyView

        return FlappyView(options)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.flappy.controls import FlappyControls

        return FlappyControls()


GAME = Flappy()
