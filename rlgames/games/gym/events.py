"""An environment's numbers as events."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from reward_schemes import Catalog, RewardScheme
from rlgames.core.metrics import TERM

CATALOG = Catalog(
    events={
        "reward": "The environment's own reward.",
        "step": "1 for each step.",
        "capped": "1 when max_steps cuts an episode short.",
    },
    schemes=(RewardScheme("stock", {"reward": 1}, description="The environment's own reward."),),
)
_TAKEN = {*CATALOG.events, "elapsed", "terminated", "truncated", "steps", "return", "clipping"}
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def numbers_in(info: Mapping[Any, Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, float]]:
    """Each number, with the keys that lead to it."""
    for key, value in info.items():
        if isinstance(value, _NUMBERS):
            yield (*path, key), value  # type: ignore[misc]
        elif isinstance(value, Mapping):
            yield from numbers_in(value, (*path, key))
        elif isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
            yield (*path, key), value.item()


@lru_cache(4096)
def event_name(path: tuple[Any, ...], reward_entries: int = 0) -> str:
    """Nested keys are joined by `_`. A name that is already taken gets `info_` before it."""
    name = re.sub(r"\W", "_", "_".join(map(str, path)))
    taken = name in _TAKEN or name.startswith(TERM) or name in reward_names(reward_entries)
    return f"info_{name}" if taken or not name else name


def reward_names(entries: int) -> list[str]:
    return [f"reward_{entry}" for entry in range(entries)]


def can_spell(name: str, words: frozenset[str]) -> bool:
    """Whether some keys among `words`, one inside another, would give an event this name."""
    splits = [match.start() for match in re.finditer("_", name)][:12]
    return name in words or any(
        name[:at] in words and can_spell(name[at + 1 :], words) for at in splits
    )
