"""The training loop, and what it saves when."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from rlgames.core.errors import DivergedError, UserError, import_extra
from rlgames.core.kernels import compile_seconds
from rlgames.core.metrics import Metric
from rlgames.core.schedule import Clock
from rlgames.core.storage import replacing, unless_locked, write_arrays
from rlgames.runs.config import Config
from rlgames.runs.episode_log import write_numbers
from rlgames.runs.interrupts import deferred_interrupts
from rlgames.runs.migrations import read_saved
from rlgames.runs.policy_file import describe, save_policy
from rlgames.runs.resume import require_same_run, saved_config
from rlgames.runs.run_folder import RunFolder, claimed
from rlgames.runs.settings import BUDGETS
from rlgames.runs.tensorboard import TensorBoard
from rlgames.runs.trainer import Trainer

REPORT_SECONDS = 0.2
FIRST_CHECKPOINT_SECONDS = 5  # then at 20, 80 and so on, up to `checkpoint_seconds` apart
EPISODES_PER_SECOND = 2000  # a long episodes.csv is rewritten so seldom that it costs no time

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    clock: Clock
    seconds: float
    recent: tuple[Metric, float]  # in training episodes, which include exploration
    best: tuple[Metric, float]  # the saved policy's, in validation; NaN before the first


@dataclass(frozen=True)
class Run:
    """A run as it stood when training stopped."""

    config: Config
    folder: RunFolder
    clock: Clock
    seconds: float
    steps_now: int  # of those on its clock, the steps since it last started or resumed
    policy_steps: int  # at which the saved policy was validated
    solved_at: int | None
    log: pd.DataFrame
    episodes: pd.DataFrame

    @property
    def interrupted(self) -> bool:
        return self.clock.progress < 1

    @property
    def path(self) -> Path:
        return self.folder.path

    def __fspath__(self) -> str:
        return str(self.path)


# Told of the progress a few times a second. By returning True, it stops the run as Ctrl-C does.
Reporter = Callable[[Progress], bool | None]


def train(
    config: Config,
    out: Path | None = None,
    resume: bool = False,
    report: Reporter = lambda progress: None,
    announce: Callable[[str], None] = _log.info,
) -> Run:
    """Train into `out` or a new folder."""
    with (
        claimed(config, out, resume) as folder,
        deferred_interrupts() as interrupted,
        closing(config.game.simulator(config.options)) as simulator,
    ):
        if config.run.tensorboard:
            import_extra("tensorboard", "tensorboard")
        trainer = Trainer(config, simulator)
        if folder.checkpoint.exists():
            _load_checkpoint(trainer, folder)
        else:
            trainer.adopt_start()
        folder.write_config(config)
        if trainer.clock.progress < 1:
            with unless_locked():
                folder.test.unlink(missing_ok=True)  # it was of the run before this extension
        if config.run.tensorboard:
            trainer.log.mirror_to(TensorBoard(folder.tensorboard))
        steps_before = trainer.clock.steps
        try:
            for line in trainer.learner.describe():
                announce(line)
            with threadpool_limits(1, "blas"):  # the compiled update's matrices are too small
                _loop(trainer, folder, report, interrupted)
        except (Exception, SystemExit) as error:  # a closed pipe, a failing game, a full table
            if trainer.whole and trainer.clock.steps and not isinstance(error, DivergedError):
                _save_all(trainer, folder)
            raise
        finally:
            trainer.log.close()
        _save_all(trainer, folder)
    log, steps_now = trainer.log, trainer.clock.steps - steps_before
    outcome = trainer.best_steps, log.solved_at or None, log.table(), log.episodes.table()
    return Run(config, folder, trainer.clock, trainer.seconds, steps_now, *outcome)


def _loop(
    trainer: Trainer, folder: RunFolder, report: Reporter, interrupted: threading.Event
) -> None:
    run, began = trainer.config.run, time.monotonic() - compile_seconds() - trainer.seconds

    def elapsed() -> float:
        return time.monotonic() - compile_seconds() - began

    saved_at = listed_at = reported_at = trainer.seconds
    if run.start_from and not (trainer.clock.steps or trainer.log.rows):
        _validate(trainer, folder)
    while trainer.clock.progress < 1 and not interrupted.is_set():
        trainer.seconds = elapsed()
        before = trainer.clock
        trainer.step()
        if run.validate_every.passed(before, trainer.clock) or trainer.clock.progress >= 1:
            _validate(trainer, folder)
            due = listed_at + trainer.log.episodes.count / EPISODES_PER_SECOND
            if trainer.seconds >= due and trainer.clock.progress < 1:
                _save_episodes(trainer, folder)
                listed_at = trainer.seconds
            if run.minutes and trainer.clock.progress < 1:  # or a slow one is at once due again
                trainer.seconds = min(elapsed(), 60 * run.minutes * (1 - 1e-9))
                trainer.set_clock(*trainer.clock[:2])
        elif run.log_every.passed(before, trainer.clock):
            trainer.write_row()
        interval = min(run.checkpoint_seconds, max(FIRST_CHECKPOINT_SECONDS, 3 * saved_at))
        if trainer.seconds - saved_at >= interval:
            _save_checkpoint(trainer, folder)
            saved_at = elapsed()
        if trainer.seconds - reported_at >= REPORT_SECONDS:
            reported_at = trainer.seconds
            recent = trainer.log.recent_form(trainer.rollout.totals_so_far())
            best = trainer.log.score, trainer.best_score
            if report(Progress(trainer.clock, trainer.seconds, recent, best)):
                break


def _validate(trainer: Trainer, folder: RunFolder) -> None:
    steps = trainer.clock.steps
    trainer.validate()
    if not folder.checkpoint.exists():  # a policy without one would look like a finished run
        _save_checkpoint(trainer, folder)
    _save_results(trainer, folder, improved=trainer.best_steps == steps)
    if trainer.config.run.snapshots:
        save_policy(folder.snapshot(steps), trainer.config, trainer.learner.weights(), steps)


def _save_all(trainer: Trainer, folder: RunFolder) -> None:
    _save_checkpoint(trainer, folder)
    _save_results(trainer, folder, improved=True)
    _save_episodes(trainer, folder)


def _save_results(trainer: Trainer, folder: RunFolder, improved: bool) -> None:
    """The checkpoint holds all of this too, so a file that another program has open can wait."""
    if improved:
        # Before the first validation, the latest policy is the best that we know.
        validated = trainer.best_merit > -math.inf
        weights = trainer.best_weights if validated else trainer.learner.weights()
        steps = trainer.best_steps if validated else trainer.clock.steps
        with unless_locked():
            save_policy(folder.policy, trainer.config, weights, steps)
    with unless_locked(), replacing(folder.metrics) as draft:
        trainer.log.table().to_csv(draft, index=False, float_format="%.6g")


def _save_episodes(trainer: Trainer, folder: RunFolder) -> None:
    with unless_locked(), replacing(folder.episodes) as draft:
        write_numbers(trainer.log.episodes.table(), draft)


def _save_checkpoint(trainer: Trainer, folder: RunFolder) -> None:
    write_arrays(folder.checkpoint, "checkpoint", describe(trainer.config), trainer.state())


def _load_checkpoint(trainer: Trainer, folder: RunFolder) -> None:
    config, (header, state) = trainer.config, read_saved(folder.checkpoint, "checkpoint")
    if (header["game"], header["rules_version"]) != (config.game.name, config.game.rules_version):
        raise UserError(
            f"{folder.checkpoint} was made under other rules of the game, so it cannot go on; "
            "use --from to train on from its policy"
        )
    saved = saved_config(config.game, header["config"], config.code)
    require_same_run(saved, config)
    trainer.restore(state)
    rebudgeted = any(getattr(saved.run, key) != getattr(config.run, key) for key in BUDGETS)
    if rebudgeted and trainer.clock.progress >= 1:
        raise UserError(
            f"the run has spent that budget already, in {trainer.clock.steps:,} steps, "
            f"{trainer.clock.episodes:,} episodes and {trainer.seconds / 60:.1f} minutes"
        )
