"""`@kernel`: numba compilation, with a cache that cannot go stale.

numba's cache notices a change only in the file that defines a kernel. So each compilation is
cached in a folder of its own, which is named by a hash of all that it is compiled from.
"""

import functools
import logging
import pickle
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import event

from rlgames.core.digests import digest
from rlgames.core.kernel_sources import source_hash

Function = TypeVar("Function", bound=Callable[..., Any])

# One row of a record array. Its fields read as attributes inside a kernel.
Record = Any

_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_config: Any = numba.config
_config_lock = threading.Lock()
_say_once = functools.cache(logging.getLogger(__name__).info)
# A module is hashed as its first kernel is defined, so that any later edit to it is noticed.
_hash_once = functools.cache(source_hash)


def kernel(function: Function, releases_lock: bool = False) -> Function:
    """Compile a function with numba on its first use, and keep the result for later runs.

    It never uses fastmath, under which freshly compiled and cached code round differently.
    """
    dispatcher: Any = numba.njit(error_model="numpy", nogil=releases_lock)(function)
    dispatcher.compile = functools.partial(_compile, dispatcher, dispatcher.compile)
    if module := sys.modules.get(function.__module__):
        _hash_once(module)
    return cast(Function, dispatcher)


def background_kernel(function: Function) -> Function:
    """A kernel during which other threads may run Python. Only a long one is worth the handover."""
    return kernel(function, releases_lock=True)


def compile_seconds() -> float:
    """The wall time that this process has spent compiling kernels."""
    return _timer.duration if _timer.done else 0.0


def _compile(dispatcher: Any, compile_or_load: Callable[[Any], Any], signature: Any) -> Any:
    """Point numba's cache at the right folder, just before it looks for a new signature there."""
    if signature in dispatcher.overloads:
        return compile_or_load(signature)
    folder = _cache_folder(dispatcher.py_func, signature)
    if folder is None:
        return compile_or_load(signature)
    # numba names machine code after the function, and two versions of one may meet in a process.
    function = dispatcher.py_func
    function.__qualname__ = f"{function.__code__.co_qualname}_{folder.name[:8]}"
    with _config_lock:
        # This is what `cache=True` does, but only now that all of the module's globals exist.
        usual, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            _config.CACHE_DIR = usual
    try:
        return compile_or_load(signature)
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        # Either a cached file is damaged, or the kernel was compiled and the disk is full.
        shutil.rmtree(folder, ignore_errors=True)
        return compile_or_load(signature)


def _cache_folder(function: Callable[..., Any], signature: Any) -> Path | None:
    """A writable folder for this compilation, or None if it cannot be cached.

    No two signatures share a folder. numba numbers the files in one without a lock, so processes
    that compiled two signatures at the same moment could end up with each other's code.
    """
    module = sys.modules.get(function.__module__)
    if module is None or getattr(module, "__file__", None) != function.__code__.co_filename:
        return None  # It was typed into a notebook, or made by `exec`.
    fields = [getattr(argument, "fields", None) for argument in signature]
    parts = function.__code__.co_qualname, signature, fields, _VERSIONS, _config.BOUNDSCHECK
    name = digest(f"{source_hash(module)} {parts}", 24)
    root = Path(_config.CACHE_DIR or platformdirs.user_cache_dir("rlgames"))
    try:
        (root / name).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root / name).close()
    except OSError:
        _say_once(
            f"Cannot keep compiled code in {root}, so every run will compile again. "
            "Set NUMBA_CACHE_DIR to a folder that you can write to."
        )
        return None
    return root / name


class _CompileTimer(event.TimingListener):
    """Times our kernels alone, and explains the pause that their first use causes."""

    def notify(self, notice: Any) -> None:
        if getattr(notice.data["dispatcher"].compile, "func", None) is _compile:
            _say_once("Compiling for this machine. This takes some seconds, and only once.")
            super().notify(notice)


_timer = _CompileTimer()
event.register("numba:compile", _timer)
