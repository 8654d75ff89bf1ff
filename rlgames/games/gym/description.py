"""What an environment declares about itself, which takes no play to find out."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import EnumType
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from rlgames.core.errors import UserError
from rlgames.games.gym import mujoco
from rlgames.games.gym.actions import Actions, NumberedActions, actions_of
from rlgames.games.gym.instance import Copy
from rlgames.games.gym.layout import Layout
from rlgames.games.gym.making import old_api
from rlgames.games.gym.options import Options

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Description:
    name: str
    classes: list[type]  # of its wrappers and itself
    layout: Layout
    actions: Actions
    action_names: list[str]  # of each numbered action, or else of each entry of an action
    observation_names: list[str] | None  # of the entries of its flat observation, if it has any
    time_limit: int | None  # in steps, if it has Gymnasium's `TimeLimit`
    render_mode: str | None  # the one in which we can show it
    steps_per_second: float  # at which it is shown

    @classmethod
    def of(cls, copy: Copy) -> Self:
        name, env = copy.name, copy.env
        layout = Layout(_space(copy, "observation_space"))
        actions = actions_of(name, _space(copy, "action_space"))
        for part in layout.left_out:
            _log.info(f"The text in the observation's '{part}' is left out.")
        count = len(actions.labels(None))
        words = _names(copy, "action_names", count) or _meanings(copy, actions)
        entries = _names(copy, "observation_names", layout.space.low.size)
        wrappers = [each for each in copy.layers if isinstance(each, gymnasium.wrappers.TimeLimit)]
        limit = min((each._max_episode_steps for each in wrappers), default=None)
        metadata = getattr(env, "metadata", None) or {}
        offered = metadata.get("render_modes") or ()
        mode = next((mode for mode in ("rgb_array", "ansi") if mode in offered), None)
        pace = metadata.get("render_fps") or (10 if layout.space.dtype.kind == "f" else 4)
        classes = [type(layer) for layer in copy.layers]
        names, pace = actions.labels(words), min(max(pace, 1), 60)
        return cls(name, classes, layout, actions, names, entries, limit, mode, pace)

    def named_by(self, options: Options) -> Self:
        """With the names that the user has given in place of the environment's own."""
        named = self
        if words := options.action_names:
            self._require_count("action_names", words, len(self.action_names), "actions")
            named = replace(named, action_names=self.actions.labels(words))
        if entries := options.observation_names:
            count = self.layout.space.low.size
            self._require_count("observation_names", entries, count, "entries in an observation")
            named = replace(named, observation_names=list(entries))
        return named

    def _require_count(self, key: str, names: Sequence[str], count: int, things: str) -> None:
        if len(names) != count:
            raise UserError(f"{key} has {len(names)} names, and {self.name} has {count} {things}")

    def entry_name(self, entry: int) -> str:
        """What to call an entry of the flat observation."""
        if self.observation_names:
            return self.observation_names[entry]
        label = self.layout.label(entry)
        if key := re.match(r"\[(\D.*?)\]", label):  # A `Dict` space's key is a name already.
            return key[1] + label[key.end() :]
        return f"observation{label}"


def _names(copy: Copy, key: str, count: int) -> list[str] | None:
    """From an attribute or the metadata. A wrapper may have changed how many names are needed."""
    for layer in copy.layers:
        names = getattr(layer, key, None)
        if names is None:
            names = (getattr(layer, "metadata", None) or {}).get(key)
        if isinstance(names, list | tuple | np.ndarray) and len(names) == count:
            return [str(name) for name in names]
    return None


def _meanings(copy: Copy, actions: Actions) -> list[str] | None:
    """The names of actions as Atari's environments give them, or MiniGrid's, or a robot's."""
    core = copy.layers[-1]
    if not isinstance(actions, NumberedActions):
        motors = mujoco.motor_names(core)
        return motors if len(motors) == len(actions.sizes) else None
    words: list[str] = getattr(core, "get_action_meanings", list)()
    if isinstance(enum := getattr(core, "actions", None), EnumType):
        members: list[Any] = list(enum)
        words = [member.name for place, member in enumerate(members) if member.value == place]
    return [word.lower() for word in words] if len(words) == actions.count else None


def _space(copy: Copy, attribute: str) -> Any:
    space = getattr(copy.env, attribute, None)
    if type(space).__module__.partition(".")[0] == "gym":
        raise old_api(copy.name, "has spaces from the old `gym` package")
    if not isinstance(space, spaces.Space):
        raise UserError(f"{copy.name} needs an {attribute}, from gymnasium.spaces")
    return space
