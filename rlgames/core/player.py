"""A player: anything that chooses actions."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.memory import NO_MEMORY, Memory
from rlgames.core.randomness import uniform_at, uniform_each

if TYPE_CHECKING:
    from torch import nn


class Turn(NamedTuple):
    """A decision in each game of a batch. Players keep no state: all they need is in here."""

    frames: np.ndarray  # (games, history, *observation shape), oldest first
    previous_actions: np.ndarray  # (games, history): the action that led to each frame
    masks: np.ndarray  # (games, actions)
    keys: np.ndarray  # (games,): the player's randomness, fixed by the episode and the step
    state: np.ndarray  # (games,): for planners, which may read only what is visible
    plans: np.ndarray | None = None  # (games, actions): marks that a player may leave for itself

    @property
    def observations(self) -> np.ndarray:
        return self.frames[:, -1]

    def select(self, rows: np.ndarray) -> "Turn":
        return Turn._make(None if array is None else array[rows] for array in self)


class Player(ABC):
    history = 1  # how many frames it looks at
    memory: Memory = NO_MEMORY  # what each of them is extended by
    value_name = "Q-value"
    sequential = False  # whether it may keep state, and so must play one episode at a time

    @abstractmethod
    def act(self, turn: Turn) -> np.ndarray: ...

    def values(self, turn: Turn) -> np.ndarray | None:
        """What it thinks of each action, for display: (games, actions)."""
        return None

    def state_values(self, turn: Turn) -> np.ndarray | None:
        """The return that it expects from each position, for display: (games,)."""
        values = self.values(turn) if self.value_name == "Q-value" else None
        return None if values is None else np.where(turn.masks, values, -np.inf).max(axis=1)

    def preference_network(self) -> "nn.Module | None":
        """A module from frames, previous actions and masks to what it maximises, for export."""
        return None

    def standalone(self) -> "Player":
        """Itself as it plays from observations alone, where `Turn.state` is not to be had."""
        return self


class RandomPlayer(Player):
    def act(self, turn: Turn) -> np.ndarray:
        return explore(np.zeros(len(turn.keys), np.int64), turn.masks, turn.keys, 1.0, 0.0)


class ConstantPlayer(Player):
    def __init__(self, action: int) -> None:
        self.action = action

    def act(self, turn: Turn) -> np.ndarray:
        return np.full(len(turn.keys), self.action)


class ExploringPlayer(Player):
    """Another player, who moves at random with probability `epsilon`."""

    def __init__(self, player: Player, epsilon: float) -> None:
        self.player, self.epsilon, self.history = player, epsilon, player.history
        self.memory, self.sequential = player.memory, player.sequential

    def act(self, turn: Turn) -> np.ndarray:
        return explore(self.player.act(turn), turn.masks, turn.keys, self.epsilon, 0.0)


def best_legal(values: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return np.where(masks, values, -np.inf).argmax(axis=1)


def sample(probabilities: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """An action for each game, drawn by its row of probabilities."""
    bounds = probabilities.cumsum(axis=1, dtype=np.float64)
    return (bounds <= uniform_each(keys, 0)[:, None] * bounds[:, -1:]).sum(axis=1)


@kernel
def explore(
    greedy: np.ndarray, masks: np.ndarray, keys: np.ndarray, epsilon: float, idle_share: float
) -> np.ndarray:
    """Epsilon-greedy. An exploring move is action 0 with `idle_share`, else uniform if legal."""
    actions = greedy.astype(np.int64)
    for row, key in enumerate(keys):
        if uniform_at(key, 0) >= epsilon:
            continue
        if masks[row, 0] and uniform_at(key, 1) < idle_share:
            actions[row] = 0
        else:
            legal = np.flatnonzero(masks[row])
            actions[row] = legal[int(uniform_at(key, 2) * len(legal))]
    return actions
