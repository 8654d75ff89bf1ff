"""Training, and opening a run again."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rich.console import Console

from rlgames.api.arguments import Location, as_layers, as_path
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.games import find_game
from rlgames.reports.conclusion import conclude
from rlgames.reports.curves import thinning_note
from rlgames.reports.progress import in_notebook, showing_progress
from rlgames.reports.saved_run import SavedRun
from rlgames.runs import loop
from rlgames.runs.config import Config, Table
from rlgames.runs.resume import new_config, resumed_config
from rlgames.runs.study_folder import find_setup


def train(
    game: Any,
    *,
    out: Location | None = None,
    resume: Location | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> SavedRun:
    """Train an agent on `game`, test it beside random play, and return the run.

    It goes into `out`, or else a new folder under `runs/`. With `resume`, that run is continued.
    `settings` are those of `rlgames list GAME`, and `config` names a file of them. Progress is
    shown in a notebook or a terminal, and not in a pipe, unless `progress` says otherwise.
    """
    chosen, folder, resumed = find_game(game), as_path("out", out), as_path("resume", resume)
    config = training_config(chosen, as_layers(chosen, settings, resume), folder, resumed)
    console = Console(markup=False, highlight=False, emoji=False, stderr=True)
    shown = in_notebook() or console.is_terminal if progress is None else progress
    with showing_progress(console) if shown else nullcontext(lambda _: None) as report:
        run = loop.train(config, resumed or folder, resumed is not None, report)
        conclude(run)
    for note in notes_on(run):
        logging.getLogger(__name__).warning(note)
    if run.interrupted:
        raise KeyboardInterrupt(f"training stopped; it is saved in {run.path}")
    return SavedRun.of(run)


def training_config(
    game: Game, layers: list[Table], out: Path | None, resume: Path | None
) -> Config:
    if resume and out and resume.resolve() != out.resolve():
        raise UserError("a resumed run stays in its folder, so leave out --out")
    return resumed_config(game, resume, *layers) if resume else new_config(game, *layers)


def notes_on(run: loop.Run) -> list[str]:
    """What the user should know of a run, and could not tell from its scores."""
    notes = [thinning_note(run.episodes)]
    if not run.interrupted:
        if "loss" in run.log and run.log["loss"].isna().all():
            notes.append("The budget ended before the first update, so nothing was learned.")
        if (start := run.config.run.start_from) and not run.policy_steps:
            notes.append(f"No validation beat {start}, so the saved policy is still that one.")
        notes += [f"The event {event} never came in training." for event in run.never_came]
    return [note for note in notes if note]


def load_run(path: Location, game: Any = None, **code: Any) -> SavedRun:
    """Open the run in a folder, or the median seed of a study's set-up.

    Its tables and plots need nothing more. To be played, a run that was made with your own `game`,
    `agent`, `network` or `env` needs that named again, or `trust_code=True`.
    """
    folder = as_path("path", path) or Path()
    if setup := find_setup(folder):
        folder = setup[0].player(setup[1])[0]
    return SavedRun(folder, {"game": game, **code})
