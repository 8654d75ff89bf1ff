"""One copy of a user's environment, behind calls that allow for the usual liberties."""

import inspect
import io
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest import mock

import gymnasium
import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.interrupts import interruptible
from rlgames.core.outside import exit_as_error
from rlgames.games.gym import generators, mujoco
from rlgames.games.gym.making import Maker, old_api

_log = logging.getLogger(__name__)


class Step(NamedTuple):
    """What `step` gave. After `reset`, the reward is 0 and the episode has not ended."""

    observation: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: Mapping[Any, Any]
    mask: Any  # of the legal actions, or None if the environment gives none


@contextmanager
def calling(global_generators: Sequence[str]) -> Iterator[None]:
    """Around any calls of an environment's code, which may hang, exit or draw random numbers."""
    with interruptible(), exit_as_error(), generators.kept(global_generators):
        yield


class Copy:
    """It lives for many episodes, as it would in its author's own loop.

    Its `reset`, `step` and `render` must be called inside `calling(self.global_generators)`.
    """

    def __init__(self, maker: Maker, global_generators: Sequence[str] = (), **extra: Any) -> None:
        """Each copy has its own state of the `global_generators`. `extra` goes to the `Maker`."""
        self.name, self.global_generators = maker.name, global_generators
        # The variable keeps `pygame.init` from looking for speakers, which it does noisily.
        silent = {"SDL_AUDIODRIVER": "dummy"} if "SDL_AUDIODRIVER" not in os.environ else {}
        with calling(()), generators.constructing(), ExitStack() as stack:
            os.environ.update(silent)
            stack.callback(lambda: [os.environ.pop(name, None) for name in silent])
            self.env: Any = maker(**extra)
        self.is_borrowed = self.env is maker.source  # the user's own object, and no copy of it
        self.layers = list(_layers_of(self.env))
        self._mask_owner = next((e for e in self.layers if hasattr(e, "action_masks")), None)
        self._simulation = mujoco.simulation_of(self.layers[-1])
        self._reset_keywords = _keywords(self.env.reset)
        self._generator_states: generators.States = {}
        self._held_generators: list[Any] = []
        self._has_failed_to_render, self.resets = False, 0
        self._observation: Any = None

    def reset(self, seed: int) -> Step:
        if not self.resets:  # Gymnasium would make these generators later, with no seed
            core = self.layers[-1]
            if isinstance(core, gymnasium.Env) and core._np_random is None:
                core.np_random = np.random.default_rng(seed)
            self.env.observation_space.seed(seed + 1)
            self.env.action_space.seed(seed + 2)
            self._held_generators = generators.held_by(self.layers)
        self.resets += 1
        generators.seed_each(self._held_generators, seed)
        generators.seed_global(self.global_generators, seed)
        keywords = {"seed": seed, "options": None}
        outcome = self.env.reset(**{key: keywords[key] for key in self._reset_keywords})
        if not (isinstance(outcome, tuple | list) and len(outcome) == 2):
            raise old_api(self.name, "does not give 2 values from reset")
        return self._as_step("reset", Step(outcome[0], 0.0, False, False, outcome[1], None))

    def step(self, action: Any) -> Step:
        generators.restore(self._generator_states)
        outcome = self.env.step(action)
        if not (isinstance(outcome, tuple | list) and len(outcome) == 5):
            raise old_api(self.name, "does not give 5 values from step")
        step = self._as_step("step", Step._make([*outcome, None]))
        if self._simulation is not None:
            mujoco.require_stable(self.name, self._simulation)
        return step

    def _as_step(self, method: str, given: Step) -> Step:
        """What `method` gave, put right where that is possible, and with its mask."""
        observation, reward, terminated, truncated, info, _ = given
        if info is None:
            info = {}
        elif not isinstance(info, Mapping):
            form = "observation, info" if method == "reset" else "observation, ..., info"
            raise UserError(
                f"{self.name}: {method} should return ({form}), where info is a dict, "
                f"but its last value is a {type(info).__name__}"
            )
        if observation is None and (terminated or truncated):  # the one before stands in
            observation = self._observation
        self._observation, mask = observation, info.get("action_mask")
        if mask is None and self._mask_owner is not None and not terminated:
            mask = self._mask_owner.action_masks
            mask = mask() if callable(mask) else mask
        self._generator_states = generators.states_of(self.global_generators)
        return Step(observation, reward, bool(terminated), bool(truncated), info, mask)

    def render(self) -> str | np.ndarray | None:
        """Text or an image. An image is copied, as some environments draw each over the last."""
        if self._simulation is not None:
            mujoco.choose_renderer()
        picture = self.env.render()
        if picture is None and not self._has_failed_to_render:
            self._has_failed_to_render = True
            _log.warning(f"{self.name}'s render returns no picture, so its observation is shown.")
        if isinstance(picture, io.StringIO):
            picture = picture.getvalue()
        if isinstance(picture, str):
            return re.sub(r"\x1b\[[\d;]*m", "", picture)  # less a terminal's colours
        return np.array(picture) if np.ndim(picture) in (2, 3) else None

    def close(self) -> None:
        if self.is_borrowed or not hasattr(self.env, "close"):
            return
        with calling(()), ExitStack() as stack:
            # Many environments end by quitting pygame, which would take our window and fonts too.
            if "rlgames.drawing.canvas" in sys.modules:
                for module in ("pygame", "pygame.display"):
                    stack.enter_context(mock.patch.object(sys.modules[module], "quit"))
            self.env.close()
        if self._simulation is not None:
            # If its renderer lived until Python ends, it would print a traceback then.
            self.layers[-1].mujoco_renderer = None


def _layers_of(env: Any) -> Iterator[Any]:
    """Its wrappers from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from _layers_of(env.env)


def _keywords(reset: Any) -> list[str]:
    """`seed` if `reset` takes one, and `options` if it insists on that."""
    parameters = inspect.signature(reset).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    keywords = ["seed"] if takes_any or "seed" in parameters else []
    if "options" in parameters and parameters["options"].default is inspect.Parameter.empty:
        keywords.append("options")
    return keywords
