"""A hash of everything that the kernels of a module are compiled from.

numba builds into a kernel the other kernels that it calls, and the values of the globals that it
reads. So the hash covers the module's source and the values of its globals, and likewise each
module that it takes compiled code from. Any other file counts only through those values.
"""

import functools
import hashlib
import secrets
import sys
import sysconfig
from collections.abc import Iterator
from enum import Enum, EnumType
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_first_seen: dict[tuple[str, str], str] = {}  # The keys are the names of a module and a global.


def source_hash(module: ModuleType) -> str:
    """The hash, which is random if something in it has changed since this process first saw it.

    That happens when a file is edited during a run, or a global is set in a notebook. The code in
    memory may then be neither the old version nor the new one, so no other process may load it.
    """
    modules, digest = [module], hashlib.sha256()
    for each in modules:  # The list grows as each module names others.
        for name, text in _contents(each, modules):
            key = each.__name__, name
            if _first_seen.setdefault(key, text) != text:
                _first_seen[key] = "changed"  # Changing it back would not undo a compilation.
                return secrets.token_hex()
            digest.update(f"{each.__name__} {name} {text}\n".encode())
    return digest.hexdigest()


def _contents(module: ModuleType, modules: list[ModuleType]) -> Iterator[tuple[str, str]]:
    """Describe the module's source and each of its globals, adding to `modules` on the way."""
    if _may_define_compiled_code(module):
        yield "__file__", hashlib.sha256(_source(module)).hexdigest()
    for name, value in list(vars(module).items()):
        if not name.startswith("__"):
            yield name, repr(_describe(value, modules))


def _describe(value: Any, modules: list[ModuleType]) -> Any:
    """All that a kernel can read of a value, in a form that is the same in every process."""
    match value:
        case np.ndarray() | np.generic():
            return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        case None | int() | float() | complex() | str() | bytes() | np.dtype() | Enum():
            return value
        case tuple():
            return getattr(value, "_fields", None), [_describe(each, modules) for each in value]
        case EnumType():
            return list(value.__members__.values())
        case type():
            return value.__name__, getattr(value, "_fields", getattr(value, "__module__", None))
        case ModuleType():
            if not _is_library(value) and value not in modules:
                modules.append(value)
            return value.__name__
        case _ if callable(value):
            home = sys.modules.get(getattr(value, "__module__", ""))
            if home and not _is_library(home) and _may_define_compiled_code(home):
                _describe(home, modules)
            cells = getattr(getattr(value, "py_func", None), "__closure__", None) or ()
            enclosed = [cell.cell_contents for cell in cells if cell.cell_contents is not value]
            return getattr(value, "__name__", None), _describe(tuple(enclosed), modules)
    return None  # A kernel cannot read anything else, such as a list or an ordinary object.


@functools.cache
def _may_define_compiled_code(module: ModuleType) -> bool:
    source = _source(module)
    return any(mark in source for mark in (b"@kernel", b"kernel(", b"import numba", b"from numba"))


def _source(module: ModuleType) -> bytes:
    file = Path(getattr(module, "__file__", None) or "")
    return file.read_bytes() if file.is_file() else b""


def _is_library(module: ModuleType) -> bool:
    """Whether it is part of Python or of another installed package, which nobody edits."""
    if module.__name__.partition(".")[0] in ("rlgames", "reward_schemes"):
        return False
    file = getattr(module, "__file__", None)
    return file is None or file.startswith(_STANDARD_LIBRARY) or "-packages" in file
