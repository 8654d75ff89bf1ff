"""A bank whose slots are shared among processes, for environments that are slow."""

import multiprocessing
import os
import signal
import traceback
import weakref
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import cloudpickle
import loky
import numpy as np

from rlgames.core.errors import CleanStopError, UserError
from rlgames.core.outside import IMPORTED, WorkerError, import_sources, users_traceback
from rlgames.games.gym.stepping import Bank, Outcome

SLOW_STEP = 2.5e-4  # seconds; a message to another process costs about this much
GRACE_SECONDS = 5


def shared(bank: Bank, processes: int, step_seconds: float) -> "Bank | Workers":
    """With `processes` at 0, all cores if that is faster. A study's trials have them already."""
    in_worker = multiprocessing.parent_process() or "RAY_RAYLET_PID" in os.environ
    count = processes or (loky.cpu_count() if step_seconds > SLOW_STEP and not in_worker else 1)
    try:
        return Workers(bank, count) if count > 1 else bank
    except Exception as error:  # pickling can fail in any way
        if processes:
            raise UserError(f"{bank.maker.name} cannot go to another process: {error}") from None
        return bank


class Workers:
    """Slot n belongs to process n % count, of which this one is the first."""

    def __init__(self, bank: Bank, count: int) -> None:
        self.bank, self.count, pickled = bank, count, cloudpickle.dumps(bank)
        self.parcel = {k: file for k, file in IMPORTED.items() if k.encode() in pickled}, pickled
        self.links: dict[int, tuple[Any, Any]] = {}
        weakref.finalize(self, _dismiss, self.links)

    def reset(self, numbers: Sequence[int], seeds: Sequence[int], *rest: Any) -> Outcome:
        return self._scatter("reset", numbers, seeds, *rest)

    def step(self, numbers: Sequence[int], actions: Sequence[int]) -> Outcome:
        return self._scatter("step", numbers, actions)

    def close(self) -> None:
        _dismiss(self.links)
        self.bank.close()

    def _scatter(self, method: str, numbers: Any, values: Any, *rest: Any) -> Outcome:
        rows: dict[int, list[int]] = {}
        for row, number in enumerate(numbers):
            rows.setdefault(number % self.count, []).append(row)
        calls = {
            owner: ([numbers[row] for row in own], [values[row] for row in own], *rest)
            for owner, own in rows.items()
        }
        for owner in calls.keys() - {0}:
            with suppress(OSError):  # its death is reported when its answer is due
                self._pipe(owner).send((method, calls[owner]))
        answers = {0: getattr(self.bank, method)(*calls[0])} if 0 in calls else {}
        answers |= {owner: self._answer(owner) for owner in calls.keys() - {0}}
        order = np.argsort([row for owner in answers for row in rows[owner]])
        return Outcome(
            *(np.concatenate(each)[order] for each in zip(*answers.values(), strict=True))
        )

    def _pipe(self, owner: int) -> Any:
        if owner not in self.links:
            context = loky.backend.get_context("loky")  # which does not run a script again
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, *self.parcel))
            process.start()
            theirs.close()
            self.links[owner] = ours, process
        return self.links[owner][0]

    def _answer(self, owner: int) -> Outcome:
        try:
            answer = self._pipe(owner).recv()
        except (EOFError, OSError):
            raise CleanStopError(f"a process that stepped {self.bank.maker.name} died") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _dismiss(links: dict[int, tuple[Any, Any]]) -> None:
    for pipe, _ in links.values():
        pipe.close()
    while links:
        _, process = links.popitem()[1]
        process.join(GRACE_SECONDS)
        if process.is_alive():
            process.terminate()


def _serve(pipe: Any, sources: Any, pickled: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it must outlive Ctrl-C until the run is saved
    import_sources(sources)
    with closing(cloudpickle.loads(pickled)) as bank, suppress(EOFError, OSError):
        while True:
            method, arguments = pipe.recv()
            try:
                answer = getattr(bank, method)(*arguments)
            except UserError as error:
                answer = error
            except Exception as error:
                answer = WorkerError(users_traceback(error) or traceback.format_exc())
            pipe.send(answer)
