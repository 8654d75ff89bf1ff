"""Seeding an environment that does not draw all its randomness from `reset(seed=...)`.

Many draw from a global generator, such as `np.random`, or from one that their constructor seeded.
Left alone, the copies would disturb each other's draws, and a test would repeat the first episodes
of training.
"""

import importlib
import itertools
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from unittest import mock

import gymnasium
import numpy as np

from rlgames.core.outside import file_of

CONSTRUCTOR_SEED = 0
DEEPEST, MOST_PARTS = 7, 200  # of the search for an environment's generators
_KINDS = np.random.Generator, np.random.RandomState, random.Random


class GlobalGenerator(NamedTuple):
    seed: Callable[[int], Any]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]


def _numpy_state() -> tuple[Any, ...]:
    """With a list in place of its array, which NumPy takes back fifteen times as fast."""
    kind, keys, *rest = np.random.get_state()
    return kind, np.asarray(keys).tolist(), *rest


def _torch() -> Any:
    return importlib.import_module("torch")


GLOBAL_GENERATORS = {
    "random": GlobalGenerator(random.seed, random.getstate, random.setstate),
    "numpy": GlobalGenerator(np.random.seed, _numpy_state, np.random.set_state),
    "torch": GlobalGenerator(
        lambda seed: _torch().default_generator.manual_seed(seed),
        lambda: _torch().get_rng_state().numpy().tobytes(),
        lambda state: _torch().set_rng_state(
            _torch().frombuffer(bytearray(state), dtype=_torch().uint8)
        ),
    ),
}

States = dict[str, Any]  # of global generators, by the names of their modules


def available() -> list[str]:
    """The global generators that an environment could be using."""
    return [name for name in GLOBAL_GENERATORS if name in sys.modules]


def states_of(names: Iterable[str]) -> States:
    return {name: GLOBAL_GENERATORS[name].get_state() for name in names}


def restore(states: States) -> None:
    for name, state in states.items():
        GLOBAL_GENERATORS[name].set_state(state)


@contextmanager
def kept(names: Iterable[str]) -> Iterator[None]:
    """These global generators are afterwards as they were, whatever happens to them inside."""
    states = states_of(names)
    try:
        yield
    finally:
        restore(states)


def seed_global(names: Iterable[str], seed: int) -> None:
    for name in names:
        GLOBAL_GENERATORS[name].seed(seed)


@contextmanager
def constructing() -> Iterator[None]:
    """What a constructor draws, such as a maze, is the task. So it is the same in every copy.

    That holds for the global generators, and for any of NumPy's that it makes without a seed.
    """
    entropy = itertools.count(CONSTRUCTOR_SEED)
    with (
        kept(names := available()),
        mock.patch("numpy.random.bit_generator.randbits", lambda bits: next(entropy), create=True),
    ):
        seed_global(names, CONSTRUCTOR_SEED)
        yield


def held_by(roots: Iterable[Any]) -> list[Any]:
    """The generators within these objects, and within the user's modules that they refer to."""
    found, level, seen = list[Any](), list(roots), set[int]()
    for _ in range(DEEPEST):
        below: list[Any] = []
        for thing in level:
            if id(thing) in seen:
                continue
            seen.add(id(thing))
            with suppress(Exception):  # A proxy, or an object of C's, may fail at any question.
                if isinstance(thing, _KINDS):
                    found.append(thing)
                elif not isinstance(thing, int | float | str | gymnasium.Space):
                    below += itertools.islice(_parts_of(thing), MOST_PARTS)
        level = below
    return found


def _parts_of(thing: Any) -> Iterable[Any]:
    if isinstance(thing, list | tuple | dict):
        return thing.values() if isinstance(thing, dict) else thing
    if isinstance(thing, ModuleType):
        # A script's or a notebook's variables have little to do with its environment.
        values = vars(thing).values() if file_of(thing.__name__) else ()
        return [each for each in values if thing.__name__ != "__main__" or type(each) in _KINDS]
    if isinstance(thing, FunctionType | type):
        own = vars(thing).values() if isinstance(thing, type) else ()
        return [sys.modules.get(thing.__module__), *(each for each in own if type(each) in _KINDS)]
    return [*getattr(thing, "__dict__", {}).values(), type(thing)]


def seed_each(generators: Iterable[Any], seed: int) -> None:
    """Each gets a seed of its own, so that two of them do not draw the same numbers."""
    for place, generator in enumerate(generators, 1):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)([seed, place]).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed([seed, place])
        else:
            generator.seed(seed + (place << 32))
