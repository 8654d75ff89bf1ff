"""A batch of games that reports events. It pays no reward and never resets itself."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from gymnasium.spaces import Box, Discrete

from reward_schemes import Catalog, Events
from reward_schemes.function import Amounts, RewardFunction, Step
from rlgames.core.actions import ActionSpace, checked_actions, one_action
from rlgames.core.errors import UserError


class Observation(NamedTuple):
    observations: np.ndarray  # (games, *observation shape)
    masks: np.ndarray  # (games, actions): true where legal; see `choice_count` for other spaces


class Symmetries(NamedTuple):
    """Under symmetry s, observation entry i comes from `sources[s, i]`, and action a becomes
    `actions[s, a]`."""

    sources: np.ndarray
    actions: np.ndarray


def event_type(catalog: Catalog) -> np.dtype:
    """A record of the game's events and gauges, the time that the step took, and how it ended."""
    gauges = [f"{gauge}_{when}" for gauge in catalog.gauges for when in ("before", "after")]
    names = [*catalog.events, *gauges, "elapsed", "terminated", "truncated"]
    return np.dtype([(name, np.float64) for name in names])


class Simulator(ABC):
    """The caller holds the state: an array with a row for each game.

    In a built-in game it is a record array that includes each row's random generator, so copying
    it clones the games. In an external one it holds handles, and `external` is true.
    """

    observation_space: Box
    action_count: int
    event_type: np.dtype
    has_masks = False  # whether an action can be illegal
    external = False
    hashes_seeds = False  # whether every bit of a seed affects every random draw of its game
    largest_batch = 16_384
    most_envs: int | None = None  # that a user may set, if that is more than `largest_batch`
    exclusive = False  # whether starting a game ends the one in progress, in any rollout
    repeats = True  # whether an episode follows from its seed and the actions alone
    watched: Literal["live", "recorded"] | None = None  # by a window or a video, if either

    @cached_property
    def action_space(self) -> ActionSpace:
        """The actions of one game. A game whose actions are not numbered sets this instead."""
        return Discrete(self.action_count)

    @abstractmethod
    def start(self, seeds: np.ndarray) -> np.ndarray:
        """A new game for each seed."""

    @abstractmethod
    def observe(self, state: np.ndarray) -> Observation:
        """What a player sees."""

    @abstractmethod
    def advance(self, state: np.ndarray, actions: np.ndarray, events: Events) -> None:
        """Change `state` in place, and add what happened to `events`."""

    def step(self, state: np.ndarray, actions: np.ndarray) -> Events:
        events = np.zeros(len(state), self.event_type)
        self.advance(state, checked_actions(self.action_space, actions, len(state)), events)
        return events

    def step_with(
        self,
        function: RewardFunction,
        state: np.ndarray,
        actions: np.ndarray,
        memories: list[dict[Any, Any]],
    ) -> tuple[Events, list[Amounts]]:
        """Take a step, and show each game's part of it to a reward function, with its memory."""
        before = np.array(self.observe(state).observations)
        events, names = self.step(state, actions), self.event_type.names or ()
        after = np.array(self.observe(state).observations)
        amounts = []
        for row, numbers in enumerate(events.tolist()):
            info = dict(zip(names, numbers, strict=True))
            ending = bool(info["terminated"]), bool(info["truncated"])
            action = self.unpack_action(actions[row])
            step = Step(before[row], action, after[row], info, *ending, memories[row])
            amounts.append(function.amounts(step))
        return events, amounts

    @property
    def episodes_used(self) -> int:
        """How far it has come, if it plays one fixed sequence of episodes whatever their seeds."""
        return 0

    def skip_episodes(self, used: int) -> None:  # noqa: B027 (most games follow their seeds)
        """Go on in that sequence until `used` episodes lie behind, so that none is met again."""

    def for_training(self) -> "Simulator":
        """The game that a learner practises on. Validation and evaluation keep the true one."""
        return self

    def pack(self, observation: Any) -> np.ndarray:
        """A frame, from an observation as the game's own users know it."""
        frame, shape = (
            np.array(observation, self.observation_space.dtype),
            self.observation_space.shape,
        )
        if frame.shape != shape:
            raise UserError(f"an observation should have shape {shape}, not {frame.shape}")
        return frame

    def unpack(self, frame: np.ndarray) -> Any:
        """The reverse of `pack`."""
        return frame.copy()

    def pack_action(self, action: Any) -> np.ndarray:
        """One game's action, from that action as the game's own users know it."""
        return one_action(self.action_space, action)

    def unpack_action(self, action: np.ndarray) -> Any:
        """The reverse of `pack_action`."""
        return np.array(action) if np.ndim(action) else int(action)

    def close(self) -> None:  # noqa: B027 (only external games hold anything)
        """Release what the games hold outside this process."""


@runtime_checkable
class Searchable(Protocol):
    def redraw_hidden(self, state: np.ndarray, keys: np.ndarray) -> None:
        """Replace all that a player cannot see by a fresh draw, so that search may play on."""


@runtime_checkable
class Symmetric(Protocol):
    def symmetries(self) -> Symmetries:
        """The identity comes first."""


@runtime_checkable
class HasLabels(Protocol):
    def labels(self, state: np.ndarray) -> np.ndarray:
        """Whether each action is safe, from hidden state: (games, actions). For training only."""


@runtime_checkable
class HasOdds(Protocol):
    def odds(self, state: np.ndarray) -> np.ndarray:
        """The exact chance of each label, given what a player sees. For training only."""
