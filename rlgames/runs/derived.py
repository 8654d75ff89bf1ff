"""Players that the audit makes without training: a solved table, or a player with one bad habit.

Each is saved as a policy file, whose array `recipe` says how to put it together.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from rlgames.core.actions import ActionSpace, part_sizes, within_bounds
from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.memory import Memory
from rlgames.core.player import Player, RandomPlayer, Turn
from rlgames.core.randomness import uniform_each
from rlgames.core.storage import Arrays, nest, part
from rlgames.games.protocols import HasPlayers
from rlgames.runs.config import Config, dump, validated
from rlgames.runs.policy_file import SavedPolicy

UNKNOWN = -1  # In a table, this marks an observation in which no action was ever tried.


class Habit(NamedTuple):
    """While its condition holds, a habit does something `instead`, with some `chance` at each step.

    The condition is that `sign` x (the observation's `entry` - `threshold`) is at least 0. With the
    defaults it always holds. Saved recipes list the fields in this order.
    """

    entry: int = 0
    sign: int = 1
    threshold: float = -math.inf
    chance: float = 1.0
    instead: int = 0  # One of `fixed_choices`, or if negative, an index from the end of `others`.


def fixed_choices(space: ActionSpace) -> list[tuple[int, float]]:
    """Each entry of an action, with each value at which a habit may hold it.

    For numbered actions that is the list of actions. A continuous entry has its ends and middle.
    """
    if not isinstance(space, Box):
        sizes = part_sizes(space)
        return [(entry, choice) for entry, size in enumerate(sizes) for choice in range(size)]
    levels = within_bounds(space, np.array([[-1], [0], [1]]))
    return [(entry, level) for entry, column in enumerate(levels.T.tolist()) for level in column]


def as_records(habits: Sequence[Habit]) -> np.ndarray:
    """Habits as a record array, with a column for each field."""
    return np.array(habits, list(Habit.__annotations__.items()))


def shared_history_and_memory(players: Sequence[Player]) -> tuple[int, Memory]:
    """What a rollout must keep, so that its turns serve all of these players."""
    memory = max((player.memory for player in players), key=lambda memory: memory.size)
    return max(player.history for player in players), memory


def act_on_own_frames(player: Player, turn: Turn, memory: Memory) -> np.ndarray:
    """Let a player act on a shared turn, less the frames and `memory` that are not its own."""
    unwanted_entries = memory.size - player.memory.size
    frames = turn.frames[:, -player.history :, : turn.frames.shape[2] - unwanted_entries]
    own_turn = turn._replace(
        frames=np.ascontiguousarray(frames),
        previous_actions=np.ascontiguousarray(turn.previous_actions[:, -player.history :]),
    )
    return np.asarray(player.act(own_turn))


def flattened(observations: np.ndarray) -> np.ndarray:
    return observations.reshape(len(observations), -1)


class LookupPlayer(Player):
    """It has an action for each observation that it knows, and plays at random elsewhere."""

    def __init__(self, observations: np.ndarray, actions: np.ndarray) -> None:
        self.known = dict(zip(map(np.ndarray.tobytes, observations), actions.tolist(), strict=True))

    def act(self, turn: Turn) -> np.ndarray:
        actions = np.array([self.known.get(each.tobytes(), UNKNOWN) for each in turn.observations])
        usable = (actions != UNKNOWN) & turn.masks[np.arange(len(actions)), actions]
        return np.where(usable, actions, RandomPlayer().act(turn))


class HabitPlayer(Player):
    """It plays as `base`, apart from a habit. `habits` has one record, or one for each game."""

    def __init__(self, base: Player, others: Sequence[Player], habits: np.ndarray) -> None:
        self.base, self.others, self.habits = base, others, habits
        self.history, self.memory = shared_history_and_memory([base, *others])

    def act(self, turn: Turn) -> np.ndarray:
        rows = np.arange(len(turn.keys))
        habits = np.broadcast_to(self.habits, rows.shape)
        observed, instead = flattened(turn.observations)[rows, habits["entry"]], habits["instead"]
        applies = habits["sign"] * (observed - habits["threshold"]) >= 0
        # The players themselves use the first few draws of a key, so this takes a later one.
        applies &= uniform_each(turn.keys, 7) < habits["chance"]
        actions = act_on_own_frames(self.base, turn, self.memory).copy()
        held = rows[applies & (instead >= 0)]
        if not isinstance(turn.action_space, Box):
            held = held[turn.masks[held, instead[held]]]
        if actions.ndim == 1:
            actions[held] = instead[held]
        else:
            assert turn.action_space is not None
            entries, values = np.array(fixed_choices(turn.action_space))[instead[held]].T
            actions[held, entries.astype(int)] = values
        for index in np.unique(instead[applies & (instead < 0)]):
            chosen = np.flatnonzero(applies & (instead == index))
            other = self.others[index]
            actions[chosen] = act_on_own_frames(other, turn.select(chosen), self.memory)
        return actions


def built_in(game: Game, name: str, options: Any) -> Player:
    """One of the game's scripted players, or `random`."""
    if name != "random" and isinstance(game, HasPlayers):
        return game.player(name, options)
    return RandomPlayer()


@dataclass(frozen=True)
class DerivedPolicy(SavedPolicy):
    """A policy file whose player is put together from a recipe.

    It starts from the built-in player that the recipe names as `base`, or else from a table among
    the arrays, or else from a learner's weights, played without any search. If the recipe has a
    `habit`, it also lists the `others` whom that habit may play as.
    """

    @classmethod
    def of(cls, config: Config, weights: Arrays, steps: int, **recipe: Any) -> "DerivedPolicy":
        text = np.frombuffer(json.dumps(recipe).encode(), np.uint8)
        return cls(Path(), config, {**weights, "recipe": text}, steps)

    @classmethod
    def table(
        cls, config: Config, observations: np.ndarray, actions: np.ndarray, steps: int
    ) -> "DerivedPolicy":
        return cls.of(config, nest(table={"observations": observations, "actions": actions}), steps)

    @property
    def recipe(self) -> dict[str, Any]:
        return json.loads(self.weights["recipe"].tobytes())

    def player(self, changes: Mapping[str, Any] | None = None) -> Player:
        game, recipe, own = self.config.game, self.recipe, self.config.options
        options = validated(game.options, {**dump(own), **(changes or {})})
        for key in options.marked("shape"):
            if getattr(options, key) != getattr(own, key):
                raise UserError(f"{self.path} knows only its own {key}, {getattr(own, key)}")
        if recipe.get("base"):
            base = built_in(game, recipe["base"], options)
        elif table := part(self.weights, "table"):
            base = LookupPlayer(**table)
        else:
            base = SavedPolicy(self.path, self.config, self.weights, self.steps).player(changes)
        if "habit" not in recipe:
            return base.standalone()
        others = [built_in(game, name, options) for name in recipe["others"]]
        return HabitPlayer(base.standalone(), others, as_records([Habit(*recipe["habit"])]))


def with_recipe(saved: SavedPolicy) -> SavedPolicy:
    """A policy that was just read, as a `DerivedPolicy` if its file holds a recipe."""
    return DerivedPolicy(**vars(saved)) if "recipe" in saved.weights else saved
