"""Whether copies of an environment can play side by side as one task.

Gymnasium does not promise it. Copies may share state, draw different mazes in their constructors,
or be impossible to open together. So we play on one copy, as the environment's author would, unless
a second one passes this test. A copy that fails it by mistake costs only time.
"""

import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, NamedTuple
from zlib import crc32

import gymnasium
import numpy as np
import pandas as pd

from rlgames.core.digests import digest
from rlgames.core.errors import UserError
from rlgames.core.progress import ProgressLines
from rlgames.games.gym import generators
from rlgames.games.gym.description import Description
from rlgames.games.gym.instance import Copy
from rlgames.games.gym.random_play import Record, random_play
from rlgames.games.gym.stepping import Copies

STEPS = 32  # in each play of the test. It is fixed, so that no verdict depends on the clock.
DEEPEST, MOST_ITEMS = 4, 1000  # of the data that is compared
_TIMING = re.compile(r"^t$|time|elapsed|duration|seconds|latency|fps|_ms$", re.IGNORECASE)


class Obstacle(Enum):
    """Why an environment is played on one copy."""

    UNREPEATABLE = "its episodes do not follow from their seeds"
    SEQUENCE = "it plays one fixed sequence of episodes, whatever their seeds"
    CARRIES_OVER = "the numbers in its info depend on earlier episodes"
    SINGLE = "a second copy cannot be opened"
    ASKED = "one_copy is set"
    SHARED = "its copies share state"
    UNLIKE = "its copies differ from each other"


class Comparison(NamedTuple):
    obstacle: Obstacle | None
    opening: str | None = None  # a digest of the first steps, if they repeat
    data: str | None = None  # a digest of the data that a copy holds, if every copy holds the same


def opening(copy: Copy, description: Description) -> str:
    """A digest of the first steps of random play, which are the same on copies of one task."""
    return _digest(_seen(itertools.islice(random_play(copy, description), STEPS)))


def compare_copies(copies: Copies, one_copy: bool) -> Comparison:
    """The copies must not have played yet. With `one_copy`, no two are open at once."""
    description, first = copies.description, copies.get(0)
    lines, steps = ProgressLines(f"Comparing copies of {description.name}"), itertools.count(1)

    def play(copy: Copy, seed: int = 0) -> Iterator[Record]:
        copy.global_generators = generators.available()
        for record in itertools.islice(random_play(copy, description, seed), STEPS):
            lines.update((count := next(steps)) / (4 * STEPS), count)
            yield record

    alone, own_data = list(play(first)), _data(first.layers[-1])
    again, first_steps = list(play(first)), _digest(_seen(alone))
    if _seen(again) != _seen(alone):
        copies.close()
        starts_over = _seen(play(copies.get(0))) == _seen(alone)
        return Comparison(Obstacle.SEQUENCE if starts_over else Obstacle.UNREPEATABLE)
    if one_copy or _reported(again) != _reported(alone):
        return Comparison(Obstacle.ASKED if one_copy else Obstacle.CARRIES_OVER, first_steps)
    try:
        second = copies.get(1)
    except UserError:  # as when a device or a port is in use
        return Comparison(Obstacle.SINGLE, first_steps)
    if second.layers[-1] is first.layers[-1]:
        del copies.made[1]
        return Comparison(Obstacle.SINGLE, first_steps)
    shared = _shared_data(first)
    try:
        # The second copy plays the same episodes, in turns with the first in other episodes.
        beside = [record for record, _ in zip(play(second), play(first, seed=1), strict=True)]
    except Exception:  # which did not happen while the first copy was alone
        return Comparison(Obstacle.SHARED, first_steps)
    if shared != _shared_data(first):
        return Comparison(Obstacle.SHARED, first_steps)
    results = _seen(beside), _reported(beside)
    if results == (_seen(alone), _reported(alone)) and _data(second.layers[-1]) == own_data:
        return Comparison(None, first_steps, _digest(own_data))
    # Copies that are merely different tasks do not disturb each other.
    by_itself = list(play(second))
    is_undisturbed = results == (_seen(by_itself), _reported(by_itself))
    return Comparison(Obstacle.UNLIKE if is_undisturbed else Obstacle.SHARED, first_steps)


def _seen(records: Iterable[Record]) -> str:
    """What the player saw and was paid."""
    return repr([(crc32(each.observation.data), each.rewards, each.ended) for each in records])


def _reported(records: Iterable[Record]) -> str:
    """The numbers in `info`, less those that may be readings of a clock."""
    numbers = (entry for each in records for entry in each.numbers.items())
    return repr([(path, x) for path, x in numbers if not _TIMING.search(str(path[-1]))])


def _digest(thing: Any) -> str:
    return digest(repr(thing), 16)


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
    try:
        return _contents(thing, depth)
    except Exception:  # A proxy, or a file that has been closed, may fail at any question.
        return None


def _contents(thing: Any, depth: int) -> Any:
    if isinstance(thing, bool | int | float | str | np.generic):
        return repr(thing)
    if isinstance(thing, np.ndarray):
        return None if thing.dtype.hasobject else crc32(thing.tobytes())
    if isinstance(thing, pd.DataFrame):
        return _data(thing.select_dtypes("number").to_numpy(float))
    if depth == DEEPEST or callable(thing) or isinstance(thing, type(sys) | gymnasium.Space):
        return None
    if isinstance(thing, set | frozenset):
        return sorted(repr(_data(item, depth + 1)) for item in thing)
    if not isinstance(thing, list | tuple | Mapping):
        thing = getattr(thing, "__dict__", ())
    items = itertools.islice(thing.values() if isinstance(thing, Mapping) else thing, MOST_ITEMS)
    return len(thing), [_data(item, depth + 1) for item in items]
