"""A saved player as a plain function, for use in any loop."""

from contextlib import closing
from typing import Any

import numpy as np

from rlgames.core.actions import choice_count, flat_mask
from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION, FrameStack
from rlgames.core.player import Turn
from rlgames.core.randomness import derive
from rlgames.runs.lineup import Lineup


class Policy:
    """`policy(observation, mask)` gives its action.

    It remembers the observations and actions that its network looks back on, so call `reset`
    when an episode begins.
    """

    def __init__(self, lineup: Lineup) -> None:
        (self.named,) = lineup.players
        self.player = self.named.player
        with closing(lineup.game.simulator(self.named.options)) as simulator:
            self._simulator = simulator
        self._calls = 0  # It runs on across episodes, so that a sampling policy draws afresh.
        self.reset()

    def reset(self) -> None:
        """Forget the last episode. Call this before the first observation of each new one."""
        self._stack: FrameStack | None = None
        self._actions = np.array([NO_ACTION])
        self._memories = self.player.memory.start(1)

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        """Return the action for an observation. A game with illegal actions needs the mask."""
        space = self._simulator.action_space
        frame, count = self._simulator.pack(observation), choice_count(space)
        if mask is None and self._simulator.has_masks:
            raise UserError("this game has illegal actions; pass info['action_mask'] as well")
        legal = np.ones(count, bool) if mask is None else flat_mask(mask)
        if legal.shape != (count,):
            raise UserError(f"a mask should have shape ({count},), not {legal.shape}")
        frames = self.player.memory.extend(self._memories, frame[None], self._actions)
        if self._stack is None:
            self._stack = FrameStack.start(frames, self.player.history)
        else:
            self._stack.push(self._actions, frames)
        self._calls += 1
        keys = np.array([derive(np.uint64(0), self._calls)], np.uint64)
        turn = Turn(*self._stack, legal[None], keys, np.empty(1), action_space=space)
        self._actions = self.player.act(turn)
        return self._simulator.unpack_action(self._actions[0])
