"""Stopping between two steps, where a run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Ctrl-C, a request to end, a closed terminal, and Windows' Ctrl-Break.
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """A signal sets the event. A second Ctrl-C stops at once."""
    asked = threading.Event()

    def ask(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    numbers = [getattr(signal, name) for name in SIGNALS if hasattr(signal, name)]
    previous = {
        number: signal.signal(number, ask)
        for number in (numbers if threading.current_thread() is threading.main_thread() else ())
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN  # as by nohup
    }
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
