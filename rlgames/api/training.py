"""Training."""

from typing import Any

from rlgames.api.arguments import (
    Location,
    as_layers,
    as_path,
)
from rlgames.games import find_game
from rlgames.reports.conclusion import conclude
from rlgames.runs import loop
from rlgames.runs.resume import new_config, resumed_config


def train(
    game: Any, *, out: Location | None = None, resume: Location | None = None, **settings: Any
) -> loop.Run:
    """Train into `out` or a new folder, or go on with the run in `resume`."""
    chosen, folder, resumed = find_game(game), as_path("out", out), as_path("resume", resume)
    layers = as_layers(chosen, settings, resume)
    config = resumed_config(chosen, resumed, *layers) if resumed else new_config(chosen, *layers)
    run = loop.train(config, resumed or folder, resumed is not None)
    conclude(run, test=False)
    if run.interrupted:
        raise KeyboardInterrupt(f"training stopped; it is saved in {run.path}")
    return run
