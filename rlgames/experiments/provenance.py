"""A digest of all the code that decides a trial's result, so that no stale trial is reused."""

import dis
import functools
import importlib.util
import io
import pickle
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import reward_schemes
from rlgames.core import outside
from rlgames.core.digests import digest
from rlgames.runs.config import Config

TRAINING_FOLDERS = ("core", "nn", "learners", "games", "runs")
TRIAL_FILES = ("trials.py", "stopping.py", "evaluate.py")


def fingerprint(config: Config) -> str:
    """Of our own source, and of the user's game, learner, network and reward terms."""
    things = [config.game, [code.target for code in config.code], dict(config.reward.code)]
    things += config.game.ingredients(config.options)
    try:
        _Describer(description := io.BytesIO()).dump(things)
    except Exception:  # pickling can fail in any way
        return secrets.token_hex(8)  # what cannot be compared counts as changed
    return digest(_our_source() + description.getvalue(), 16)


def _our_source() -> bytes:
    folders = [Path(outside.__file__).parents[1] / name for name in TRAINING_FOLDERS]
    folders.append(Path(reward_schemes.__file__).parent)
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    files += [Path(__file__).with_name(name) for name in TRIAL_FILES]
    return b"".join(file.read_bytes() for file in files)


class _Describer(pickle.Pickler):
    """Follows the user's functions and classes into all that they use. Nothing reads it back."""

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, set | frozenset):  # whose order differs between processes
            return repr(sorted(map(repr, thing)))
        return sys.intern(thing) if type(thing) is str else None  # pickle notes which are shared

    def reducer_override(self, thing: Any) -> Any:
        parts: list[Any]
        if isinstance(thing, CodeType):
            parts = [thing.co_code, thing.co_consts, thing.co_names]
        elif isinstance(thing, ModuleType):
            parts = _contents(vars(thing)) if _is_users(thing.__name__) else [thing.__name__]
        elif isinstance(thing, property | staticmethod | classmethod | functools.cached_property):
            parts = [getattr(thing, name, None) for name in ("fget", "__func__", "func")]
        elif not isinstance(thing, FunctionType | type) and hasattr(thing, "__wrapped__"):
            parts = [thing.__wrapped__]  # as by numba, or by functools.cache
        elif isinstance(thing, FunctionType) and _is_users(thing.__module__):
            used = {name: thing.__globals__.get(name) for name in _names_in(thing.__code__)}
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            parts = [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, used]
            parts += _imported_sources(thing.__code__)
        elif isinstance(thing, type) and _is_users(thing.__module__):
            parts = [thing.__bases__, _contents(vars(thing))]
        else:
            return NotImplemented
        return list, (), None, iter(parts)  # as items, the parts may refer back to the whole


def _names_in(code: CodeType) -> Iterator[str]:
    """The global names that a function reads, with those of the functions defined within it."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _is_users(module: str) -> bool:
    return module not in sys.modules or outside.is_users(
        module, getattr(sys.modules[module], "__file__", None)
    )


def _contents(namespace: Any) -> list[Any]:
    """Less what Python and libraries put there."""
    return [
        (name, value)
        for name, value in namespace.items()
        if not name.startswith(("__", "_abc"))
        or (isinstance(value, FunctionType) and _is_users(value.__module__))
    ]


def _imported_sources(code: CodeType) -> list[bytes]:
    """Of the user's modules that a function imports only when it runs."""
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"]
    specs = [importlib.util.find_spec(name.partition(".")[0]) for name in names if name]
    files = [
        Path(s.origin)
        for s in specs
        if s and s.origin and s.has_location and outside.is_users(s.name, s.origin)
    ]
    packages = [file.parent.rglob("*.py") if file.stem == "__init__" else [file] for file in files]
    return [file.read_bytes() for package in packages for file in sorted(package)]
