"""Banana: Unity's navigation task, rebuilt without Unity."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reward_schemes.banana import CATALOG
from rlgames.core.game import Game
from rlgames.core.metrics import Goal, Metric
from rlgames.core.settings import Settings, Widths, setting

if TYPE_CHECKING:
    from rlgames.core.memory import Memory
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec

FOLDER = Path(__file__).parent
GOAL = Goal(score=13, window=100)


class Options(Settings):
    """The settings of the game."""

    unity: str | None = setting(
        None,
        "The path of a Unity player, to use in place of our simulator.",
        "option",
        "local",
        "resumable",
    )
    unity_timeout: float = setting(
        30, "Seconds to wait for its every answer.", "local", "resumable", gt=0, le=3600
    )


class Architecture(Settings):
    """The settings of its network."""

    trunk: Widths = setting([64], "Widths of the shared layers.")
    stream: Widths = setting([64], "Widths of each stream's own layers.")
    layer_norm: bool = setting(False, "Layer norm in the first shared layer.")
    velocity_scale: float = setting(1, "Factor on the two velocities.", gt=0, le=10)
    memory: bool = setting(False, "The network also sees a map of the bananas that it has seen.")


class Banana(Game):
    """The game `banana`. Its rules are in `rules.py`, and its rays in `observation.py`."""

    name = "banana"
    title = "Banana"
    summary = "Collect yellow bananas and avoid blue ones, seeing along seven rays."
    gymnasium_id = "rlgames/Banana-v0"
    steps_per_second = 10
    rewards = CATALOG
    options = Options
    architecture: type[Settings] = Architecture
    presets = FOLDER / "presets.toml"
    players: Mapping[str, str] = {"scripted": "Heads for the nearest yellow banana that it sees."}
    probes: Mapping[str, str] = {"spinner": "Turns on the spot.", "blue-eater": "Heads for blue."}

    def metrics(self, options: Options) -> tuple[Metric, ...]:
        return (Metric("score", lambda totals: totals["yellow"] - totals["blue"], goal=GOAL),)

    def simulator(self, options: Options) -> Simulator:
        from rlgames.games.banana.simulator import BananaSimulator
        from rlgames.games.banana.unity import UnitySimulator

        if options.unity is None:
            return BananaSimulator()
        return UnitySimulator(Path(options.unity), options.unity_timeout)

    def variants(self, options: Options) -> list[str]:
        return ["unity"] if options.unity else []

    def evaluation_episodes(self, options: Options) -> int:
        return 20 if options.unity else 1000

    def network(self, options: Options, architecture: Architecture, spec: NetworkSpec) -> Network:
        from rlgames.nn.networks import DenseNetwork

        remembered = self.memory(architecture).size
        scale = np.array([1.0] * 35 + [architecture.velocity_scale] * 2 + [1.0] * remembered)
        return DenseNetwork(
            spec, scale, 4, architecture.trunk, architecture.stream, architecture.layer_norm
        )

    def memory(self, architecture: Architecture) -> Memory:
        from rlgames.core.memory import NO_MEMORY
        from rlgames.games.banana.memory import BananaMap

        return BananaMap() if architecture.memory else NO_MEMORY

    def player(self, name: str, options: Options) -> Player:
        from rlgames.core.player import ConstantPlayer
        from rlgames.games.banana.observation import BLUE, YELLOW
        from rlgames.games.banana.rules import LEFT
        from rlgames.games.banana.scripted import ScriptedPlayer

        if name == "spinner":
            return ConstantPlayer(LEFT)
        return ScriptedPlayer(BLUE, YELLOW) if name == "blue-eater" else ScriptedPlayer()

    def pretrained(self, options: Options) -> Path:
        return FOLDER / "pretrained" / "policy.safetensors"

    def view(self, options: Options) -> View:
        from rlgames.games.banana.view import BananaView

        return BananaView(glide=options.unity is None)

    def controls(self, options: Options) -> Controls:
        from rlgames.games.banana.controls import BananaControls

        return BananaControls()


GAME = Banana()
