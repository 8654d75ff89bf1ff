"""A user's function, or a Stable-Baselines3 model, as a player."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary, MultiDiscrete

from rlgames.core.actions import ActionSpace, part_sizes
from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION
from rlgames.core.player import Player, Turn
from rlgames.core.simulator import Simulator


def as_player(thing: object, simulator: Simulator) -> Player:
    """Make a player of what the user gave. A class is called first, with no arguments."""
    thing = thing() if isinstance(thing, type) else thing
    if isinstance(thing, Player):
        return thing
    if hasattr(thing, "predict") and hasattr(thing, "observation_space"):
        if isinstance(thing.observation_space, Box):
            return ArrayModelPlayer(thing, simulator)
        return FunctionPlayer(_Model(thing), simulator)
    if callable(thing):
        return FunctionPlayer(thing, simulator)
    raise UserError(f"a player should be a name, a path, a function or a model, not {thing!r}")


class FunctionPlayer(Player):
    """Calls `choose(observation)` or `choose(observation, mask)`, in one episode at a time.

    If `choose` has a method `reset`, that is called as each episode begins.
    """

    sequential = True

    def __init__(self, choose: Callable[..., Any], simulator: Simulator) -> None:
        self.choose, self.unpack, self.pack_action = choose, simulator.unpack, simulator.pack_action
        # The second parameter gets the mask if it is named so, or if it has no default.
        parameters = list(inspect.signature(choose).parameters.values())[1:2]
        self.takes_mask = any(
            each.name == "mask"
            or (each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD)
            for each in parameters
        )

    def act(self, turn: Turn) -> np.ndarray:
        if _begins_episode(turn) and hasattr(self.choose, "reset"):
            self.choose.reset()
        arguments = (self.unpack(turn.observations[0]), turn.masks[0].copy())
        return self.pack_action(self.choose(*arguments[: 1 + self.takes_mask]))[None]


class _Model:
    """A model's deterministic `predict`, with the `VecNormalize` and recurrent state that it has.

    It takes the observations as its environment gave them: one alone, or a batch.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self.is_recurrent = hasattr(getattr(model, "policy", model), "lstm_actor")
        self.normalizer = getattr(model, "get_vec_normalize_env", lambda: None)()
        self.reset()

    def reset(self) -> None:
        self.state = None

    def __call__(self, observation: Any, mask: np.ndarray) -> np.ndarray:
        if self.normalizer:
            observation = self.normalizer.normalize_obs(observation)
        extras: dict[str, Any] = {"action_masks": mask} if self.takes_masks else {}
        if self.is_recurrent:
            extras["state"] = self.state
        action, self.state = self.model.predict(observation, deterministic=True, **extras)
        return action


class ArrayModelPlayer(Player):
    """A model whose observations are arrays. It gets a whole batch, stacked as in its training."""

    def __init__(self, model: Any, simulator: Simulator) -> None:
        self.model, self.shape = _Model(model), model.observation_space.shape
        own = simulator.observation_space.shape
        self.history, rest = divmod(int(np.prod(self.shape or 0)), int(np.prod(own)))
        if rest or not self.history:
            raise UserError(f"the model takes observations of shape {self.shape}, not {own}")
        if not _has_same_actions(model.action_space, simulator.action_space):
            raise UserError(f"the model's actions are {model.action_space}, unlike this game's")
        # `VecFrameStack` joins frames along their last axis, unless they are images.
        self.side_by_side = self.shape[:-1] == own[:-1]
        self.sequential = self.model.is_recurrent

    def act(self, turn: Turn) -> np.ndarray:
        if self.sequential and _begins_episode(turn):
            self.model.reset()
        frames = turn.frames.copy()
        # Before an episode's first frame, `VecFrameStack` has zeros where we repeat that frame.
        frames[:, :-1][turn.previous_actions[:, 1:] == NO_ACTION] = 0
        if self.side_by_side:
            frames = np.concatenate(list(frames.swapaxes(0, 1)), axis=-1)
        return self.model(frames.reshape(-1, *self.shape), turn.masks)


def _has_same_actions(theirs: Any, ours: ActionSpace) -> bool:
    if isinstance(theirs, MultiBinary):
        theirs = MultiDiscrete(np.full(theirs.shape, 2).ravel())
    return type(theirs) is type(ours) and part_sizes(theirs) == part_sizes(ours)


def _begins_episode(turn: Turn) -> bool:
    """Whether the turn's only game has had no action yet."""
    return bool(turn.previous_actions[0, -1] == NO_ACTION)
