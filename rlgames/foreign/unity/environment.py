"""A modern ML-Agents build as a Gymnasium environment."""

from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from rlgames.foreign.unity.link import API_4, Feedback
from rlgames.foreign.unity.pool import BorrowedPlayer, Pool

# A build must be started to tell its numbers of observations and actions, so those are kept here,
# by the build's path and the time at which it was last changed.
_SIZES: dict[tuple[Path, float], tuple[int, int]] = {}


class UnityEnv(gymnasium.Env):
    """A build takes its seed only as it starts, so its process starts at the first `reset`."""

    def __init__(self, path: Path, unity_timeout: float = 30, real_time: bool = False) -> None:
        self.pool, self.real_time = Pool(path, unity_timeout), real_time
        self.borrowed: BorrowedPlayer | None = None
        build = self.pool.program, self.pool.program.stat().st_mtime
        if build not in _SIZES:
            with closing(Pool(path, unity_timeout)) as pool:
                player = pool.borrow(0, real_time=False).player
                if player.link.service == API_4:
                    raise player.link.failure("is an API-4 build; use it with banana --unity")
                _SIZES[build] = sum(size for _, size in player.sensors), player.action_count
        size, actions = _SIZES[build]
        self.observation_space = Box(-np.inf, np.inf, (size,), np.float32)
        self.action_space = Discrete(actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray | None, dict[str, Any]]:
        self.borrowed = self.borrowed or self.pool.borrow((seed or 0) % 2**31, self.real_time)
        feedback = self.borrowed.player.reset()
        return feedback.observation, _info(feedback)

    def step(self, action: int) -> tuple[np.ndarray | None, float, bool, bool, dict[str, Any]]:
        assert self.borrowed
        feedback = self.borrowed.player.step(int(action))
        ending = feedback.terminated, feedback.truncated
        return feedback.observation, feedback.reward, *ending, _info(feedback)

    def close(self) -> None:
        self.pool.close()


def _info(feedback: Feedback) -> dict[str, Any]:
    return {} if feedback.mask is None else {"action_mask": feedback.mask}
