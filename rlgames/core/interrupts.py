"""Stopping on a signal: soon, and at a point where the work can be saved.

Our own code stops between two steps. A user's environment may take long over a step, or hang, so
a signal breaks into it. If even that has no effect, a watchdog thread ends the process.
"""

import _thread
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# Ctrl-C, a request to end, a closed terminal, and Windows' Ctrl-Break.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
INTERRUPTED = 130  # the exit status
GRACE_SECONDS = 2.5  # for an environment to give way after a signal
ECHO_SECONDS = 0.1  # `timeout` and some shells send one signal twice within this time


@dataclass
class _Process:
    """What the signal handler and the watchdog need to know of the main thread."""

    asked: threading.Event | None = None  # set by a signal, while interrupts are deferred
    save: Callable[[], None] | None = None  # saves the work, while it waits for an environment
    waiting: bool = False  # whether it is inside an environment's code now
    signals: socket.socket | None = None  # which leads to the watchdog, while there is one
    guard: tuple[socket.socket, subprocess.Popen] | None = None  # the way to it, and the process


_process = _Process()


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """A signal sets the event, which the caller heeds when it can. A second one stops at once."""
    asked, first_at = threading.Event(), 0.0

    def ask(number: int, _: object) -> None:
        nonlocal first_at
        insists = asked.is_set() and _is_insistent(number, time.monotonic() - first_at)
        if not asked.is_set():
            first_at = time.monotonic()
            asked.set()
        if insists or _process.waiting:
            raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield asked
        return
    previous = {
        number: signal.signal(number, ask)
        for number in SIGNALS
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN  # as by nohup
    }
    outer, _process.asked = _process.asked, asked
    try:
        yield asked
    finally:
        _process.asked = outer
        for number, handler in previous.items():
            signal.signal(number, handler)


def _is_insistent(number: int, seconds_after_first: float) -> bool:
    """Whether a further signal means "now". A closing terminal may hang up more than once."""
    return number in (signal.SIGINT, signal.SIGTERM) and seconds_after_first > ECHO_SECONDS


def stop_if_asked() -> None:
    """Raise `KeyboardInterrupt` if a signal has been deferred."""
    if _process.asked and _process.asked.is_set():
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """Around a wait for an environment, where even a deferred signal raises `KeyboardInterrupt`."""
    outer, _process.waiting = _process.waiting, True
    try:
        yield
    finally:
        _process.waiting = outer


@contextmanager
def saving_if_stuck(save: Callable[[], None]) -> Iterator[None]:
    """Have the watchdog call `save` before it ends a process that is stuck in an environment."""
    _process.save = save
    try:
        yield
    finally:
        _process.save = None


@contextmanager
def watchdog(abandoned: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """See to it that a signal ends this process and its children. Use it only in our own processes.

    Python runs a signal's handler in the main thread, and so never while that is stuck in compiled
    code. But it also writes the signal's number to a socket at once, which a thread can read.
    A worker passes `abandoned`, which counts as a signal once it is true.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    reader.settimeout(0.1)
    before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    # As an exception, termination still removes temporary files and stops child processes.
    handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in SIGNALS
        if signal.getsignal(number) == signal.SIG_DFL
    }
    thread = threading.Thread(target=_watch, args=(reader, abandoned), daemon=True)
    thread.start()
    _process.signals = writer
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        if _process.guard:
            _process.guard[0].close()
            _process.guard[1].wait()
        _process.signals = _process.guard = None
        writer.close()
        thread.join()
        reader.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def add_guard() -> None:
    """Back the watchdog, if there is one, with the process of `guard.py`. It needs POSIX."""
    if not _process.signals or _process.guard or os.name != "posix":
        return
    theirs, ours = socket.socketpair()
    ours.setblocking(False)
    program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py"))]
    program += map(str, (os.getpid(), GRACE_SECONDS + 0.5, *map(int, SIGNALS)))
    with theirs:  # In a session of its own, Ctrl-C does not reach it.
        process = subprocess.Popen(
            program, stdin=theirs.fileno(), stdout=_process.signals.fileno(), start_new_session=True
        )
    _process.guard = ours, process
    signal.set_wakeup_fd(ours.fileno(), warn_on_full_buffer=False)


def is_orphan(parent: int) -> bool:
    """Whether the process that started this one is gone. On POSIX, it then has another parent."""
    return os.getppid() != parent if os.name == "posix" else not psutil.pid_exists(parent)


def _watch(reader: socket.socket, abandoned: Callable[[], bool]) -> None:
    """Runs until the other end of `reader` is closed."""
    first_at: float | None = None
    while True:
        numbers = b""
        with suppress(TimeoutError):
            if not (numbers := reader.recv(64)):
                return
        if numbers and (guard := _process.guard):
            with suppress(OSError):
                guard[0].send(b"\0")
        for number in filter(SIGNALS.__contains__, numbers):
            first_at = first_at or time.monotonic()
            if _is_insistent(number, time.monotonic() - first_at):
                _end_process()
        if first_at is None and abandoned():
            first_at = time.monotonic()
            _signal_main_thread()
        if first_at and _process.waiting and time.monotonic() - first_at > GRACE_SECONDS:
            try:
                if _process.save:
                    _process.save()
                    os.write(2, b"The environment was stuck. What had been done is saved.\n")
            finally:
                _end_process()


def _signal_main_thread() -> None:
    if hasattr(signal, "pthread_kill"):  # which also ends a sleep, but is missing on Windows
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        _thread.interrupt_main(signal.SIGTERM)


def _end_process() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(INTERRUPTED)
