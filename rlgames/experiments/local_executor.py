"""Trials in parallel processes on this machine."""

import os
import signal
import tempfile
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

import loky
import psutil

from rlgames.experiments.trials import Result, Trial, run_trial

ATTEMPTS = 3  # for a trial whose process dies
WORKER_BYTES = 1.5e9  # what the hungriest preset takes

# A result, or why there is none.
Outcome = tuple[Trial, Result | str]


def default_workers() -> int:
    fitting = int(psutil.virtual_memory().available / WORKER_BYTES)
    return max(1, min(loky.cpu_count(only_physical_cores=True), fitting))


def run_locally(
    trials: Sequence[Trial], workers: int | None = None
) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive. When the caller leaves, running trials save and stop."""
    waiting, attempts = deque(trials), Counter[Path]()
    running: dict[Future, tuple[Trial, loky.ProcessPoolExecutor]] = {}
    # A pool for each worker, because one death breaks a whole pool.
    idle = [_new_worker() for _ in range(min(len(trials), workers or default_workers()))]
    with tempfile.NamedTemporaryFile(prefix="rlgames-go-on-") as go_on:
        try:
            while waiting or running:
                while waiting and idle:
                    trial, worker = waiting.popleft(), idle.pop()
                    attempts[trial.folder] += 1
                    running[worker.submit(_work, trial, go_on.name, os.getpid())] = trial, worker
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    trial, worker = running.pop(future)
                    error = future.exception()
                    died = isinstance(error, loky.BrokenProcessPool)
                    idle.append(_new_worker() if died else worker)
                    if (died or not (error or future.result())) and attempts[
                        trial.folder
                    ] < ATTEMPTS:
                        waiting.appendleft(trial)
                    elif error:
                        yield trial, "its process died" if died else str(error) or repr(error)
                    else:
                        yield trial, future.result() or "it was stopped"
        finally:
            go_on.close()
            for worker in [*idle, *(worker for _, worker in running.values())]:
                worker.shutdown()


def _new_worker() -> loky.ProcessPoolExecutor:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return loky.ProcessPoolExecutor(
        1,
        timeout=10,
        env=threads,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )


def _work(trial: Trial, go_on: str, parent: int) -> Result | None:
    def stop() -> bool:
        return not Path(go_on).exists() or os.getppid() != parent

    return run_trial(trial.config, trial.folder, stop)
