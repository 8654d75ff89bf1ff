"""The settings of the game and its network."""

from typing import Literal

from rlgames.core.settings import Settings, setting


class Options(Settings):
    """The settings of the game."""

    max_pipes: int = setting(200, "The score at which a game stops.", "option", ge=1, le=1_000_000)
    backend: Literal["builtin", "gymnasium"] = setting(
        "builtin", "Our game, or the third-party flappy-bird-gymnasium.", "option"
    )
    background: Literal["day", "night"] = setting("day", "The scenery.", "option")
    frames_per_decision: int = setting(
        2, "Frames in a step: the action, then idle ones.", "personal", ge=1, le=3
    )
    zigzag: float = setting(
        0, "Share of training's gaps that alternate high and low.", "training", ge=0, le=1
    )
    varied_looks: bool = setting(False, "Training draws bird and pipes in many ways.", "training")


class Architecture(Settings):
    """The settings of its network."""

    channels: int = setting(
        32,
        "Channels of the first convolution; the others double it. "
        "With 0, dense layers read a view that follows the bird.",
        ge=0,
        le=256,
    )
    units: int = setting(512, "Width of each dense layer.", ge=1, le=4096)
    layer_norm: bool = setting(False, "Layer norm in the first dense layer.")
