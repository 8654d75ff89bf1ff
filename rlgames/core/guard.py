"""A tiny program that kills its parent if that does not react to a signal at all.

That happens when compiled code hangs while it holds Python's interpreter lock, so that not even the
watchdog's thread can run. Signal numbers arrive on standard input, and are passed on to that thread
through standard output. The thread answers with a zero.
"""

import os
import select
import signal
import sys


def guard(parent: int, seconds: float, signals: set[int]) -> None:
    patience = None
    while select.select([0], [], [], patience)[0]:
        if not (numbers := os.read(0, 64)):
            return
        if passed_on := numbers.replace(b"\0", b""):
            os.write(1, passed_on)
        if 0 in numbers:
            patience = None
        elif signals & set(numbers):
            patience = seconds if patience is None else min(patience, 0.5)
    os.kill(parent, signal.SIGKILL)


if __name__ == "__main__":
    guard(int(sys.argv[1]), float(sys.argv[2]), set(map(int, sys.argv[3:])))
