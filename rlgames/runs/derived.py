"""Players that the audit makes without training: a solved table, or a player with one bad habit.

Each is saved as a policy file, whose array `recipe` says how to put it together.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.core.memory import Memory
from rlgames.core.player import Player, RandomPlayer, Turn
from rlgames.core.randomness import uniform_each
from rlgames.core.storage import Arrays, nest, part
from rlgames.games.protocols import HasPlayers
from rlgames.runs.config import Config, dump, validated
from rlgames.runs.policy_file import SavedPolicy

# While `sign` x (the observation's `entry` - `threshold`) >= 0, and then with this `chance`, do
# `instead`: that action, or if it is negative, what the player of that index would do.
HABIT = np.dtype(
    [("entry", "i8"), ("sign", "i8"), ("threshold", "f8"), ("chance", "f8"), ("instead", "i8")]
)


def needs_of(players: Sequence[Player]) -> tuple[int, Memory]:
    """The history and the memory of a turn that serves them all."""
    memory = max((player.memory for player in players), key=lambda memory: memory.size)
    return max(player.history for player in players), memory


def act_on_own_frames(player: Player, turn: Turn, memory: Memory) -> np.ndarray:
    """For a turn that may hold more frames than the player looks at, or another player's memory."""
    own, entries = slice(-player.history, None), slice(player.memory.size - memory.size or None)
    frames, actions = map(np.ascontiguousarray, (turn.frames[:, own, entries], turn[1][:, own]))
    return np.asarray(player.act(turn._replace(frames=frames, previous_actions=actions)))


def flat(observations: np.ndarray) -> np.ndarray:
    return observations.reshape(len(observations), -1)


class LookupPlayer(Player):
    """Has an action for each observation that it knows, and plays at random elsewhere."""

    def __init__(self, observations: np.ndarray, actions: np.ndarray) -> None:
        self.known = dict(zip(map(np.ndarray.tobytes, observations), actions.tolist(), strict=True))

    def act(self, turn: Turn) -> np.ndarray:
        actions = np.array([self.known.get(each.tobytes(), -1) for each in turn.observations])
        usable = (actions >= 0) & turn.masks[np.arange(len(actions)), actions]
        return np.where(usable, actions, RandomPlayer().act(turn))


class Deviant(Player):
    """Plays as `base`, but for its habit: one for all games of a turn, or one for each."""

    def __init__(self, base: Player, others: Sequence[Player], habits: np.ndarray) -> None:
        self.base, self.others, self.habits = base, others, habits
        self.history, self.memory = needs_of([base, *others])

    def act(self, turn: Turn) -> np.ndarray:
        rows = np.arange(len(turn.keys))
        habits = np.broadcast_to(self.habits, rows.shape)
        seen, instead = flat(turn.observations)[rows, habits["entry"]], habits["instead"]
        due = habits["sign"] * (seen - habits["threshold"]) >= 0
        due &= uniform_each(turn.keys, 7) < habits["chance"]
        due &= (instead < 0) | turn.masks[rows, instead.clip(0)]
        actions = np.where(due, instead, act_on_own_frames(self.base, turn, self.memory))
        for index in np.unique(actions[actions < 0]):
            chosen = np.flatnonzero(actions == index)
            actions[chosen] = act_on_own_frames(
                self.others[index], turn.select(chosen), self.memory
            )
        return actions


def built_in(game: Game, name: str, options: Any) -> Player:
    if name != "random" and isinstance(game, HasPlayers):
        return game.player(name, options)
    return RandomPlayer()


@dataclass(frozen=True)
class DerivedPolicy(SavedPolicy):
    """Its base is a built-in player, a table, or a learner's policy without any search."""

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
        return Deviant(base.standalone(), others, np.array([tuple(recipe["habit"])], HABIT))


def with_recipe(saved: SavedPolicy) -> SavedPolicy:
    """A policy that was just read, as the kind that it is."""
    return DerivedPolicy(**vars(saved)) if "recipe" in saved.weights else saved
