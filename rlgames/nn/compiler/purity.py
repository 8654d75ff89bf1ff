"""The Python values that a function reads, so that its graph is never used once they have changed.

A graph holds each such value as it was when the function was recorded. A loss that counts its own
calls, or reads a coefficient that training changes, would otherwise be frozen without a sign.
"""

import dis
import functools
import gc
import inspect
import operator
import sys
import traceback
from collections.abc import Callable, Mapping
from enum import Enum
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

# These cannot change. A tensor can, but a graph reads it from its memory.
PLAIN: tuple[type, ...] = (int, float, str, bytes, type(None), np.generic, slice, range, Enum)
PLAIN += (np.ufunc, torch.Tensor, torch.dtype, torch.device)
LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names}
# A learner's count of its updates is known to change. A network's mode is the same in each call.
COUNTER, MODE = "updates", "training"

Result = TypeVar("Result")


class Assumptions:
    """What a function read: each global, and each attribute of an argument, that its code names.

    `unknowable` names a value that the function sets itself, or whose changes cannot be seen from
    outside, as those of a random generator cannot.
    """

    def __init__(self) -> None:
        self.unknowable = ""
        # Each of these is a value's name, a way to read it again, and what it was.
        self.values: dict[tuple[int, str], tuple[str, Callable[[], Any], Any]] = {}
        self.containers: dict[int, tuple[str, Any, list[Any]]] = {}

    def watch(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call the function, and note what it and the functions that it calls could read."""
        self._note_closure(function)
        before, collects = sys.gettrace(), gc.isenabled()
        gc.disable()  # A collection runs unrelated code, which would seem to be the function's.
        sys.settrace(self._on_call)
        try:
            return function(*arguments)
        finally:
            sys.settrace(before)
            if collects:
                gc.enable()

    def broken(self) -> str:
        """The name of a value that is no longer what it was, or "" if there is none."""
        for name, read, value in self.values.values():
            if read() is not value:
                return name
        for name, container, entries in self.containers.values():
            now = _entries(container)
            if len(now) != len(entries) or any(map(operator.is_not, now, entries)):
                return name
        return ""

    def _on_call(self, frame: FrameType, event: str, argument: object) -> None:
        if _is_library(frame.f_globals) or _is_incidental(frame):
            return
        code = frame.f_code
        self.unknowable = self.unknowable or _assigned_outside(code)
        names, seen = {*code.co_names, code.co_name} - {MODE}, set[int]()
        self._note(frame.f_globals, names, seen)
        for name, value in frame.f_locals.items():
            if name.isidentifier():  # Any other is what a comprehension is looping over.
                self._follow(value, name, names, seen)

    def _note(self, namespace: Mapping[str, Any], names: set[str], seen: set[int]) -> None:
        for name in names & namespace.keys():
            value = namespace[name]
            if name == COUNTER:
                self.unknowable = name
            if hasattr(type(value), "__get__"):  # What a method reads is noted when it is called.
                self._note_closure(value)
            else:
                self._assume(namespace, name, functools.partial(namespace.get, name))
                self._follow(value, name, names, seen)

    def _note_closure(self, function: Any) -> None:
        function = inspect.unwrap(getattr(function, "__func__", function))
        if isinstance(function, FunctionType) and not _is_library(function.__globals__):
            cells = function.__closure__ or ()
            for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
                self._assume(cell, name, functools.partial(getattr, cell, "cell_contents", None))

    def _assume(self, owner: object, name: str, read: Callable[[], Any]) -> None:
        self.values.setdefault((id(owner), name), (name, read, read()))

    def _follow(self, value: Any, name: str, names: set[str], seen: set[int]) -> None:
        """Note all that can be reached from a value by way of `names`."""
        if isinstance(value, PLAIN) or id(value) in seen or _is_torch_or_math(value):
            return
        seen.add(id(value))
        if isinstance(value, FunctionType):
            self._note_closure(value)
        elif isinstance(value, tuple | list | dict):
            if not isinstance(value, tuple):
                self.containers.setdefault(id(value), (name, value, _entries(value)))
            for entry in _entries(value):
                self._follow(entry, name, names, seen)
        elif namespaces := _namespaces(value):
            for namespace in namespaces:
                self._note(namespace, names, seen)
            # An object may later get an attribute of its own, in place of its class's default.
            own = namespaces[0]
            for default in names - own.keys():
                if isinstance(getattr(type(value), default, None), int | float | str):
                    self._assume(own, default, functools.partial(own.get, default))
        else:
            self.unknowable = name


@functools.cache
def _assigned_outside(code: CodeType) -> str:
    """The name of an attribute, a global or an outer variable that the code sets, if any."""
    if code.co_name != "__init__":
        for step in dis.get_instructions(code):
            is_outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
            if is_outer or step.opname in ("STORE_ATTR", "STORE_GLOBAL"):
                return step.argval
    return ""


def _is_library(module: Mapping[str, Any]) -> bool:
    package = module.get("__name__", "").partition(".")[0]
    return package in LIBRARIES or package.startswith("namedtuple_")


def _is_incidental(frame: FrameType) -> bool:
    """Whether a call serves an import or the recorder, rather than the function that is watched."""
    for caller, _ in traceback.walk_stack(frame):
        if caller.f_code is Assumptions.watch.__code__:
            break
        if caller.f_code.co_name in ("_find_and_load", "__torch_dispatch__"):
            return True
    return frame.f_code.co_name == "__torch_function__"


def _entries(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_torch_or_math(value: Any) -> bool:
    """Whether it is one of those libraries, or one of their functions or classes."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in ("torch", "math")
    is_code = callable(value) and not isinstance(value, nn.Module)
    return is_code and str(getattr(value, "__module__", "")).partition(".")[0] in ("torch", "math")


def _namespaces(value: Any) -> list[Mapping[str, Any]]:
    """Where a value's attributes are kept, or nothing if its state is hidden in compiled code."""
    if isinstance(value, ModuleType):
        return [vars(value)]
    if isinstance(value, type):
        return [vars(each) for each in value.__mro__]
    if type(value).__new__ is not object.__new__ or not hasattr(value, "__dict__"):
        return []
    own = [vars(value)]
    if isinstance(value, nn.Module):
        own += [value._modules, value._parameters, value._buffers]
    return own + _namespaces(type(value))
