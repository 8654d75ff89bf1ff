"""An environment's numbers as events."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Real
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
    objection=lambda name: None,  # until an environment is named, any event may turn up
)
_TAKEN = {*CATALOG.events, "elapsed", "terminated", "truncated", "steps", "return", "clipping"}

Path = tuple[Any, ...]  # the keys that lead to an entry of `info`


def entries_of(info: Mapping[Any, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each entry that is not None. A nested dict is followed by the entries within it."""
    for key, value in info.items():
        if value is not None:
            yield (*path, key), value
        if not isinstance(value, float | int) and isinstance(value, Mapping):
            yield from entries_of(value, (*path, key))


def as_number(value: Any) -> float | None:
    """From a number, a truth value, or an array or tensor that holds one alone. Else None."""
    if isinstance(value, float | int):
        return value
    if hasattr(value, "item") and all(side == 1 for side in getattr(value, "shape", (0,))):
        value = value.item()
    return float(value) if isinstance(value, Real | Decimal) else None


def reward_entries(reward: Any) -> list[float] | None:
    """One number, or those of a vector reward. None if it is neither."""
    if (number := as_number(reward)) is not None:
        return [number]
    try:
        return np.asarray(reward, float).ravel().tolist() if np.ndim(reward) else None
    except (TypeError, ValueError):
        return None


@lru_cache(4096)
def event_name(path: Path, reward_size: int = 1) -> str:
    """Nested keys are joined by `_`. A name that is already taken gets `info_` before it."""
    name = re.sub(r"\W", "_", "_".join(map(str, path)))
    taken = name in _TAKEN or name.startswith(TERM) or name in reward_names(reward_size)
    return f"info_{name}" if taken or not name else name


def reward_names(reward_size: int) -> list[str]:
    """The events of a vector reward's entries. A plain reward has none."""
    return [f"reward_{entry}" for entry in range(reward_size)] if reward_size > 1 else []


def spelled(path: Path) -> str:
    return "info" + "".join(f"[{key!r}]" for key in path)
