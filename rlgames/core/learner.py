"""What a learner is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from reward_schemes import Events, RewardScheme
from rlgames.core.memory import NO_MEMORY, Memory
from rlgames.core.player import Player, Turn
from rlgames.core.schedule import Clock
from rlgames.core.settings import Settings
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays


@dataclass(frozen=True)
class Task:
    """All that a learner is told of the game and the run."""

    observation_space: Box
    action_count: int
    envs: int  # games in each turn
    key: np.uint64  # the source of all its own randomness
    network: Callable[..., Any]  # a torch network, from a key and the fields of a `NetworkSpec`
    reward: RewardScheme
    device: str = "cpu"  # or cuda, or auto
    model: Any = None  # the simulator, for a learner that `requires` something of it
    memory: Memory = NO_MEMORY  # `observation_space` includes what it appends


class Requirement(NamedTuple):
    what: str
    met_by: Callable[[Simulator], bool]


class Transition(NamedTuple):
    """One step of each game. After an episode's end, `next_*` are still of that episode."""

    observations: np.ndarray
    masks: np.ndarray
    first: np.ndarray  # whether the step opened its episode
    actions: np.ndarray
    rewards: np.ndarray
    events: Events
    next_observations: np.ndarray
    next_masks: np.ndarray


class Learner(ABC):
    Settings: ClassVar[type[Settings]] = Settings
    requires: ClassVar[tuple[Requirement, ...]] = ()
    generalizes: ClassVar[bool] = True  # whether its weights can serve a game of another shape
    can_start: ClassVar[tuple[type, ...]] = ()  # other learners, which `converted` serves
    history = 1  # how many frames it looks at

    def __init__(self, task: Task, settings: Any) -> None:
        self.task, self.settings = task, settings

    @abstractmethod
    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, Any]:
        """An action for each game, exploring; and any extras, which `observe` gets back."""

    @abstractmethod
    def observe(self, transition: Transition, extras: Any, clock: Clock) -> None:
        """Learn from the actions just chosen. `clock` includes their steps."""

    @abstractmethod
    def policy(self) -> Player:
        """The player of this moment, who does not explore."""

    @abstractmethod
    def weights(self) -> Arrays:
        """All that `policy()` has learned."""

    @abstractmethod
    def adopt(self, weights: Arrays) -> None:
        """Start from saved `weights()`."""

    @classmethod
    def load_policy(cls, task: Task, settings: Any, weights: Arrays) -> Player:
        learner = cls(task, settings)
        learner.adopt(weights)
        return learner.policy()

    @classmethod
    def converted(cls, weights: Arrays, like: Arrays) -> Arrays:
        """Its saved weights as a start for one of `can_start`, whose own are `like`."""
        return weights

    def state(self) -> Arrays:
        """All that an exact resume needs."""
        return self.weights()

    def restore(self, state: Arrays) -> None:
        self.adopt(state)

    def discount(self, clock: Clock) -> float:
        """Its gamma, for each unit of the game's time. Shaping by a potential needs it."""
        return 1.0

    def statistics(self, clock: Clock) -> dict[str, float]:
        """Columns of the log, for the stretch since the last call. NaN where there is none."""
        return {}

    def describe(self) -> list[str]:
        """Lines that a run prints at its start."""
        return []
