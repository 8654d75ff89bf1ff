"""What a learner is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from reward_schemes import Events, RewardScheme
from rlgames.core.actions import choice_count
from rlgames.core.memory import NO_MEMORY, Memory
from rlgames.core.player import Player, Turn
from rlgames.core.schedule import Clock
from rlgames.core.settings import Settings
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays


@dataclass(frozen=True)
class Task:
    """All that a learner is told of the game and the run.

    `network(key, **fields)` builds the game's network, or the user's, with weights drawn from
    `key`. The fields are those of `rlgames.nn.networks.NetworkSpec`.
    """

    observation_space: Box  # of one frame, including what `memory` appends
    action_space: Any  # of one game: one of the learner's `action_spaces`, and flat
    envs: int  # how many games are in each turn
    key: np.uint64  # the source of all the learner's own randomness
    network: Callable[..., Any]
    reward: RewardScheme
    device: str = "cpu"  # or "cuda", or "auto"
    model: Any = None  # the simulator, for a learner that `requires` something of it
    memory: Memory = NO_MEMORY

    @property
    def action_count(self) -> int:
        """The number of actions, or of a Box's entries, or of the choices of all parts together."""
        return choice_count(self.action_space)


class Requirement(NamedTuple):
    """Something that a learner needs of a simulator."""

    what: str  # completes the sentence "this agent needs ..."
    met_by: Callable[[Simulator], bool]


class Transition(NamedTuple):
    """One step of each game. If it ended an episode, `next_*` are the last of that episode."""

    observations: np.ndarray  # (games, *observation shape)
    masks: np.ndarray  # (games, actions): true where an action was legal
    first: np.ndarray  # (games,): whether the step was the first of its episode
    actions: np.ndarray  # (games,), or (games, entries) if an action has several
    rewards: np.ndarray  # (games,)
    events: Events  # (games,): records, which include elapsed, terminated and truncated
    next_observations: np.ndarray
    next_masks: np.ndarray


class Learner(ABC):
    """An algorithm that learns to play. For each step, a run calls `act` and then `observe`.

    `Settings` is the class of its settings. `action_spaces` lists the kinds that it can take, of
    Discrete, MultiDiscrete and Box. `requires` lists what it needs of the simulator, which it then
    gets as `task.model`. `generalizes` says whether its weights can play a game of another shape,
    such as a larger board. `can_start` lists the other learners that can start from its weights,
    by way of `converted`. `history` is the number of frames that it reads.
    """

    Settings: ClassVar[type[Settings]] = Settings
    action_spaces: ClassVar[tuple[type, ...]] = (Discrete,)
    requires: ClassVar[tuple[Requirement, ...]] = ()
    generalizes: ClassVar[bool] = True
    can_start: ClassVar[tuple[type, ...]] = ()
    history = 1

    def __init__(self, task: Task, settings: Any) -> None:
        self.task, self.settings = task, settings

    @abstractmethod
    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, Any]:
        """Return an action for each game, which may explore, and any extras for `observe`."""

    @abstractmethod
    def observe(self, transition: Transition, extras: Any, clock: Clock) -> None:
        """Learn from the actions that were just chosen. `clock` already counts their steps."""

    @abstractmethod
    def policy(self) -> Player:
        """Return a player of what has been learned so far, which does not explore."""

    @abstractmethod
    def weights(self) -> Arrays:
        """Return the arrays from which `policy()` can be rebuilt. A policy file holds them."""

    @abstractmethod
    def adopt(self, weights: Arrays) -> None:
        """Start from arrays that `weights()` gave."""

    @classmethod
    def load_policy(cls, task: Task, settings: Any, weights: Arrays) -> Player:
        """Rebuild a saved player. A subclass may skip what only training needs, such as replay."""
        learner = cls(task, settings)
        learner.adopt(weights)
        return learner.policy()

    @classmethod
    def converted(cls, weights: Arrays, like: Arrays) -> Arrays:
        """Turn this learner's weights into those of one of `can_start`, shaped as `like` is."""
        return weights

    def state(self) -> Arrays:
        """Return all that an exact resume needs. A checkpoint holds it."""
        return self.weights()

    def restore(self, state: Arrays) -> None:
        """Continue from arrays that `state()` gave."""
        self.adopt(state)

    def discount(self, clock: Clock) -> float:
        """Return gamma, for each unit of the game's time. A reward's potential is shaped by it."""
        return 1.0

    def statistics(self, clock: Clock) -> dict[str, float]:
        """Return columns of the log for the steps since the last call, with NaN for no value."""
        return {}

    def describe(self) -> list[str]:
        """Return the lines that a run prints at its start."""
        return []
