"""The options that `play` and `render-video` share."""

from typing import Annotated

from .options import option

OWN = "own"

Episode = Annotated[
    str | None,
    option(metavar="N|worst|best", help="Replay this episode of `evaluate`, numbered from 0."),
]
Episodes = Annotated[
    int | None, option(metavar="N", help="How many episodes to search. Default: as `evaluate`.")
]
Reward = Annotated[
    str | None,
    option(metavar="NAME|FILE", help=f"Show what each step pays. `{OWN}` is the player's reward."),
]
