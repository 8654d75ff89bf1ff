"""`@kernel`: numba compilation with a cache that cannot go stale.

numba's own cache checks only the file that defines a kernel, and fails where it cannot write or
read. Ours has a file for each compilation, named by the fingerprint of all that went into it.
"""

import functools
import hashlib
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, event, serialize
from numba.core.sigutils import normalize_signature

from rlgames.core.fingerprint import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])

# One row of a record array. Its fields read as attributes inside a kernel.
Record = Any

_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_settings: Any = numba.config
_say_once = functools.cache(logging.getLogger(__name__).info)


def kernel(function: Function) -> Function:
    """Never with fastmath: under it, freshly compiled and cached code round differently."""
    dispatcher: Any = numba.njit(error_model="numpy")(function)
    dispatcher._cache = _Cache(dispatcher)
    return cast(Function, dispatcher)


def compile_seconds() -> float:
    """The wall time that this process has spent compiling kernels."""
    return _timer.duration if _timer.done else 0.0


class _Cache(caching.NullCache):
    """numba asks it to load before each compilation, and to save after."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        self.files: dict[Any, Path] = {}

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        target = (*_VERSIONS, context.codegen().magic_tuple(), _settings.BOUNDSCHECK)
        digest, steady = fingerprint(self.dispatcher, normalize_signature(signature), target)
        function = self.dispatcher.py_func
        # Symbols are named after the function, and two versions of it may meet in one process.
        function.__qualname__ = f"{function.__code__.co_qualname}_{digest[:8]}"
        if not steady or function.__module__ not in sys.modules:  # loading imports it by name
            return None
        folder = Path(_settings.CACHE_DIR or platformdirs.user_cache_dir("rlgames"))
        self.files[signature] = file = folder / f"{digest[:32]}.kernel"
        with suppress(OSError, ImportError):
            content = file.read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(code).digest():
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        file = self.files.pop(signature, None)
        if file is None or compiled.lifted or compiled.library.has_dynamic_globals:
            return  # the last two hold addresses in this process
        code = serialize.dumps(compiled._reduce())
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(hashlib.sha256(code).digest() + code)
        except OSError:
            _say_once(
                f"Cannot keep compiled code in {file.parent}, so every run will compile again. "
                "Set NUMBA_CACHE_DIR to a folder that you can write to."
            )


class _CompileTimer(event.TimingListener):
    """Times our kernels alone, and explains the pause that their first use causes."""

    def notify(self, notice: Any) -> None:
        if isinstance(getattr(notice.data["dispatcher"], "_cache", None), _Cache):
            _say_once("Compiling for this machine. This takes some seconds, and only once.")
            super().notify(notice)


_timer = _CompileTimer()
event.register("numba:compile", _timer)
