"""Training, and opening a run again."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rich.console import Console

from rlgames.api.arguments import Location, as_layers, as_path
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.experiments.evaluate import Evaluation
from rlgames.games import find_game
from rlgames.reports.conclusion import conclude
from rlgames.reports.curves import thinning_note
from rlgames.reports.progress import in_notebook, showing_progress
from rlgames.reports.saved_run import SavedRun
from rlgames.runs import loop
from rlgames.runs.config import Config, Table
from rlgames.runs.registry import REWARD_LEARNER
from rlgames.runs.resume import new_config, resumed_config
from rlgames.runs.study_folder import find_setup
from rlgames.runs.tasks import can_learn_reward

_log = logging.getLogger(__name__)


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
    chosen = find_game(game)
    console = Console(markup=False, highlight=False, emoji=False, stderr=True)
    is_shown = in_notebook() or console.is_terminal if progress is None else progress
    layers, listener = as_layers(chosen, settings, resume), Listener(console if is_shown else None)
    return train_and_test(chosen, layers, as_path("out", out), as_path("resume", resume), listener)


class Listener:
    """Is told of each stage of `train_and_test`. This one logs, and the command line's prints."""

    def __init__(self, console: Console | None) -> None:
        self.console = console  # on which progress is shown

    def starting(self, config: Config) -> None:
        """The settings are checked, and training is about to begin."""

    def announce(self, line: str) -> None:
        _log.info(line)

    def stopped(self, run: loop.Run) -> None:
        """Training has ended or was interrupted, and the run is saved."""

    def tested(self, run: loop.Run, evaluation: Evaluation) -> None:
        """The saved policy has had its final test."""

    def note(self, line: str) -> None:
        _log.warning(line)


def train_and_test(
    game: Game, layers: list[Table], out: Path | None, resume: Path | None, listener: Listener
) -> SavedRun:
    """All that `train` does, from Python or the command line, once its settings are layers."""
    config = _training_config(game, layers, out, resume)
    listener.starting(config)
    console = listener.console
    with showing_progress(console) if console else nullcontext(lambda _: None) as report:
        run = loop.train(config, resume or out, resume is not None, report, listener.announce)
    listener.stopped(run)
    for note in _notes_on(run):
        listener.note(note)
    saved, evaluation = conclude(run)
    if evaluation is None:
        raise KeyboardInterrupt(f"training stopped; it is saved in {run.path}")
    listener.tested(run, evaluation)
    if saved.post_mortem:
        listener.note(saved.post_mortem)
    return saved


def _training_config(
    game: Game, layers: list[Table], out: Path | None, resume: Path | None
) -> Config:
    if resume and out and resume.resolve() != out.resolve():
        raise UserError("a resumed run stays in its folder, so leave out --out")
    if resume:
        return resumed_config(game, resume, *layers)
    config = new_config(game, *layers)
    if can_learn_reward(config):
        return config
    return new_config(game, {"agent": REWARD_LEARNER}, *layers)  # unless the user names an agent


def _notes_on(run: loop.Run) -> list[str]:
    """What the user should know of a run, and could not tell from its scores."""
    notes = [thinning_note(run.episodes)]
    if not run.interrupted:
        if "loss" in run.log and run.log["loss"].isna().all():
            notes.append("The budget ended before the first update, so nothing was learned.")
        if (start := run.config.run.start_from) and not run.policy_steps:
            notes.append(f"No validation beat {start}, so the saved policy is still that one.")
        if (goal := run.config.run.until) is not None:
            notes.append(_note_on_goal(run, goal))
        notes += [f"The event {event} never came in training." for event in run.never_came]
    return [note for note in notes if note]


def _note_on_goal(run: loop.Run, goal: float) -> str:
    score = run.config.game.metrics(run.config.options)[0]
    if run.confirmed_score is None:
        return f"The budget ended before {score.name} reached {score.shown(goal)}."
    confirmed = score.shown(run.confirmed_score)
    return f"It reached the goal of {score.shown(goal)}, with {confirmed} on fresh episodes."


def load_run(path: Location, game: Any = None, **code: Any) -> SavedRun:
    """Open the run in a folder, or the median seed of a study's set-up.

    Its tables and plots need nothing more. To be played, a run that was made with your own `game`,
    `agent`, `network` or `env` needs that named again, or `trust_code=True`. So does a `reward`
    function, if returns are to be under it.
    """
    folder = as_path("path", path) or Path()
    if setup := find_setup(folder):
        folder = setup[0].player(setup[1])[0]
    return SavedRun(folder, {"game": game, **code})
