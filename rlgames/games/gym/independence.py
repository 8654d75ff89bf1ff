"""Whether copies of an environment can play side by side as one task.

Gymnasium does not promise it. Copies may share state, draw different mazes in their constructors,
or be impossible to open together. So we play on one copy, as the environment's author would, unless
a second one passes this test. A copy that fails it by mistake costs only time.
"""

import hashlib
import itertools
import sys
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import gymnasium
import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.progress import ProgressLines
from rlgames.games.gym import generators
from rlgames.games.gym.description import Description
from rlgames.games.gym.instance import Copy
from rlgames.games.gym.random_play import Record, random_play
from rlgames.games.gym.stepping import Copies

STEPS = 32  # in each play of the test. It is fixed, so that no verdict depends on the clock.
DEEPEST, MOST_ITEMS = 4, 1000  # of the data that is compared


class Obstacle(Enum):
    """Why an environment is played on one copy."""

    UNREPEATABLE = "its episodes do not follow from their seeds"
    SINGLE = "a second copy cannot be opened"
    ASKED = "one_copy is set"
    SHARED = "its copies share state"
    UNLIKE = "its copies differ from each other"

    @property
    def forbids_copies(self) -> bool:
        """Whether a second copy must not be opened, even where a user's command calls for one."""
        return self in (Obstacle.SINGLE, Obstacle.ASKED)


def opening(copy: Copy, description: Description) -> str:
    """A digest of the first steps of random play, which are the same on copies of one task."""
    return _digest(itertools.islice(random_play(copy, description), STEPS))


def find_obstacle(copies: Copies, one_copy: bool) -> tuple[Obstacle | None, str | None]:
    """Any obstacle, and the `opening` if it repeats. The copies must not have played yet."""
    description, first = copies.description, copies.get(0)
    first.global_generators = generators.available()
    lines, steps = ProgressLines(f"Comparing copies of {description.name}"), itertools.count(1)

    def play(copy: Copy, seed: int = 0) -> Iterable[Record]:
        for record in itertools.islice(random_play(copy, description, seed), STEPS):
            lines.update((count := next(steps)) / (4 * STEPS), count)
            yield record

    alone, own_data = _digest(play(first)), _data(first.layers[-1])
    repeats = _digest(play(first)) == alone
    if one_copy or not repeats:
        return Obstacle.ASKED if one_copy else Obstacle.UNREPEATABLE, alone if repeats else None
    try:
        second = copies.get(1)
    except UserError:  # as when a device or a port is in use
        return Obstacle.SINGLE, alone
    if second.layers[-1] is first.layers[-1]:
        del copies.made[1]
        return Obstacle.SINGLE, alone
    second.global_generators = first.global_generators
    shared = _shared_data(first)
    try:
        # The second copy plays the same episodes, in turns with the first in other episodes.
        in_turns = zip(play(second), play(first, seed=1), strict=True)
        beside = _digest(record for record, _ in in_turns)
    except Exception:  # which did not happen while the first copy was alone
        return Obstacle.SHARED, alone
    if shared != _shared_data(first):
        return Obstacle.SHARED, alone
    if beside == alone and _data(second.layers[-1]) == own_data:
        return None, alone
    # Copies that are merely different tasks do not disturb each other.
    return Obstacle.UNLIKE if _digest(play(second)) == beside else Obstacle.SHARED, alone


def _digest(records: Iterable[Record]) -> str:
    """Of what the player saw and was paid. `info` is left out, since it may hold timings."""
    steps = [(each.observation.tobytes(), each.rewards, each.ended) for each in records]
    return hashlib.sha256(repr(steps).encode()).hexdigest()[:16]


def _shared_data(copy: Copy) -> list[Any]:
    """The data on the environment's classes, and in the modules that define them."""
    classes = [each for each in type(copy.layers[-1]).__mro__ if each not in gymnasium.Env.__mro__]
    # A script's or a notebook's variables include much that has nothing to do with it.
    names = {each.__module__ for each in classes} - {"__main__"}
    owners = [*classes, *(sys.modules[name] for name in sorted(names) if name in sys.modules)]
    return [
        _data(value, depth=1)
        for owner in owners
        for name, value in vars(owner).items()
        if not name.startswith("__")
    ]


def _data(thing: Any, depth: int = 0) -> Any:
    """The numbers, text and arrays within an object, in a form that can be compared."""
    if isinstance(thing, bool | int | float | str | np.generic):
        return repr(thing)
    if isinstance(thing, np.ndarray):
        return None if thing.dtype.hasobject else hash(thing.tobytes())
    if depth == DEEPEST or callable(thing) or isinstance(thing, type(sys) | gymnasium.Space):
        return None
    if isinstance(thing, set | frozenset):
        return sorted(repr(_data(item, depth + 1)) for item in thing)
    if not isinstance(thing, list | tuple | Mapping):
        thing = getattr(thing, "__dict__", ())
    items = itertools.islice(thing.values() if isinstance(thing, Mapping) else thing, MOST_ITEMS)
    return len(thing), [_data(item, depth + 1) for item in items]
