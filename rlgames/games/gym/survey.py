"""What a little random play tells of an environment: its spaces, events, speed and randomness."""

import inspect
import logging
import random
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from types import CodeType
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlgames.core.errors import UserError
from rlgames.games.gym.events import CATALOG, can_spell, event_name, numbers_in, reward_names
from rlgames.games.gym.layout import Layout
from rlgames.games.gym.making import Maker, close, old_api
from rlgames.games.gym.options import MOST_STEPS, Options
from rlgames.games.gym.stepping import Bank, global_generators_kept, layers_of, mask_method, mask_of

SURVEY_STEPS, SURVEY_SECONDS, FEWEST_STEPS = 3000, 2.0, 10
MOST_EVENTS = 200

_log = logging.getLogger(__name__)
_SURVEYS: dict[Any, "Survey"] = {}


def survey_of(options: Options) -> "Survey":
    """Once in a process for each environment and its arguments."""
    maker = Maker(options.env, options.env_arg)
    if (key := maker.identity) not in _SURVEYS:
        _SURVEYS[key] = Survey(maker)
    return _SURVEYS[key]


class Survey:
    """No result depends on how far it gets in its time: an event that it misses can be named."""

    def __init__(self, maker: Maker) -> None:
        self.maker, self.name = maker, maker.name
        with global_generators_kept(), ExitStack() as stack:
            close(maker())  # the first may take long over its imports
            before, began = _global_states(), time.perf_counter()
            env = maker()
            self.making_seconds = time.perf_counter() - began
            stack.callback(close, env)
            self.layout = Layout(self._space(env, "observation_space"))
            self.first_action, self.action_count = self._actions(self._space(env, "action_space"))
            layers = list(layers_of(env))
            self.classes = [type(layer) for layer in layers]
            self.has_limit = any(isinstance(each, gymnasium.wrappers.TimeLimit) for each in layers)
            self._note_looks(env)
            for name in self.layout.left_out:
                _log.info(f"The text in the observation's '{name}' is left out.")
            self.events, self.reward_entries = dict(CATALOG.events), 0
            self.has_masks = self.has_capped = False
            self._play(env)
            self.uses_global_generators = _global_states() != before
        if not (maker.is_unity or np.array_equal(self._opening(), self._opening(), equal_nan=True)):
            _log.warning(
                f"{self.name} does not repeat under the same seed, so players meet different "
                "episodes and runs differ. Draw its randomness from self.np_random."
            )

    def bank(self, events: Sequence[str]) -> Bank:
        columns = {name: column for column, name in enumerate(events)}
        actions = self.first_action, self.action_count
        rest = self.reward_entries, self.uses_global_generators
        return Bank(self.maker, self.layout, *actions, columns, *rest)

    def _opening(self) -> np.ndarray:
        """The first observations and rewards of one fixed episode."""
        with closing(self.bank([*self.events, "terminated", "truncated"])) as bank:
            steps = [bank.reset([0], [0], True, {})]
            while len(steps) < FEWEST_STEPS and not steps[-1].events[0, -2:].any():
                legal = np.flatnonzero(steps[-1].masks[0])
                steps.append(bank.step([0], [int(legal[len(steps) % len(legal)])]))
        return np.concatenate([np.append(step.observations, step.events[0, 0]) for step in steps])

    def _note_looks(self, env: Any) -> None:
        metadata = getattr(env, "metadata", None) or {}
        modes = [mode for mode in ("rgb_array", "ansi") if mode in metadata.get("render_modes", ())]
        self.render_mode = modes[0] if modes else None
        pace = metadata.get("render_fps") or (4 if self.layout.space.dtype.kind != "f" else 10)
        self.steps_per_second = min(max(pace, 1), 60)
        meanings: Any = getattr(getattr(env, "unwrapped", env), "get_action_meanings", list)()
        numbers = range(self.first_action, self.first_action + self.action_count)
        self.action_names = [f"action {number}" for number in numbers]
        if len(meanings) == self.action_count:
            self.action_names = [
                f"{n} {word}".lower() for n, word in zip(numbers, meanings, strict=True)
            ]

    def cap(self, options: Options) -> int | None:
        return options.max_steps or (None if self.has_limit else MOST_STEPS)

    def _space(self, env: Any, name: str) -> Any:
        space = getattr(env, name, None)
        if type(space).__module__.partition(".")[0] == "gym":
            raise old_api(self.name, "has spaces from the old `gym` package")
        if not isinstance(space, spaces.Space):
            raise UserError(f"{self.name} needs an {name}, from gymnasium.spaces")
        return space

    def _actions(self, space: Any) -> tuple[int, int]:
        if isinstance(space, spaces.Discrete):
            return int(space.start), int(space.n)
        kind = "continuous" if isinstance(space, spaces.Box) else "compound"
        raise UserError(
            f"{self.name} has {kind} actions, {' '.join(str(space).split())[:80]}, and rlgames "
            "needs Discrete ones; a gymnasium.ActionWrapper can offer a few of them"
        )

    def _play(self, env: Any) -> None:
        try:
            inspect.signature(list(layers_of(env))[-1].reset).bind(seed=0)
        except TypeError:
            raise old_api(self.name, "takes no seed in reset") from None
        generator, over, steps, seconds = np.random.default_rng(0), True, 0, []
        masks, deadline = mask_method(env), time.monotonic() + SURVEY_SECONDS
        legal = np.ones(self.action_count, bool)
        while steps < SURVEY_STEPS and (steps < FEWEST_STEPS or time.monotonic() < deadline):
            if over:
                _, info = self._unpacked(env.reset(seed=steps), "reset", 2)
            self.has_masks |= mask_of(self.name, info, masks, legal, over=False)
            action = self.first_action + int(generator.choice(np.flatnonzero(legal)))
            began = time.perf_counter()
            outcome = env.step(action)
            seconds.append(time.perf_counter() - began)
            steps += 1
            _, reward, terminated, truncated, info = self._unpacked(outcome, "step", 5)
            self._note(reward, info)
            over = terminated or truncated
        self.step_seconds = float(np.median(seconds))

    def _unpacked(self, outcome: Any, method: str, count: int) -> Any:
        if not (isinstance(outcome, tuple | list) and len(outcome) == count):
            raise old_api(self.name, f"does not give {count} values from {method}")
        if not isinstance(outcome[-1], dict):
            raise old_api(self.name, f"does not give an info dict last from {method}")
        return outcome

    def _note(self, reward: Any, info: dict[Any, Any]) -> None:
        if isinstance(reward, np.ndarray | list | tuple) and np.size(reward) > 1:
            self.reward_entries = np.size(reward)
            self.events["reward"] = "The sum of the environment's vector reward."
            for entry, name in enumerate(reward_names(self.reward_entries)):
                self.events[name] = f"Entry {entry} of that vector."
        for path, _ in numbers_in(info):
            name = event_name(path, self.reward_entries)
            if name not in self.events and len(self.events) < MOST_EVENTS:
                self.events[name] = "info" + "".join(f"[{key!r}]" for key in path)

    def in_source(self, event: str) -> bool:
        """Whether its code spells out this name, which tells an event yet to come from a typo."""
        return can_spell(event, self._words) or event in {event_name((w,)) for w in self._words}

    @cached_property
    def _words(self) -> frozenset[str]:
        """The quoted words and keywords in its classes, and in what their modules define."""
        classes = {base for kind in self.classes for base in kind.__mro__}
        classes -= {*gymnasium.Wrapper.__mro__}
        homes = {kind.__module__ for kind in classes}
        things: list[Any] = [*classes, self.maker.source, self.maker.arguments]
        for home in homes & sys.modules.keys():
            public = [v for k, v in vars(sys.modules[home]).items() if not k.startswith("__")]
            things += [each for each in public if getattr(each, "__module__", home) == home]
        return frozenset(re.sub(r"\W", "_", word) for word in _strings(things, depth=8))


def _strings(thing: Any, depth: int) -> Iterator[str]:
    inside: Any = ()
    if isinstance(thing, str):
        yield thing
    elif isinstance(thing, CodeType):
        inside = thing.co_consts
    elif isinstance(thing, type):
        own = vars(thing).items()
        inside = [v for k, v in own if k not in ("metadata", "__module__", "__static_attributes__")]
    elif isinstance(thing, dict):
        inside = [*thing, *thing.values()]
    elif isinstance(thing, list | tuple | set | frozenset):
        inside = thing
    elif inspect.isfunction(thing) or isinstance(thing, property | staticmethod | classmethod):
        inside = [getattr(thing, name, None) for name in ("__code__", "__wrapped__", "fget")]
    for each in inside if depth else ():
        yield from _strings(each, depth - 1)


def _global_states() -> tuple[Any, ...]:
    _, keys, *rest = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), rest
