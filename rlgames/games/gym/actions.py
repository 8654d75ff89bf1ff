"""An environment's actions, and their translation to and from the flat ones that players use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlgames.core.actions import (
    KINDS,
    choice_count,
    flat_mask,
    one_action,
    part_sizes,
)
from rlgames.core.errors import UserError
from rlgames.core.player import random_actions

LARGEST_BOUND = 1e30  # Some authors write float32's largest number for infinity.
MOST_CHOICES = 20_000  # of all the parts of a compound action together


class Action(int):
    """A Python integer with the methods of NumPy's, such as `item`.

    Authors test with one kind, and come to rely on it. Stable-Baselines3 gives NumPy's,
    but `(action == 1) - (action == 2)` works only on Python's.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.int64(int(self)), name)


class Actions(ABC):
    """`source` is the environment's own action space, and `space` is its flat form."""

    def __init__(self, name: str, source: Any, space: Any) -> None:
        self.name, self.source, self.space = name, source, space
        # This is what the environment calls each part's choice 0.
        self.firsts = np.reshape(source.start, space.shape) if hasattr(source, "start") else 0
        self.kind = KINDS[type(space)]
        self.sizes, self.count = part_sizes(space), choice_count(space)

    @abstractmethod
    def unpack(self, action: Any) -> Any:
        """One flat action as the environment takes it."""

    def labels(self, words: Sequence[str] | None) -> list[str]:
        """What to call each entry of an action."""
        return list(words or (f"action[{entry}]" for entry in range(len(self.sizes))))

    def pack(self, action: Any) -> np.ndarray:
        """The reverse of `unpack`, for an action that a user's player has returned."""
        return one_action(self.space, action) - self.firsts

    def shares(self, actions: Any) -> np.ndarray:
        """Where each entry of flat actions lies, from 0 at its lowest to 1 at its highest."""
        return np.asarray(actions) / np.maximum(np.subtract(self.sizes, 1), 1)

    def random(self, legal: np.ndarray, generator: np.random.Generator) -> Any:
        """One flat action, of those that a flat mask allows."""
        keys = generator.integers(2**63, size=1, dtype=np.uint64)
        return random_actions(self.space, legal[None], keys)[0]

    def legal(self, mask: Any) -> np.ndarray:
        """A flat mask. Where the environment allows no choice, it decides what becomes of any."""
        legal = flat_mask(mask)
        if legal.shape != (self.count,):
            raise UserError(
                f"{self.name} gave an action mask of shape {legal.shape}, not {(self.count,)}"
            )
        if len(self.sizes) == 1:  # This usual case is worth a shortcut.
            return legal if legal.any() else ~legal
        starts = np.cumsum(self.sizes) - self.sizes
        return legal | np.repeat(~np.logical_or.reduceat(legal, starts), self.sizes)


class NumberedActions(Actions):
    def __init__(self, name: str, source: spaces.Discrete) -> None:
        super().__init__(name, source, spaces.Discrete(source.n))
        self.numbers = [Action(source.start + place) for place in range(source.n)]

    def unpack(self, action: int) -> Action:
        return self.numbers[action]

    def random(self, legal: np.ndarray, generator: np.random.Generator) -> Any:
        return generator.choice(np.flatnonzero(legal))

    def labels(self, words: Sequence[str] | None) -> list[str]:
        """What to call each action. A name keeps its number, which is the key to press."""
        if not words:
            return [f"action {number}" for number in self.numbers]
        return [f"{number} {word}" for number, word in zip(self.numbers, words, strict=True)]


class ContinuousActions(Actions):
    space: spaces.Box

    def __init__(self, name: str, source: spaces.Box) -> None:
        if max(abs(ends.astype(float)).max() for ends in (source.low, source.high)) > LARGEST_BOUND:
            raise UserError(
                f"{name} has unbounded actions; give its action_space the lowest and highest "
                "values that are of use"
            )
        flat = spaces.Box(source.low.ravel(), source.high.ravel(), dtype=source.dtype.type)
        super().__init__(name, source, flat)

    def unpack(self, action: Any) -> np.ndarray:
        return np.array(action, self.source.dtype).reshape(self.source.shape)

    def shares(self, actions: Any) -> np.ndarray:
        low, high = self.space.low.astype(float), self.space.high.astype(float)
        return ((actions - low) / np.where(high > low, high - low, 1)).clip(0, 1)

    def legal(self, mask: Any) -> np.ndarray:
        return np.ones(self.count, bool)


class CompoundActions(Actions):
    """Several choices at once. Each switch of a `MultiBinary` is a part with two choices."""

    def __init__(self, name: str, source: spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        sizes = getattr(source, "nvec", np.full(source.shape, 2))
        if sizes.sum() > MOST_CHOICES:
            raise UserError(f"{name}'s actions have over {MOST_CHOICES:,} choices in their parts")
        super().__init__(name, source, spaces.MultiDiscrete(sizes.ravel()))

    def unpack(self, action: Any) -> np.ndarray:
        return np.add(action, self.firsts).astype(self.source.dtype).reshape(self.source.shape)


def actions_of(name: str, space: Any) -> Actions:
    """The actions of the environment `name`, whose own action space this is."""
    if isinstance(space, spaces.Discrete):
        return NumberedActions(name, space)
    if isinstance(space, spaces.Box):
        return ContinuousActions(name, space)
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return CompoundActions(name, space)
    raise UserError(
        f"{name}'s actions are a {type(space).__name__} space; a gymnasium.ActionWrapper can "
        "offer them as Discrete, Box, MultiDiscrete or MultiBinary"
    )
