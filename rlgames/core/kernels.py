"""`@kernel`: numba compilation with a cache that cannot go stale.

numba checks only the file that defines a kernel, and misses changes to what it calls elsewhere.
Kernels call only within their own folder and into `chance.py`, so the cache is keyed by those.
"""

import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# One row of a record array. Its fields read as attributes inside a kernel.
Record = Any

_log = logging.getLogger(__name__)


def kernel(function: Function) -> Function:
    """Never with fastmath: under it, freshly compiled and cached code round differently."""
    settings: Any = numba.config
    users_folder = settings.CACHE_DIR
    root = Path(users_folder or platformdirs.user_cache_dir("rlgames"))
    settings.CACHE_DIR = str(root / _fingerprint(Path(function.__code__.co_filename).parent))
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy")(function))
    finally:
        settings.CACHE_DIR = users_folder


@functools.cache
def _fingerprint(folder: Path) -> str:
    files = [
        Path(__file__),
        Path(__file__).with_name("randomness.py"),
        *sorted(folder.glob("*.py")),
    ]
    sources = [source for file in files if b"kernel" in (source := file.read_bytes())]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


class _CompileNotice(event.Listener):
    """Explains the pause that the first use of a kernel causes."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("rlgames"):
            self.given = True
            _log.info("Compiling for this machine. This takes some seconds, and only once.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
