"""Copies of a slow environment, spread over several processes."""

import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import loky
import numpy as np
from loky.backend.utils import kill_process_tree

from reward_schemes import SchemeError
from rlgames.core.errors import CleanStopError, UserError
from rlgames.core.interrupts import interruptible, is_orphan, watchdog
from rlgames.core.outside import Packed, WorkerError, pack, unpack, users_traceback
from rlgames.games.gym import generators
from rlgames.games.gym.independence import opening
from rlgames.games.gym.instance import Copy
from rlgames.games.gym.probe import Probe
from rlgames.games.gym.stepping import Copies, Outcome, Reading

SLOW_STEP = 2.5e-4  # seconds; a message to another process costs about this much
GRACE_SECONDS = 1.5  # for all the workers to close their copies


def spread(copies: Copies, processes: int, probe: Probe) -> "Copies | Workers":
    """With `processes` at 0, all cores if that is faster. A study's trials have them already."""
    in_worker = multiprocessing.parent_process() or "RAY_RAYLET_PID" in os.environ
    pays = probe.step_seconds > SLOW_STEP and not (in_worker or probe.obstacle)
    count = processes or (loky.cpu_count() if pays else 1)
    try:
        return (
            Workers(copies, count, None if probe.obstacle else probe.opening)
            if count > 1
            else copies
        )
    except UserError:  # it cannot go to another process
        if processes:
            raise
        return copies


class Workers:
    """Copy n belongs to process n % count, of which this one is the first."""

    def __init__(self, copies: Copies, count: int, opening: str | None) -> None:
        """A worker whose copy lacks this `opening` has another task, and so is not used."""
        self.copies, self.count, self.opening = copies, count, opening
        self.packed = pack(replace(copies, made={}, episodes={}))
        self.links: dict[int, tuple[Any, Any]] = {}  # each worker's pipe and process
        self.readings: dict[int, Reading] = {}  # the one that each worker was sent last
        self.is_usable: dict[int, bool] = {0: True}

    def reset(self, numbers: Sequence[int], seeds: Sequence[int], reading: Reading) -> Outcome:
        with interruptible():
            self._start({number % self.count for number in numbers} - self.is_usable.keys())
            return self._scatter("reset", numbers, seeds, reading)

    def step(self, numbers: Sequence[int], actions: Sequence[Any], reading: Reading) -> Outcome:
        with interruptible():
            return self._scatter("step", numbers, actions, reading)

    def close(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        for pipe, _ in self.links.values():
            pipe.close()
        while self.links:
            _, process = self.links.popitem()[1]
            process.join(max(0.0, deadline - time.monotonic()))
            if process.is_alive():
                kill_process_tree(process)

    def _start(self, workers: set[int]) -> None:
        for worker in workers:
            context = loky.backend.get_context("loky")  # which does not run a script again
            ours, theirs = context.Pipe()
            arguments = theirs, self.packed, self.opening is not None, os.getpid()
            process = context.Process(target=_serve, args=arguments)
            process.start()
            theirs.close()
            self.links[worker] = ours, process
        for worker in workers:
            self.is_usable[worker] = self._answer(worker) == self.opening

    def _scatter(self, method: str, numbers: Any, values: Any, reading: Reading) -> Outcome:
        rows: dict[int, list[int]] = {}
        for row, number in enumerate(numbers):
            worker = number % self.count
            rows.setdefault(worker if self.is_usable[worker] else 0, []).append(row)
        calls = {
            worker: ([numbers[row] for row in own], [values[row] for row in own])
            for worker, own in rows.items()
        }
        for worker in calls.keys() - {0}:
            # A reading may hold the user's code, which is slow to pack, so it is sent only once.
            packed = None if self.readings.get(worker) is reading else pack(reading)
            self.readings[worker] = reading
            with suppress(OSError):  # its death is reported when its answer is due
                self.links[worker][0].send((method, calls[worker], packed))
        answers = {0: getattr(self.copies, method)(*calls[0], reading)} if 0 in calls else {}
        answers |= {worker: self._answer(worker) for worker in calls.keys() - {0}}
        order = np.argsort([row for worker in answers for row in rows[worker]])
        *arrays, amounts = (np.concatenate(each) for each in zip(*answers.values(), strict=True))
        in_order = amounts[order].tolist() if len(amounts) else []
        return Outcome._make([*(array[order] for array in arrays), in_order])

    def _answer(self, worker: int) -> Any:
        try:
            answer = self.links[worker][0].recv()
        except (EOFError, OSError):
            raise CleanStopError(f"a process that stepped {self.copies.maker.name} died") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(pipe: Any, packed: Packed, shows_opening: bool, parent: int) -> None:
    """It first sends its opening or None, and then answers calls until the pipe is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it must outlive Ctrl-C until the run is saved
    copies = unpack(packed)

    def greet() -> str | None:
        if not shows_opening:
            return None
        copy = Copy(copies.maker, generators.available())
        with closing(copy):
            return opening(copy, copies.description)

    with (
        suppress(EOFError, OSError, KeyboardInterrupt),
        watchdog(lambda: is_orphan(parent)),
        closing(copies),
    ):
        call: Callable[..., Any] = greet
        arguments: tuple[Any, ...] = ()
        reading = None
        while True:
            try:
                answer = call(*arguments)
            except (UserError, SchemeError) as error:
                answer = error
            except Exception as error:
                answer = WorkerError(users_traceback(error) or traceback.format_exc())
            pipe.send(answer)
            method, given, packed_reading = pipe.recv()
            reading = unpack(packed_reading) if packed_reading else reading
            call, arguments = getattr(copies, method), (*given, reading)
