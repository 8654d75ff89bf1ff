"""The settings of the game and its networks."""

from typing import Literal

from rlgames.core.settings import Settings, setting


class Options(Settings):
    """The settings of the game."""

    difficulty: int = setting(1, "1 to 10: how many zombies wear armour.", "option", ge=1, le=10)
    starting_sun: int = setting(150, "Sun at the start, up to 10,000.", "option", ge=0, le=10_000)
    endless: bool = setting(False, "Ever stronger waves come until the lawn falls.", "option")
    decision_ticks: int = setting(30, "Ticks between decisions.", "personal", ge=1, le=300)
    skip_waits: bool = setting(True, "Skip decisions at which only waiting is legal.", "personal")
    mixed_games: bool = setting(
        False, "Training plays all difficulties, and the endless game too.", "training"
    )


class Architecture(Settings):
    """The settings of its network."""

    network: Literal["lanes", "report"] = setting(
        "lanes", "lanes shares one encoder among the rows; report is the report's pair of networks."
    )
    units: int = setting(96, "Width of the lanes network.", ge=1, le=1024)
