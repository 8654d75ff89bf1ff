"""Training, and opening a run again."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rich.console import Console

from rlgames.api.arguments import Location, as_layers, as_path
from rlgames.games import find_game
from rlgames.reports.conclusion import conclude
from rlgames.reports.curves import thinning_note
from rlgames.reports.progress import in_notebook, showing_progress
from rlgames.reports.saved_run import SavedRun
from rlgames.reports.wording import never_came_note
from rlgames.runs import loop
from rlgames.runs.resume import new_config, require_one_folder, resumed_config
from rlgames.runs.study_folder import find_setup


def train(
    game: Any,
    *,
    out: Location | None = None,
    resume: Location | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> SavedRun:
    """Train into `out` or a new folder, or go on with the run in `resume`. Then test it.

    Unless `progress` says otherwise, that is shown in a notebook or a terminal, and not in a pipe.
    """
    chosen, folder, resumed = find_game(game), as_path("out", out), as_path("resume", resume)
    require_one_folder(folder, resumed)
    layers = as_layers(chosen, settings, resume)
    config = resumed_config(chosen, resumed, *layers) if resumed else new_config(chosen, *layers)
    console = Console(markup=False, highlight=False, emoji=False, stderr=True)
    shown = in_notebook() or console.is_terminal if progress is None else progress
    with showing_progress(console) if shown else nullcontext(lambda _: None) as report:
        run = loop.train(config, resumed or folder, resumed is not None, report)
        conclude(run)
    if note := thinning_note(run.episodes):
        logging.getLogger(__name__).warning(note)
    if run.never_came and not run.interrupted:
        logging.getLogger(__name__).warning(never_came_note(run.never_came))
    if run.interrupted:
        raise KeyboardInterrupt(f"training stopped; it is saved in {run.path}")
    return SavedRun.of(run)


def load_run(path: Location, game: Any = None, **code: Any) -> SavedRun:
    """The run in a folder, or the one that stands for a study's set-up.

    To play, a run made with your own `game`, `agent`, `network` or `env` needs that named again.
    """
    folder = as_path("path", path) or Path()
    if setup := find_setup(folder):
        folder = setup[0].player(setup[1])[0]
    return SavedRun(folder, {"game": game, **code})
