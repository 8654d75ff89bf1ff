"""A second thread for a learner's updates, so that the first can go on with the games."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from rlgames.nn.hardware import flushing_denormals


class Background:
    """Runs one job at a time. A run that has only one thread does each job at once, by itself."""

    def __init__(self) -> None:
        threads = torch.get_num_threads()
        self.has_thread = threads > 1
        # torch's number of threads belongs to the thread that sets it. One is left for the games.
        self.pool = ThreadPoolExecutor(1, "rlgames-updates", _use_threads, (threads - 1,))
        self.running: Future[None] | None = None

    def start(self, job: Callable[[], None], may_overlap: bool) -> None:
        if self.has_thread and may_overlap:
            self.running = self.pool.submit(_run, job)
        else:
            _run(job)

    def wait(self) -> None:
        """Return when the job is done, and raise any error that it met."""
        if self.running:
            self.running.result()


def _use_threads(threads: int) -> None:
    torch.get_num_threads()  # A thread's first use of torch would undo an earlier setting.
    torch.set_num_threads(threads)


def _run(job: Callable[[], None]) -> None:
    with flushing_denormals():
        job()
