"""A player: anything that chooses actions."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.frames import Inputs
from rlgames.core.kernels import kernel
from rlgames.core.memory import NO_MEMORY, Memory
from rlgames.core.randomness import uniform_at, uniform_each

if TYPE_CHECKING:
    from torch import nn


class Turn(NamedTuple):
    """A decision in each game of a batch. Players keep no state, so all they need is in here."""

    frames: np.ndarray  # (games, history, *observation shape), oldest first
    previous_actions: np.ndarray  # (games, history): the action that led to each frame
    masks: np.ndarray  # (games, actions): true where legal
    keys: np.ndarray  # (games,): the player's randomness, fixed by the episode and the step
    state: np.ndarray  # (games,): the simulator's, of which a planner may read the visible part
    plans: np.ndarray | None = None  # (games, actions): a player may queue later actions here

    @property
    def observations(self) -> np.ndarray:
        """The newest frame of each game."""
        return self.frames[:, -1]

    @property
    def inputs(self) -> Inputs[np.ndarray]:
        """The part of the turn that a network reads."""
        return Inputs(self.frames, self.previous_actions, self.masks)

    def select(self, rows: np.ndarray) -> "Turn":
        """The turn of some of the games."""
        return Turn._make(None if array is None else array[rows] for array in self)


class Player(ABC):
    """Chooses actions for a whole batch of games at once. A subclass needs only `act`."""

    history = 1  # It reads this many frames.
    memory: Memory = NO_MEMORY  # This appends what it remembers to each frame.
    value_name = "Q-value"  # A window shows `values` under this name.
    sequential = False  # This is true if it keeps state, and so plays one episode at a time.
    smallest_batch = 128  # An evaluation gives it at least this many games at once, if it can.

    @abstractmethod
    def act(self, turn: Turn) -> np.ndarray:
        """Return a legal action for each game, as an array of the shape (games,)."""

    def values(self, turn: Turn) -> np.ndarray | None:
        """What it thinks of each action, as (games, actions). This is only for display."""
        return None

    def state_values(self, turn: Turn) -> np.ndarray | None:
        """The return that it expects in each game, as (games,). This is only for display."""
        values = self.values(turn) if self.value_name == "Q-value" else None
        if values is None:
            return None
        return values[np.arange(len(values)), best_legal(values, turn.masks)]

    @property
    def can_sample(self) -> bool:
        """Whether its `values` are a policy's probabilities, from which actions can be drawn."""
        return self.value_name == "probability"

    def preference_network(self) -> "nn.Module | None":
        """The module that `export` writes, which maps `Inputs` to what this player maximises."""
        return None

    def standalone(self) -> "Player":
        """This player as it plays from observations alone, where there is no `Turn.state`."""
        return self


class RandomPlayer(Player):
    """Takes any legal action, each with the same chance."""

    def act(self, turn: Turn) -> np.ndarray:
        return explore(np.zeros(len(turn.keys), np.int64), turn.masks, turn.keys, 1.0, 0.0)


class ConstantPlayer(Player):
    """Always takes the same action."""

    def __init__(self, action: int) -> None:
        self.action = action

    def act(self, turn: Turn) -> np.ndarray:
        return np.full(len(turn.keys), self.action)


class ExploringPlayer(Player):
    """Plays as another player does, but moves at random with the probability `epsilon`."""

    def __init__(self, player: Player, epsilon: float) -> None:
        self.player, self.epsilon, self.history = player, epsilon, player.history
        self.memory, self.sequential = player.memory, player.sequential

    def act(self, turn: Turn) -> np.ndarray:
        return explore(self.player.act(turn), turn.masks, turn.keys, self.epsilon, 0.0)


class SamplingPlayer(Player):
    """Draws each action from another player's probabilities, where that one takes the likeliest."""

    def __init__(self, player: Player) -> None:
        if not player.can_sample:
            raise UserError("--sample needs a policy with probabilities, such as that of ppo")
        self.player, self.value_name, self.history = player, player.value_name, player.history
        self.memory, self.sequential = player.memory, player.sequential

    def act(self, turn: Turn) -> np.ndarray:
        bounds = np.cumsum(self.values(turn) * turn.masks, axis=1, dtype=np.float64)
        # `explore` takes a key's first three numbers, and may be choosing for the same turn.
        draws = uniform_each(turn.keys, 3)
        return (bounds <= draws[:, None] * bounds[:, -1:]).sum(axis=1)

    def values(self, turn: Turn) -> np.ndarray:
        return np.asarray(self.player.values(turn))

    def state_values(self, turn: Turn) -> np.ndarray | None:
        return self.player.state_values(turn)


def legal_actions(masks: np.ndarray | None, games: int, actions: int) -> np.ndarray:
    """The masks themselves or, where there are none, masks under which every action is legal."""
    return np.ones((games, actions), bool) if masks is None else masks


def best_legal(values: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    """The legal action with the highest value in each row of (games, actions)."""
    if masks is not None:
        values = np.where(masks, values, -np.inf)
    return values.argmax(axis=1)


@kernel
def explore(
    greedy: np.ndarray, masks: np.ndarray, keys: np.ndarray, epsilon: float, idle_share: float
) -> np.ndarray:
    """Replace each of the `greedy` actions by an exploring one, with the probability `epsilon`.

    An exploring move is action 0 with the probability `idle_share`, if that is legal. Otherwise
    it is any legal action. Each game's choice follows from its entry in `keys` alone.
    """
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
