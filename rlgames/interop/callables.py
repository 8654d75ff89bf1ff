"""Between players, which act on batches, and plain functions of one observation."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.player import NO_ACTION, Player, Turn
from rlgames.core.randomness import derive
from rlgames.core.simulator import Simulator


class CallablePlayer(Player):
    """`choose(observation)` or `choose(observation, mask)`. Any `reset` opens each episode."""

    sequential = True

    def __init__(self, choose: Callable[..., Any]) -> None:
        self.choose = choose
        parameters = list(inspect.signature(choose).parameters.values())[1:2]
        self.takes_mask = any(
            each.name == "mask"
            or (each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD)
            for each in parameters
        )

    def act(self, turn: Turn) -> np.ndarray:
        if turn.previous_actions[0, -1] == NO_ACTION and hasattr(self.choose, "reset"):
            self.choose.reset()
        arguments = (turn.observations[0].copy(), turn.masks[0].copy())
        chosen = self.choose(*arguments[: 1 + self.takes_mask])
        if np.size(chosen) != 1 or np.asarray(chosen).dtype.kind not in "iub":
            raise UserError(f"a player should return one whole number, not {chosen!r}")
        return np.asarray(chosen, np.int64).reshape(1)


class Policy:
    """A saved player as a function: `policy(observation, mask)` gives its action.

    It remembers the observations and actions that its network looks back on, so call `reset`
    when an episode begins.
    """

    def __init__(
        self, path: Path | str, settings: dict[str, Any], player: Player, simulator: Simulator
    ) -> None:
        self.path, self.settings, self.player = path, settings, player
        self._space, self._actions = simulator.observation_space, simulator.action_count
        self._needs_mask = simulator.has_masks
        self.reset()

    def reset(self) -> None:
        self._frames: list[np.ndarray] = []
        self._previous_actions = [NO_ACTION] * self.player.history
        self._calls = 0

    def __call__(self, observation: Any, mask: Any = None) -> int:
        frame, history = np.array(observation, self._space.dtype), self.player.history
        if frame.shape != self._space.shape:
            raise UserError(
                f"an observation should have shape {self._space.shape}, not {frame.shape}"
            )
        if mask is None and self._needs_mask:
            raise UserError("this game has illegal actions; pass info['action_mask'] as well")
        legal = np.ones(self._actions, bool) if mask is None else np.array(mask, bool)
        if legal.shape != (self._actions,):
            raise UserError(f"a mask should have shape ({self._actions},), not {legal.shape}")
        self._frames = [*(self._frames or [frame] * history)[1:], frame]
        self._calls += 1
        keys = np.array([derive(np.uint64(0), self._calls)], np.uint64)
        turn = Turn(
            np.array([self._frames]),
            np.array([self._previous_actions]),
            legal[None],
            keys,
            np.empty(1),
        )
        action = int(self.player.act(turn)[0])
        self._previous_actions = [*self._previous_actions[1:], action]
        return action
