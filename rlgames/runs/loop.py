"""The training loop, and what it saves when."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from rlgames.core.errors import CleanStopError, UserError, import_extra
from rlgames.core.metrics import Metric
from rlgames.core.schedule import Clock
from rlgames.core.storage import read_arrays, replacing, write_arrays
from rlgames.runs.config import Config
from rlgames.runs.policy_file import describe, locate_policy, save_policy
from rlgames.runs.resume import require_same_run
from rlgames.runs.run_folder import RunFolder
from rlgames.runs.tensorboard import TensorBoard
from rlgames.runs.trainer import Trainer

REPORT_SECONDS = 0.2


@dataclass(frozen=True)
class Progress:
    share_done: float
    clock: Clock
    seconds: float
    recent: tuple[Metric, float]  # in training episodes, which include exploration
    best: tuple[Metric, float]  # in validation


@dataclass(frozen=True)
class Run:
    """A run as it stood when training stopped."""

    config: Config
    folder: RunFolder
    interrupted: bool
    clock: Clock
    seconds: float
    solved_at: int | None
    log: pd.DataFrame
    recent_episodes: pd.DataFrame

    @property
    def path(self) -> Path:
        return self.folder.path

    def __fspath__(self) -> str:
        """A run can stand wherever its folder can."""
        return str(self.path)


# Told of the progress a few times a second. By returning True, it stops the run as Ctrl-C does.
Reporter = Callable[[Progress], bool | None]


def train(
    config: Config, out: Path | None = None, resume: bool = False, report: Reporter | None = None
) -> Run:
    """Train into `out` or a new folder. Nothing is written until the settings prove usable."""
    if config.run.tensorboard:
        import_extra("tensorboard", "tensorboard")
    if out and not resume:
        RunFolder(out).require_unused()
    with closing(config.game.simulator(config.options)) as simulator:
        trainer = Trainer(config, simulator)
        has_checkpoint = out is not None and resume and RunFolder(out).checkpoint.exists()
        if config.run.start_from and not has_checkpoint:
            trainer.adopt(locate_policy(config.game, config.run.start_from, config.options))
        folder = RunFolder(out) if out else RunFolder.fresh(config.game)
        # The matrices of the compiled update are too small to share among threads.
        with folder.locked(), threadpool_limits(1, "blas"), _deferred_interrupts() as interrupted:
            if not resume:
                folder.require_unused()
            elif has_checkpoint:
                _load_checkpoint(trainer, folder)
            folder.write_config(config)
            if config.run.tensorboard:
                trainer.log.mirror_to(TensorBoard(folder.tensorboard))
            try:
                _loop(trainer, folder, report or (lambda progress: None), interrupted)
            except CleanStopError:
                _save_all(trainer, folder)
                raise
            finally:
                trainer.log.close()
    return Run(
        config,
        folder,
        trainer.share_done() < 1,
        trainer.clock,
        trainer.seconds,
        trainer.log.solved_at or None,
        _log_table(trainer),
        pd.DataFrame({m.name: m.measure(trainer.log.recent) for m in trainer.log.metrics}),
    )


def _loop(
    trainer: Trainer, folder: RunFolder, report: Reporter, interrupted: threading.Event
) -> None:
    run = trainer.config.run
    began = time.monotonic() - trainer.seconds
    saved_at = reported_at = trainer.seconds
    while trainer.share_done() < 1 and not interrupted.is_set():
        trainer.step()
        trainer.seconds = time.monotonic() - began
        if trainer.passed(run.validate_every) or trainer.share_done() >= 1:
            trainer.write_row(trainer.validate())
            _save_results(trainer, folder, improved=trainer.best_steps == trainer.clock.steps)
            if run.snapshots:
                path, weights = folder.snapshot(trainer.clock.steps), trainer.learner.weights()
                save_policy(path, trainer.config, weights, trainer.clock.steps)
        elif trainer.passed(run.log_every):
            trainer.write_row(math.nan)
        if trainer.seconds - saved_at >= run.checkpoint_seconds:
            _save_checkpoint(trainer, folder)
            saved_at = time.monotonic() - began
        if trainer.seconds - reported_at >= REPORT_SECONDS:
            reported_at = trainer.seconds
            if report(_progress(trainer)):
                break
    _save_all(trainer, folder)


def _progress(trainer: Trainer) -> Progress:
    recent = trainer.log.recent_form(trainer.rollout.totals_so_far())
    best = trainer.log.score, trainer.best_score
    return Progress(min(1.0, trainer.share_done()), trainer.clock, trainer.seconds, recent, best)


def _log_table(trainer: Trainer) -> pd.DataFrame:
    table = pd.DataFrame(trainer.log.rows, columns=trainer.log.columns, dtype=float)
    return table.astype({"steps": int, "episodes": int})


def _save_all(trainer: Trainer, folder: RunFolder) -> None:
    _save_checkpoint(trainer, folder)
    _save_results(trainer, folder, improved=True)


def _save_results(trainer: Trainer, folder: RunFolder, improved: bool) -> None:
    if improved:
        # Before the first validation, the latest policy is the best that we know.
        weights = trainer.best_weights or trainer.learner.weights()
        steps = trainer.best_steps or trainer.clock.steps
        save_policy(folder.policy, trainer.config, weights, steps)
    with replacing(folder.metrics) as draft:
        _log_table(trainer).to_csv(draft, index=False, float_format="%.6g")


def _save_checkpoint(trainer: Trainer, folder: RunFolder) -> None:
    write_arrays(folder.checkpoint, "checkpoint", describe(trainer.config), trainer.state())


def _load_checkpoint(trainer: Trainer, folder: RunFolder) -> None:
    header, state = read_arrays(folder.checkpoint, "checkpoint")
    if header["reward_code"] != sorted(trainer.config.reward.code):
        raise UserError("this run's reward has code; resume it from Python, with the same scheme")
    require_same_run(Config.from_table(header["config"]), trainer.config)
    trainer.restore(state)


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM ask the loop to stop between two steps. A second one stops at once."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def ask(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    previous = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
