"""What stays open for the length of one command, such as the copies of a user's environment."""

import atexit
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_shared: dict[Hashable, Any] = {}
_depth = 0  # of commands, since one may call another


def shared(key: Hashable, make: Callable[[], Any]) -> Any:
    """The one object that this command has under `key`. It is made on first use.

    It needs a `close` method, after which it must be able to open again.
    """
    if key not in _shared:
        _shared[key] = make()
    return _shared[key]


@atexit.register
def close_all() -> None:
    """Close what is shared, so that another process can open it."""
    with ExitStack() as stack:
        for each in _shared.values():
            stack.callback(each.close)


@contextmanager
def command() -> Iterator[None]:
    """Around a command or a function of the Python API. It also serves as a decorator."""
    global _depth
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        if not _depth:
            try:
                close_all()
            finally:
                _shared.clear()
