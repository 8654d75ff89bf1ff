"""What an environment declares about itself, which takes no play to find out."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from rlgames.core.errors import UserError
from rlgames.games.gym.instance import Copy
from rlgames.games.gym.layout import Layout
from rlgames.games.gym.making import old_api

_log = logging.getLogger(__name__)


class Action(int):
    """A Python integer with the methods of NumPy's, such as `item`.

    Authors test with one kind, and come to rely on it. Stable-Baselines3 gives NumPy's,
    but `(action == 1) - (action == 2)` works only on Python's.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.int64(int(self)), name)


@dataclass(frozen=True)
class Description:
    name: str
    classes: list[type]  # of its wrappers and itself
    layout: Layout
    actions: tuple[Action, ...]
    action_names: list[str]
    time_limit: int | None  # in steps, if it has Gymnasium's `TimeLimit`
    render_mode: str | None  # the one in which we can show it
    steps_per_second: float  # at which it is shown

    @classmethod
    def of(cls, copy: Copy) -> Self:
        name, env = copy.name, copy.env
        layout, space = Layout(_space(copy, "observation_space")), _space(copy, "action_space")
        if not isinstance(space, spaces.Discrete):
            kind = "continuous" if isinstance(space, spaces.Box) else "compound"
            raise UserError(
                f"{name} has {kind} actions, {' '.join(str(space).split())[:80]}, and rlgames "
                "needs Discrete ones; a gymnasium.ActionWrapper can offer a few of them"
            )
        for part in layout.left_out:
            _log.info(f"The text in the observation's '{part}' is left out.")
        actions = tuple(Action(space.start + place) for place in range(space.n))
        names = [f"action {action}" for action in actions]
        meanings: list[str] = getattr(copy.layers[-1], "get_action_meanings", list)()
        if len(meanings) == len(actions):
            names = [f"{n} {word}".lower() for n, word in zip(actions, meanings, strict=True)]
        wrappers = [each for each in copy.layers if isinstance(each, gymnasium.wrappers.TimeLimit)]
        limit = min((each._max_episode_steps for each in wrappers), default=None)
        metadata = getattr(env, "metadata", None) or {}
        offered = metadata.get("render_modes") or ()
        mode = next((mode for mode in ("rgb_array", "ansi") if mode in offered), None)
        pace = metadata.get("render_fps") or (10 if layout.space.dtype.kind == "f" else 4)
        classes = [type(layer) for layer in copy.layers]
        return cls(name, classes, layout, actions, names, limit, mode, min(max(pace, 1), 60))


def _space(copy: Copy, attribute: str) -> Any:
    space = getattr(copy.env, attribute, None)
    if type(space).__module__.partition(".")[0] == "gym":
        raise old_api(copy.name, "has spaces from the old `gym` package")
    if not isinstance(space, spaces.Space):
        raise UserError(f"{copy.name} needs an {attribute}, from gymnasium.spaces")
    return space
