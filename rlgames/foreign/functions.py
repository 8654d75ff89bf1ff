"""A user's function, or a Stable-Baselines3 model, as a player."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION
from rlgames.core.player import Player, Turn
from rlgames.core.simulator import Simulator


def as_player(thing: Any, simulator: Simulator) -> Player:
    thing = thing() if isinstance(thing, type) else thing
    if isinstance(thing, Player):
        return thing
    if hasattr(thing, "predict") and hasattr(thing, "observation_space"):
        if not isinstance(thing.observation_space, Box):  # so it takes them as the game gives them
            return FunctionPlayer(partial(_predict, thing), simulator)
        return ModelPlayer(thing, simulator)
    if callable(thing):
        return FunctionPlayer(thing, simulator)
    raise UserError(f"a player should be a name, a path, a function or a model, not {thing!r}")


def _predict(model: Any, observation: Any, mask: np.ndarray) -> Any:
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters
    masks = {"action_masks": mask} if takes_masks else {}
    return model.predict(observation, deterministic=True, **masks)[0]


class FunctionPlayer(Player):
    """`choose(observation)` or `choose(observation, mask)`. Any `reset` opens each episode."""

    sequential = True

    def __init__(self, choose: Callable[..., Any], simulator: Simulator) -> None:
        self.choose, self.unpack, self.first = choose, simulator.unpack, simulator.first_action
        parameters = list(inspect.signature(choose).parameters.values())[1:2]
        self.takes_mask = any(
            each.name == "mask"
            or (each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD)
            for each in parameters
        )

    def act(self, turn: Turn) -> np.ndarray:
        if turn.previous_actions[0, -1] == NO_ACTION and hasattr(self.choose, "reset"):
            self.choose.reset()
        arguments = (self.unpack(turn.observations[0]), turn.masks[0].copy())
        chosen = self.choose(*arguments[: 1 + self.takes_mask])
        if np.size(chosen) != 1 or np.asarray(chosen).dtype.kind not in "iub":
            raise UserError(f"a player should return one whole number, not {chosen!r}")
        return np.asarray(chosen, np.int64).reshape(1) - self.first


class ModelPlayer(Player):
    """A model's deterministic `predict`, behind the frame stack and `VecNormalize` that it had."""

    def __init__(self, model: Any, simulator: Simulator) -> None:
        self.model, self.shape = model, model.observation_space.shape
        own = simulator.observation_space.shape
        self.history, rest = divmod(int(np.prod(self.shape or 0)), int(np.prod(own)))
        if rest or not self.history or model.action_space.n != simulator.action_count:
            raise UserError(f"the model takes observations of shape {self.shape}, not {own}")
        self.side_by_side = self.shape[:-1] == own[:-1]  # as VecFrameStack joins all but images
        parameters = inspect.signature(model.predict).parameters
        self.takes_masks, self.state = "action_masks" in parameters, None
        self.sequential = hasattr(getattr(model, "policy", model), "lstm_actor")
        self.normalizer = getattr(model, "get_vec_normalize_env", lambda: None)()

    def act(self, turn: Turn) -> np.ndarray:
        frames = turn.frames.copy()
        frames[:, :-1][turn.previous_actions[:, 1:] == NO_ACTION] = 0  # VecFrameStack's padding
        if self.side_by_side:
            frames = np.concatenate(list(frames.swapaxes(0, 1)), axis=-1)
        frames = frames.reshape(-1, *self.shape)
        actions, self.state = self.model.predict(
            self.normalizer.normalize_obs(frames) if self.normalizer else frames,
            self.state,
            turn.previous_actions[:, -1] == NO_ACTION,
            deterministic=True,
            **({"action_masks": turn.masks} if self.takes_masks else {}),
        )
        return actions
