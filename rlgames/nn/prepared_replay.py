"""Replay for a network that first reduces each stack of frames to far fewer numbers.

A step is sampled several times. So it is cheaper to prepare its stack once and store the result,
which also takes less memory.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlgames.core.frames import FrameStack
from rlgames.core.learner import Task, Transition
from rlgames.core.storage import Arrays
from rlgames.nn.replay import Replay, look_back

STACKS_AT_ONCE = 1024


class PreparedReplay(Replay):
    """In place of each frame, it stores the prepared stack in which that frame was the newest."""

    def __init__(
        self, prepare: Callable[[np.ndarray], np.ndarray], task: Task, **options: Any
    ) -> None:
        space, self.prepare = task.observation_space, prepare
        blank = np.zeros((task.envs, *space.shape), space.dtype)
        self.latest = FrameStack.start(blank, options["history"])  # These are still unprepared.
        stacks = prepare(self.latest.frames)
        stack_space = Box(-np.inf, np.inf, stacks.shape[1:], stacks.dtype.type)
        super().__init__(replace(task, observation_space=stack_space), **options)

    def add(
        self, step: Transition, labels: np.ndarray | None = None, envs: np.ndarray | None = None
    ) -> None:
        if step.first.any():  # Only an episode's first step needs the stack from before it.
            self.latest.frames[step.first] = step.observations[step.first, None]
            step = step._replace(observations=self.prepare(self.latest.frames))
        self.latest.push(step.actions, step.next_observations)
        super().add(step._replace(next_observations=self.prepare(self.latest.frames)), labels)

    def frames_of(self, stacks: np.ndarray) -> np.ndarray:
        return self.frames.take(stacks[:, -1], axis=0)

    def state(self) -> Arrays:
        return {**super().state(), "latest": self.latest.frames}

    def restore(self, state: Arrays) -> None:
        super().restore(state if "latest" in state else self._with_prepared_frames(state))

    def _with_prepared_frames(self, state: Arrays) -> Arrays:
        """Up to format 2, a checkpoint had the frames themselves."""
        frames, written = state["frames"], state["written"]
        slots = np.zeros_like(self.slots)
        slots[: len(frames)] = state["slots"].reshape(-1).view(slots.dtype)
        stacks, _ = look_back(slots, np.arange(len(frames)), self.envs, self.history)
        parts = np.array_split(stacks, 1 + len(stacks) // STACKS_AT_ONCE)
        prepared = np.concatenate([self.prepare(frames[part]) for part in parts])
        newest = ((written - 1) * self.envs + np.arange(self.envs)) % len(slots)
        latest = frames[stacks[newest]] if len(frames) else self.latest.frames
        return {**state, "frames": prepared, "latest": latest}
