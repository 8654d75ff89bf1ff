"""A digest of all that goes into a kernel's machine code.

numba builds the functions that a kernel calls, and the values of the globals that they read, into
its code. So the digest follows names to their values, wherever those were defined or computed.
"""

import hashlib
import inspect
import sys
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry

_STANDARD_LIBRARY = str(Path(inspect.__file__).parent)
_CLASS_CONTENTS = ("__members__", "_fields", "_field_defaults", "class_type")
_first_seen: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def fingerprint(*values: Any) -> tuple[str, bool]:
    """The digest, and whether it can be trusted.

    It cannot once a function's globals have changed in this process, as they may in a notebook:
    what was compiled before still holds the old values.
    """
    functions: list[Any] = []
    parts, steady = [_plain(values, functions)], True
    for function in functions:  # grows as each function names others
        called: list[Any] = []
        digest = _digest(_plain(_contents(function), called))
        steady &= _first_seen.setdefault(function, digest) == digest
        parts += [digest, _plain(called, functions)]
    return _digest(parts), steady


def _digest(plain: Any) -> str:
    return hashlib.sha256(repr(plain).encode()).hexdigest()


def _contents(function: Any) -> list[Any]:
    """A function's code, and the values that it can read."""
    if isinstance(function, Dispatcher):
        extras: list[Any] = [function.targetoptions, function.locals]
        function = function.py_func
    else:  # an intrinsic or an overload, which may lean on types that its file registers
        file = Path(function.__code__.co_filename)
        overloads = [
            getattr(template, "_overload_func", None)
            for stub, kind in builtin_registry.globals
            if stub is function
            for template in kind.templates
        ]
        extras = [file.is_file() and file.read_bytes(), overloads]
    code = function.__code__
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    scope = {**function.__globals__, **dict(zip(code.co_freevars, cells, strict=True))}
    named = list(_named(scope, sorted({*names_in(code), *code.co_freevars}), set()))
    return [function.__module__, code, function.__defaults__, named, extras]


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from names_in(inner)


def _named(scope: Mapping[str, Any], names: list[str], entered: set[ModuleType]) -> Iterator[Any]:
    """The values of `names` in `scope`, and in the modules among those."""
    for name in filter(scope.__contains__, names):
        yield name, (value := scope[name])
        if isinstance(value, ModuleType) and value not in entered and not _is_known(value.__name__):
            entered.add(value)
            yield from _named(vars(value), names, entered)


def _is_known(module: str | None) -> bool:
    """Whether the versions of Python, numba and NumPy say all that there is to say of it."""
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names:  # but a user's file may be named wave.py, too
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith(_STANDARD_LIBRARY)
    return package in ("llvmlite", "numba", "numpy")


def _plain(value: Any, functions: list[Any]) -> Any:
    """A form whose `repr` is whole, and the same in every process. Adds to `functions`."""

    def each(*parts: Any) -> list[Any]:
        return [_plain(part, functions) for part in parts]

    match value:
        case Dispatcher() | FunctionType() if not _is_known(value.__module__):
            if value not in functions:
                functions.append(value)
            return "function", functions.index(value)
        case CodeType():
            shape = value.co_qualname, value.co_argcount, value.co_varnames, value.co_names
            return shape, value.co_code, value.co_exceptiontable, each(*value.co_consts)
        case np.ndarray():
            content = hashlib.sha256(value.tobytes()).digest()
            return value.dtype, value.shape, value.strides, content
        case np.generic():  # its repr follows the print options
            return value.dtype, value.tobytes()
        case tuple() | list():
            return getattr(value, "_fields", None), each(*value)
        case set() | frozenset():
            return sorted(map(repr, value))
        case Mapping():
            return each(*value.items())
        case ModuleType():
            return value.__name__
        case type():
            contents = each(*(getattr(value, name, None) for name in _CLASS_CONTENTS))
            return value.__module__, value.__qualname__, contents
        case types.Omitted():
            return "omitted", each(value.value)
        case types.Dispatcher():
            return each(value.dispatcher)
        case types.Type():
            return type(value).__name__, each(value.key)
        case _ if callable(value) and _is_known(getattr(value, "__module__", None)):
            return value.__module__, getattr(value, "__name__", None) or repr(value)
        case _ if hasattr(value, "__wrapped__"):
            return each(value.__wrapped__)
    return value
