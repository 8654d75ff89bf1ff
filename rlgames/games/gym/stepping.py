"""Environments in numbered slots, stepped one after another in one process."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.randomness import short_seed
from rlgames.games.gym.events import event_name, numbers_in
from rlgames.games.gym.layout import Layout
from rlgames.games.gym.making import Maker, close


class Outcome(NamedTuple):
    """A row for each slot."""

    observations: np.ndarray  # flat
    masks: np.ndarray
    events: np.ndarray


@dataclass
class Slot:
    env: Any
    masks: Any  # its `action_masks`, if it has that
    seed: int = 0
    steps: int = 0


@dataclass
class Bank:
    """It is sent to each worker while its slots are empty."""

    maker: Maker
    layout: Layout
    first_action: int
    action_count: int
    columns: Mapping[str, int]  # of each event
    reward_entries: int
    seeds_global_generators: bool
    slots: dict[int, Slot] = field(default_factory=dict)

    def reset(
        self, numbers: Sequence[int], seeds: Sequence[int], anew: bool, extra: Mapping[str, Any]
    ) -> Outcome:
        """`anew` makes each environment again, so that nothing stays of its last episode."""
        outcome = self._blank(len(numbers))
        with global_generators_kept() if self.seeds_global_generators else nullcontext():
            for row, (number, seed) in enumerate(zip(numbers, seeds, strict=True)):
                if self.seeds_global_generators:
                    _seed_global_generators(seed)
                if anew and number in self.slots:
                    close(self.slots.pop(number).env)
                if number not in self.slots:
                    env = seeded(self.maker(**extra), seed)
                    self.slots[number] = Slot(env, mask_method(env))
                slot = self.slots[number]
                slot.seed, slot.steps = seed, 0
                observation, info = slot.env.reset(seed=short_seed(seed))
                self._see(slot, observation, info, outcome, row, over=False)
        return outcome

    def step(self, numbers: Sequence[int], actions: Sequence[int]) -> Outcome:
        outcome = self._blank(len(numbers))
        with global_generators_kept() if self.seeds_global_generators else nullcontext():
            for row, (number, action) in enumerate(zip(numbers, actions, strict=True)):
                slot, events = self.slots[number], outcome.events[row]
                if self.seeds_global_generators:
                    slot.steps += 1
                    _seed_global_generators(slot.seed + slot.steps)
                observation, reward, terminated, truncated, info = slot.env.step(
                    self.first_action + action
                )
                self._count(reward, info, events)
                if over := terminated or truncated:
                    events[-2 if terminated else -1] = 1
                self._see(slot, observation, info, outcome, row, over)
        return outcome

    def render(self, number: int) -> Any:
        """A copy, since some environments draw each picture over the last."""
        with global_generators_kept():
            picture = self.slots[number].env.render()
        if isinstance(picture, str):
            return re.sub(r"\x1b\[[\d;]*m", "", picture)
        return np.array(picture) if np.ndim(picture) in (2, 3) else None

    def close(self) -> None:
        while self.slots:
            close(self.slots.popitem()[1].env)

    def _blank(self, rows: int) -> Outcome:
        space = self.layout.space
        return Outcome(
            np.empty((rows, space.low.size), space.dtype),
            np.ones((rows, self.action_count), bool),
            np.zeros((rows, len(self.columns))),
        )

    def _count(self, reward: Any, info: Mapping[Any, Any], events: np.ndarray) -> None:
        try:
            if self.reward_entries:
                first = self.columns["reward_0"]
                events[first : first + self.reward_entries] = reward
            events[0] = reward if isinstance(reward, float | int) else float(np.sum(reward))
        except (TypeError, ValueError):
            raise UserError(f"{self.maker.name} gave {reward!r} as a reward") from None
        for path, number in numbers_in(info) if info else ():
            if column := self.columns.get(event_name(path, self.reward_entries)):
                events[column] += number

    def _see(
        self, slot: Slot, observation: Any, info: Any, outcome: Outcome, row: int, over: bool
    ) -> None:
        try:
            self.layout.pack(observation, outcome.observations[row])
        except (TypeError, ValueError, LookupError, OverflowError):
            given = " ".join(repr(observation).split())[:80]
            raise UserError(
                f"{self.maker.name} gave an observation that does not fit its space: {given}"
            ) from None
        if slot.masks or "action_mask" in info:
            mask_of(self.maker.name, info, slot.masks, outcome.masks[row], over)


def seeded(env: Any, seed: int) -> Any:
    """For an environment whose `reset` forgets to pass its seed on."""
    if isinstance(env, gymnasium.Env):
        env.unwrapped.np_random = np.random.default_rng(seed)
    env.observation_space.seed(seed + 1)
    env.action_space.seed(seed + 2)
    return env


def mask_of(name: str, info: Any, method: Any, out: np.ndarray, over: bool) -> bool:
    """Write the legal actions, and tell whether the environment gave any."""
    mask = info.get("action_mask")
    if mask is None and method is None:
        out[:] = True
        return False
    mask = np.asarray(method() if mask is None else mask)
    if mask.shape != out.shape:
        raise UserError(f"{name} gave an action mask of shape {mask.shape}, not {out.shape}")
    out[:] = mask
    if not out.any():
        if not over:
            raise UserError(f"{name} allows no action in an episode that has not ended")
        out[:] = True
    return True


def layers_of(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers_of(env.env)


def mask_method(env: Any) -> Any:
    return next(
        (each.action_masks for each in layers_of(env) if hasattr(each, "action_masks")), None
    )


@contextmanager
def global_generators_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _seed_global_generators(seed: int) -> None:
    """For an environment that draws from `random` or `np.random`, which all its copies share."""
    random.seed(seed)
    np.random.seed(random.getrandbits(32))
