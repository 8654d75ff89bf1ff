"""Seeding an environment that does not draw all its randomness from `reset(seed=...)`.

Many draw from a global generator, such as `np.random`, or from one that their constructor seeded.
Left alone, the copies would disturb each other's draws, and a test would repeat the first episodes
of training.
"""

import importlib
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np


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


def seed_attributes(holders: Iterable[Any], seed: int) -> None:
    """Seed each generator that is an attribute of one of these objects, each in its own way."""
    values = (value for holder in holders for value in getattr(holder, "__dict__", {}).values())
    kinds = np.random.Generator, np.random.RandomState, random.Random
    for place, generator in enumerate(value for value in values if isinstance(value, kinds)):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)([seed, place + 1]).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed([seed, place + 1])
        else:
            generator.seed(seed + ((place + 1) << 32))
