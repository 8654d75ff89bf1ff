"""Trials in parallel processes on this machine."""

import os
import signal
import tempfile
from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path

import loky
import psutil

from rlgames.core import lifetime
from rlgames.core.interrupts import INTERRUPTED, is_orphan, watchdog
from rlgames.core.outside import Packed, pack, unpack
from rlgames.experiments.trials import Trial, run_trial

ATTEMPTS = 3  # for a trial whose process dies
SAVING_SECONDS = 20  # for the workers to save their trials, once they have been told to stop
WORKER_BYTES = 1.5e9  # what the hungriest preset takes
PATIENCE = 0.2  # seconds; on Windows, Ctrl-C cannot interrupt a wait
# Each process's CUDA context takes hundreds of megabytes, so trials on `auto` see none.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}

# A trial, and why it failed. If it did not, its folder has the result.
Outcome = tuple[Trial, str | None]


def default_workers() -> int:
    fitting = int(psutil.virtual_memory().available / WORKER_BYTES)
    return max(1, min(loky.cpu_count(only_physical_cores=True), fitting))


def need_gpu(trials: Sequence[Trial]) -> bool:
    return any(trial.config.run.device == "cuda" for trial in trials)


def run_locally(
    trials: Sequence[Trial], workers: int | None = None
) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive. After any of them, the caller may add to `trials`.

    When the caller leaves, running trials save and stop.
    """
    waiting, attempts, taken = deque[Trial](), Counter[Path](), 0
    running: dict[Future, tuple[Trial, loky.ProcessPoolExecutor]] = {}
    idle: list[loky.ProcessPoolExecutor] = []  # a pool for each worker, as one death breaks a pool
    gpu = need_gpu(trials)
    workers = workers or (1 if gpu else default_workers())
    limits = [trial.config.game.most_processes(trial.config.options) for trial in trials]
    workers = min([workers, *filter(None, limits)])
    with tempfile.NamedTemporaryFile(prefix="rlgames-go-on-") as go_on:
        try:
            while waiting or running or taken < len(trials):
                waiting += trials[taken:]
                taken = len(trials)
                while waiting and len(running) < workers:
                    trial, worker = waiting.popleft(), idle.pop() if idle else _new_worker(gpu)
                    attempts[trial.folder] += 1
                    packed = pack(trial)
                    lifetime.close_all()  # an environment may allow only one process at a time
                    future = worker.submit(_work, packed, go_on.name, os.getpid())
                    running[future] = trial, worker
                for future in wait(running, PATIENCE, FIRST_COMPLETED).done:
                    trial, worker = running.pop(future)
                    error = future.exception()
                    if not (died := isinstance(error, loky.BrokenProcessPool)):
                        idle.append(worker)
                    cut_short = died or not (error or future.result())
                    if cut_short and attempts[trial.folder] < ATTEMPTS:
                        waiting.appendleft(trial)
                    elif error:
                        yield trial, "its process died" if died else str(error) or repr(error)
                    else:
                        yield trial, None if future.result() else "it was stopped"
        finally:
            go_on.close()
            if running and wait(running, PATIENCE).not_done:
                _remind(worker for future, (_, worker) in running.items() if not future.done())
            # A worker that is stuck in its environment ends itself. This is for any other hang.
            stuck = wait(running, SAVING_SECONDS).not_done if running else set()
            for future, (_, worker) in running.items():
                worker.shutdown(kill_workers=future in stuck)
            for worker in idle:
                worker.shutdown()


def _remind(workers: Iterable[loky.ProcessPoolExecutor]) -> None:
    """A worker that hangs in compiled code cannot see its file go, but its guard sees a signal.

    It is SIGHUP, which does not hurry a worker that is saving already.
    """
    if hasattr(signal, "SIGHUP"):
        for worker in workers:
            for pid in list(worker._processes or ()):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGHUP)


def _new_worker(gpu: bool) -> loky.ProcessPoolExecutor:
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return loky.ProcessPoolExecutor(
        1,
        timeout=10,
        env=threads if gpu else threads | NO_GPU,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )


def _work(packed: Packed, go_on: str, parent: int) -> bool:
    """Whether the trial is done. It leaves off once the file `go_on` or the parent is gone."""

    def abandoned() -> bool:
        # `Path.exists` could raise on Windows while the file is being deleted.
        return not os.access(go_on, os.F_OK) or is_orphan(parent)

    is_done = False
    with suppress(KeyboardInterrupt), watchdog(abandoned):
        is_done = run_trial(unpack(packed))
    if is_orphan(parent):  # nobody is left to shut this worker down
        os._exit(INTERRUPTED)
    return is_done
