"""A player: anything that chooses actions."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from rlgames.core.actions import ActionSpace, part_sizes, within_bounds
from rlgames.core.errors import UserError
from rlgames.core.frames import Inputs
from rlgames.core.kernels import kernel
from rlgames.core.memory import NO_MEMORY, Memory
from rlgames.core.randomness import derive_each, uniform_at, uniform_each, uniform_rows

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
    action_space: ActionSpace | None = None  # of one game; None stands for a Discrete one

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
        return Turn._make(each[rows] if isinstance(each, np.ndarray) else each for each in self)


class Player(ABC):
    """Chooses actions for a whole batch of games at once. A subclass needs only `act`."""

    history = 1  # It reads this many frames.
    memory: Memory = NO_MEMORY  # This appends what it remembers to each frame.
    value_name = "Q-value"  # A window shows `values` under this name.
    sequential = False  # This is true if it keeps state, and so plays one episode at a time.
    smallest_batch = 128  # An evaluation gives it at least this many games at once, if it can.

    @abstractmethod
    def act(self, turn: Turn) -> np.ndarray:
        """Return a legal action for each game: (games,), or (games, entries) if it has several."""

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
        """Whether it has a policy from which `sample` can draw actions."""
        return self.value_name == "probability"

    def sample(self, turn: Turn) -> np.ndarray:
        """Draw each action from the probabilities that `values` gives."""
        bounds = np.cumsum(self.values(turn) * turn.masks, axis=1, dtype=np.float64)
        return (bounds <= uniform_each(turn.keys, 0)[:, None] * bounds[:, -1:]).sum(axis=1)

    def preference_network(self) -> "nn.Module | None":
        """The module that `export` writes, which maps `Inputs` to what this player maximises."""
        return None

    def standalone(self) -> "Player":
        """This player as it plays from observations alone, where there is no `Turn.state`."""
        return self


class RandomPlayer(Player):
    """Takes any legal action, each with the same chance."""

    def act(self, turn: Turn) -> np.ndarray:
        if turn.action_space is None or isinstance(turn.action_space, Discrete):
            return explore(np.zeros(len(turn.keys), np.int64), turn.masks, turn.keys, 1.0, 0.0)
        return random_actions(turn.action_space, turn.masks, turn.keys)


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
        own, random = np.asarray(self.player.act(turn)), RandomPlayer().act(turn)
        explores = uniform_each(turn.keys, 0) < self.epsilon
        # Transposed, the games are the last axis, so one choice covers all of an action's entries.
        return np.where(explores, random.T, own.reshape(random.shape).T).T


class SamplingPlayer(Player):
    """Draws each action from another player's probabilities, where that one takes the likeliest."""

    def __init__(self, player: Player) -> None:
        if not player.can_sample:
            raise UserError("--sample needs a policy with probabilities, such as that of ppo")
        self.player, self.value_name, self.history = player, player.value_name, player.history
        self.memory, self.sequential = player.memory, player.sequential

    @property
    def can_sample(self) -> bool:
        return True

    def sample(self, turn: Turn) -> np.ndarray:
        return self.player.sample(turn)

    def act(self, turn: Turn) -> np.ndarray:
        # It gets keys of its own, since an `ExploringPlayer` may be choosing for the same turn.
        keys = derive_each(turn.keys, np.full(len(turn.keys), -1))
        return self.player.sample(turn._replace(keys=keys))

    def values(self, turn: Turn) -> np.ndarray | None:
        return self.player.values(turn)

    def state_values(self, turn: Turn) -> np.ndarray | None:
        return self.player.state_values(turn)


def random_actions(space: MultiDiscrete | Box, masks: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """An action for each game, with the same chance for all that are legal."""
    sizes = part_sizes(space)
    # `explore` decides with the first two numbers of a key whether to move at random.
    draws = uniform_rows(keys, 2, len(sizes))
    if isinstance(space, Box):
        return within_bounds(space, 2 * draws - 1)
    choices = []
    for legal, draw in zip(np.split(masks, np.cumsum(sizes)[:-1], axis=1), draws.T, strict=True):
        counts = legal.cumsum(axis=1)
        choices.append((counts <= draw[:, None] * counts[:, -1:]).sum(axis=1))
    return np.stack(choices, axis=1)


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
