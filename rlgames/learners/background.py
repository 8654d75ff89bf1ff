"""A second thread for a learner's updates, so that the first can go on with the games."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from rlgames.nn.hardware import flushing_denormals

# This many batches are sampled ahead of their updates at most, which limits their memory.
BATCHES_AHEAD = 8
# Some games, such as Box2D's, never let go of Python's lock. A job needs it after each update, and
# by default would wait 5 ms for it, which is longer than the update takes.
SWITCH_SECONDS = 1e-4


class Background:
    """Runs one job at a time, with all of the run's threads but the one that is left to the games.

    If it is not `enabled`, or the run has only one thread, the caller's thread does each job.
    """

    def __init__(self, enabled: bool) -> None:
        self.threads = torch.get_num_threads()
        self.pool: ThreadPoolExecutor | None = None
        self.running: Future[None] | None = None
        if enabled and self.threads > 1:
            self.threads -= 1
            self.pool = ThreadPoolExecutor(1, "rlgames-updates", _use_threads, (self.threads,))
            _use_threads(1)

    def start(self, job: Callable[[], None], may_overlap: bool) -> None:
        """A job that may not overlap with the games is done when this returns."""
        if not self.pool:
            _run(job)
            return
        self.running = self.pool.submit(_run_beside_games, job)
        if not may_overlap:
            self.wait()

    def wait(self) -> None:
        """Return when the job is done, and raise any error that it met."""
        if self.running:
            self.running.result()


def _use_threads(threads: int) -> None:
    """Set the number of torch's threads, of which each of our own threads has its own."""
    torch.get_num_threads()  # A thread's first use of torch would undo an earlier setting.
    torch.set_num_threads(threads)


def _run(job: Callable[[], None]) -> None:
    with flushing_denormals():
        job()


def _run_beside_games(job: Callable[[], None]) -> None:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        _run(job)
    finally:
        sys.setswitchinterval(usual)
