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
from rlgames.core.interrupts import deferred_interrupts, saving_if_stuck
from rlgames.core.kernels import compile_seconds
from rlgames.core.metrics import Metric, Totals
from rlgames.core.schedule import Clock
from rlgames.core.storage import replacing, unless_locked, write_arrays
from rlgames.runs.config import Config
from rlgames.runs.episode_log import write_numbers
from rlgames.runs.forecast import Forecast
from rlgames.runs.launch import record_launch
from rlgames.runs.migrations import read_saved
from rlgames.runs.policy_file import describe, save_policy
from rlgames.runs.resume import require_same_run, saved_config
from rlgames.runs.run_folder import RunFolder, claimed
from rlgames.runs.settings import BUDGETS
from rlgames.runs.tensorboard import TensorBoard
from rlgames.runs.trainer import Trainer

REPORT_SECONDS = 0.2
FIRST_CHECKPOINT_SECONDS = 5  # then at 20, 80 and so on, up to `checkpoint_seconds` apart
# Between rewrites of episodes.csv, wait one second for every so many episodes that it holds.
EPISODES_PER_SECOND = 2000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    clock: Clock
    seconds: float
    recent: tuple[Metric, float]  # in training episodes, which include exploration
    best: tuple[Metric, float]  # the saved policy's, in validation; NaN before the first
    seconds_left: float  # of training, validation and the final test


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
    interrupted: bool
    test_episodes: int  # that its final test should have
    never_came: list[str]  # the events that it was told to heed, and never met
    totals: Totals  # of the rows of `episodes`
    confirmed_score: float | None  # on fresh episodes, if it has reached the goal of `until`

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
        usual_test = config.game.evaluation_episodes(config.options)
        has_weights = folder.checkpoint.exists() or bool(config.run.start_from)
        trainer = Trainer(config, simulator, from_scratch=not has_weights)
        if folder.checkpoint.exists():
            _load_checkpoint(trainer, folder)
        else:
            trainer.adopt_start()
        record_launch(config, folder)
        folder.write_config(config)
        if not trainer.is_done:
            with unless_locked():
                folder.test.unlink(missing_ok=True)  # it was of the run before this extension
        if config.run.tensorboard:
            trainer.log.mirror_to(TensorBoard(folder.tensorboard))
        steps_before = trainer.clock.steps
        try:
            for line in (*trainer.learner.describe(), *unseen_notes(config)):
                announce(line)
            with (
                threadpool_limits(1, "blas"),  # Its idle threads would spin beside ours.
                saving_if_stuck(lambda: _save_all(trainer, folder)),
            ):
                _Loop(trainer, folder, report, usual_test).run(interrupted)
        except KeyboardInterrupt:  # a signal broke into a validation, or into a slow environment
            if not trainer.can_be_saved:
                raise
        except (Exception, SystemExit) as error:  # a closed pipe, a failing game, a full table
            if (
                trainer.can_be_saved
                and trainer.clock.steps
                and not isinstance(error, DivergedError)
            ):
                _save_all(trainer, folder)
            raise
        finally:
            trainer.log.close()
        _save_all(trainer, folder)
    confirmed = trainer.confirmed_score
    return Run(
        config,
        folder,
        trainer.clock,
        trainer.seconds,
        steps_now=trainer.clock.steps - steps_before,
        policy_steps=trainer.best_steps,
        solved_at=trainer.log.solved_at or None,
        log=trainer.log.table(),
        episodes=trainer.log.episodes.table(),
        interrupted=not trainer.is_done or trainer.validation_due,
        test_episodes=trainer.costs.test_episodes(config.run, trainer.clock.steps, usual_test),
        never_came=trainer.events_that_never_came() if trainer.clock.steps else [],
        totals=trainer.log.episodes.totals,
        confirmed_score=confirmed if trainer.meets_goal(confirmed) else None,
    )


def unseen_notes(config: Config) -> list[str]:
    """A line for each event that is taken on trust, so that a typo is caught before training."""
    return [
        f"Random play never reported the event {event}. It is 0 until it comes."
        for event in config.game.catalog(config.options).unseen
    ]


class _Loop:
    """Steps the trainer, and validates, logs, saves and reports whenever each is due."""

    def __init__(
        self, trainer: Trainer, folder: RunFolder, report: Reporter, usual_test: int
    ) -> None:
        self.trainer, self.folder, self.report = trainer, folder, report
        self.settings, self.usual_test = trainer.config.run, usual_test
        self.began = time.monotonic() - compile_seconds() - trainer.seconds
        # In the run's seconds: the latest checkpoint, writing of episodes.csv, and report.
        self.saved_at = self.listed_at = self.reported_at = trainer.seconds
        self.forecast = Forecast(trainer.clock, trainer.seconds)

    @property
    def elapsed(self) -> float:
        """The run's seconds. Compiling happens once for each installation, and is not counted."""
        return time.monotonic() - compile_seconds() - self.began

    def run(self, interrupted: threading.Event) -> None:
        trainer, settings = self.trainer, self.settings
        if settings.start_from and not (trainer.clock.steps or trainer.log.rows):
            trainer.validation_due = True
        self._validate_if_due()
        while not (trainer.is_done or interrupted.is_set()):
            trainer.seconds, before = self.elapsed, trainer.clock
            trainer.step()
            if settings.validate_every.passed(before, trainer.clock) or trainer.clock.progress >= 1:
                trainer.validation_due = True
            if not self._validate_if_due() and settings.log_every.passed(before, trainer.clock):
                trainer.write_row()
            longest = max(FIRST_CHECKPOINT_SECONDS, 3 * self.saved_at)
            if trainer.seconds - self.saved_at >= min(settings.checkpoint_seconds, longest):
                _save_checkpoint(trainer, self.folder)
                self.saved_at = self.elapsed
            if trainer.seconds - self.reported_at >= REPORT_SECONDS and self._report():
                break

    def _validate_if_due(self) -> bool:
        """Whether it did validate. One that would cost too much is skipped."""
        trainer, folder, clock = self.trainer, self.folder, self.trainer.clock
        if not trainer.validation_due or trainer.must_finish_episode:
            return False
        # The last validation, and that of a starting policy, are never skipped to save steps.
        is_needed = clock.progress >= 1 or not clock.steps
        episodes = trainer.costs.validation_episodes(self.settings, clock, is_needed)
        if not episodes:
            trainer.validation_due = False
            return False
        began, steps = self.elapsed, trainer.costs.steps
        trainer.validate(episodes)
        trainer.validation_due = False
        self.forecast.add_validation(trainer.costs.steps - steps, self.elapsed - began)
        if not folder.checkpoint.exists():  # a policy without one would look like a finished run
            _save_checkpoint(trainer, folder)
        _save_results(trainer, folder, improved=trainer.best_steps == clock.steps)
        if self.settings.snapshots:
            weights = trainer.learner.weights()
            save_policy(folder.snapshot(clock.steps), trainer.config, weights, clock.steps)
        if trainer.is_done:
            return True
        if trainer.seconds >= self.listed_at + trainer.log.episodes.count / EPISODES_PER_SECOND:
            _save_episodes(trainer, folder)
            self.listed_at = trainer.seconds
        if minutes := self.settings.minutes:
            # Count the validation's time now, or a slow one would trigger the next at once.
            # Stay just short of the budget, so that one more step leads to the last validation.
            trainer.seconds = min(self.elapsed, 60 * minutes * (1 - 1e-9))
            trainer.set_clock(clock.steps, clock.episodes)
        return True

    def _report(self) -> bool | None:
        trainer, clock = self.trainer, self.trainer.clock
        self.reported_at = trainer.seconds
        left = self.forecast.seconds_left(trainer, self.elapsed, self.usual_test)
        recent = trainer.log.recent_form(trainer.rollout.totals_so_far())
        best = trainer.log.score, trainer.best_score
        return self.report(Progress(clock, trainer.seconds, recent, best, left))


def _save_all(trainer: Trainer, folder: RunFolder) -> None:
    _save_checkpoint(trainer, folder)
    _save_results(trainer, folder, improved=True)
    _save_episodes(trainer, folder)


def _save_results(trainer: Trainer, folder: RunFolder, improved: bool) -> None:
    """The checkpoint holds all of this too, so a file that another program has open can wait."""
    if improved:
        # Before the first validation, the latest policy is the best that we know.
        validated = trainer.best_criterion > -math.inf
        weights = trainer.best_weights if validated else trainer.learner.weights()
        steps = trainer.best_steps if validated else trainer.clock.steps
        with unless_locked():
            save_policy(
                folder.policy, trainer.config, weights, steps, trainer.simulator.episodes_used
            )
    with unless_locked(), replacing(folder.metrics) as temporary:
        trainer.log.table().to_csv(temporary, index=False, float_format="%.6g")


def _save_episodes(trainer: Trainer, folder: RunFolder) -> None:
    with unless_locked(), replacing(folder.episodes) as temporary:
        write_numbers(trainer.log.episodes.table(), temporary)


def _save_checkpoint(trainer: Trainer, folder: RunFolder) -> None:
    header = {**describe(trainer.config), "episodes_used": trainer.simulator.episodes_used}
    write_arrays(folder.checkpoint, "checkpoint", header, trainer.state())


def _load_checkpoint(trainer: Trainer, folder: RunFolder) -> None:
    config, (header, state) = trainer.config, read_saved(folder.checkpoint, "checkpoint")
    if (header["game"], header["rules_version"]) != (config.game.name, config.game.rules_version):
        raise UserError(
            f"{folder.checkpoint} was made under other rules of the game, so it cannot go on; "
            "use --from to train on from its policy"
        )
    # The user's code was matched with config.toml, which has the place where it was last seen.
    saved = saved_config(config.game, {**header["config"], **config.named_code}, config.code)
    require_same_run(saved, config)
    trainer.simulator.skip_episodes(header.get("episodes_used", 0))
    trainer.restore(state)
    rebudgeted = any(getattr(saved.run, key) != getattr(config.run, key) for key in BUDGETS)
    if rebudgeted and trainer.clock.progress >= 1:
        raise UserError(
            f"the run has spent that budget already, in {trainer.clock.steps:,} steps, "
            f"{trainer.clock.episodes:,} episodes and {trainer.seconds / 60:.1f} minutes"
        )
