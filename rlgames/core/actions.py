"""The three kinds of action space. Each is flat, and numbers its choices from 0.

Discrete       An action is one whole number, so a batch has the shape (games,).
MultiDiscrete  It is a whole number for each part: (games, parts).
Box            It is a number for each entry, in the game's own units: (games, entries).
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from rlgames.core.errors import UserError

ActionSpace = Discrete | MultiDiscrete | Box
KINDS: dict[type, str] = {Discrete: "numbered", MultiDiscrete: "compound", Box: "continuous"}


def part_sizes(space: ActionSpace) -> list[int]:
    """The number of choices in each part of an action. An entry of a Box counts as one."""
    if isinstance(space, Box):
        return [1] * space.low.size
    return [int(space.n)] if isinstance(space, Discrete) else space.nvec.tolist()


def choice_count(space: ActionSpace) -> int:
    """The choices of all parts together. A mask has an entry for each, and a network an output."""
    return sum(part_sizes(space))


def within_bounds(space: Box, unit_actions: np.ndarray) -> np.ndarray:
    """The actions that lie where these do between -1 and 1."""
    low, high = space.low.astype(float), space.high.astype(float)
    return as_box_actions(space, (low + high) / 2 + (high - low) / 2 * unit_actions)


def as_box_actions(space: Box, values: np.ndarray) -> np.ndarray:
    """The nearest actions that the space holds."""
    if space.dtype.kind != "f":
        values = np.rint(values)
    return values.clip(space.low, space.high).astype(space.dtype)


def flat_mask(mask: Any) -> np.ndarray:
    """Gymnasium has a tuple with a mask for each part. Stable-Baselines3 joins them, as we do."""
    is_in_parts = isinstance(mask, tuple) and len(mask) and np.ndim(mask[0])
    return np.asarray(np.concatenate(mask) if is_in_parts else mask, bool)


def one_action(space: ActionSpace, given: Any) -> np.ndarray:
    """What a user's function has returned, in the shape of one action."""
    action, shape = np.asarray(given), space.shape or ()
    if action.size != np.prod(shape) or action.dtype.kind not in ("fiub" if shape else "iub"):
        wanted = f"an array of size {shape[0]}" if shape else "one whole number"
        shown = " ".join(repr(given).split())[:80]
        raise UserError(f"a player should return {wanted}, not {shown}")
    return action.reshape(shape) if shape else np.asarray(action.item(), np.int64)


def checked_actions(space: ActionSpace, actions: np.ndarray, games: int) -> np.ndarray:
    """A player's actions as a simulator takes them, if there is a possible one for each game.

    A continuous action beyond the bounds is held at them, as by Gymnasium's `ClipAction`.
    """
    given, shape = np.asarray(actions), (games, *(space.shape or ()))
    if given.ndim > 2:  # An environment's own actions may have several axes.
        given = given.reshape(len(given), -1)
    if given.shape != shape:
        raise UserError(f"each game needs one action, in the shape {shape} and not {given.shape}")
    if given.dtype.kind == "f" and not (finite := np.isfinite(given)).all():
        raise UserError(f"an action should be finite, not {given[~finite][0]}")
    if isinstance(space, Box):
        return as_box_actions(space, given)
    whole = np.ascontiguousarray(given, dtype=np.int64)
    if given.dtype.kind == "f" and (given != whole).any():
        raise UserError(f"an action should be a whole number, not {given[given != whole][0]}")
    # Compiled code checks no index. As unsigned numbers, negative actions are too large.
    highest = space.n - 1 if isinstance(space, Discrete) else space.nvec - 1
    if (whole.view(np.uint64) > highest).any():
        raise UserError(f"each game needs one action from 0 to {highest}")
    return whole
