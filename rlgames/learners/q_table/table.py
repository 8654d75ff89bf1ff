"""A hash table from positions to rows of Q-values.

A position is known by a 64-bit hash alone. Among ten million positions, the chance that any two
collide is a few in a million.
"""

from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.randomness import derive, derive_each, uniform_at
from rlgames.core.simulator import Symmetries

ABSENT = -1


class Table(NamedTuple):
    """The arrays of a table. They are a named tuple, so that kernels can take them."""

    multipliers: np.ndarray  # (symmetries, observation entries): the hash under each symmetry
    moves: np.ndarray  # (symmetries, actions): the column of each action under each symmetry
    buckets: np.ndarray  # row numbers, by open addressing; at most half full
    keys: np.ndarray  # (rows,)
    values: np.ndarray  # (rows, actions)
    size: np.ndarray  # one number: the rows in use


def row_bytes(actions: int) -> int:
    """The memory that a row takes for its values, its key and up to four buckets."""
    return 4 * actions + 8 + 16


def make_table(
    symmetries: Symmetries, capacity: int, keys: np.ndarray, values: np.ndarray
) -> Table:
    """A table with room for `capacity` rows, which holds the given ones."""
    entries = np.arange(symmetries.sources.shape[1])
    multipliers = derive_each(np.zeros(len(entries), np.uint64), entries) | np.uint64(1)
    table = Table(
        multipliers[symmetries.sources.argsort(axis=1)],
        symmetries.actions,
        np.full(2 << max(1, capacity - 1).bit_length(), ABSENT, np.int32),
        np.zeros(capacity, np.uint64),
        np.zeros((capacity, symmetries.actions.shape[1]), np.float32),
        np.zeros(1, np.int64),
    )
    _insert_all(table, keys)
    table.values[: len(keys)] = values
    return table


@kernel
def _insert_all(table: Table, keys: np.ndarray) -> None:
    for key in keys:
        _row_of(table, key, True)


@kernel
def _row_of(table: Table, key: np.uint64, insert: bool) -> int:
    """The row with this key. If there is none, it is added under `insert`, or else ABSENT."""
    last = len(table.buckets) - 1
    bucket = np.int64(derive(key, 0) & np.uint64(last))
    while table.buckets[bucket] != ABSENT and table.keys[table.buckets[bucket]] != key:
        bucket = (bucket + 1) & last
    if insert and table.buckets[bucket] == ABSENT:
        table.buckets[bucket], table.keys[table.size[0]] = table.size[0], key
        table.size[0] += 1
    return table.buckets[bucket]


@kernel
def locate(table: Table, observations: np.ndarray, insert: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each position's row, and the column of each of its actions.

    A position stands for the whichever of its turned or mirrored images has the lowest hash. Where
    several symmetries give that image, the actions that they exchange share the lowest column.
    """
    keys = np.empty(len(observations), np.uint64)
    columns = np.empty((len(observations), table.moves.shape[1]), np.int32)
    for game in range(len(observations)):
        for symmetry in range(len(table.moves)):
            key = np.uint64(0)
            for entry in range(observations.shape[1]):
                key += table.multipliers[symmetry, entry] * np.uint64(observations[game, entry])
            if symmetry == 0 or key < keys[game]:
                keys[game] = key
                for action in range(columns.shape[1]):
                    columns[game, action] = table.moves[symmetry, action]
            elif key == keys[game]:
                for action in range(columns.shape[1]):
                    columns[game, action] = min(
                        columns[game, action], table.moves[symmetry, action]
                    )
    return np.array([_row_of(table, key, insert) for key in keys]), columns


@kernel
def look_up(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The Q-values of located positions; 0 for one that was never seen."""
    found = np.zeros(columns.shape, np.float32)
    for game, row in enumerate(rows):
        if row == ABSENT:
            continue
        for action in range(columns.shape[1]):
            found[game, action] = values[row, columns[game, action]]
    return found


@kernel
def greedy(values: np.ndarray, masks: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The best legal actions, with ties broken at random."""
    actions = np.zeros(len(keys), np.int64)
    for game, key in enumerate(keys):
        highest, ties = -np.inf, 0
        for action in range(masks.shape[1]):
            if masks[game, action] and values[game, action] >= highest:
                ties = ties + 1 if values[game, action] == highest else 1
                highest = values[game, action]
                # The n-th of equal actions replaces the choice with the probability 1 / n.
                if ties == 1 or uniform_at(key, 8 + action) * ties < 1:
                    actions[game] = action
    return actions


@kernel
def learn(
    values: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    rewards: np.ndarray,
    discounts: np.ndarray,
    next_values: np.ndarray,
    next_masks: np.ndarray,
    learning_rate: float,
) -> float:
    """Move each value toward its TD target, in order, and return the mean squared error."""
    loss = 0.0
    for game, row in enumerate(rows):
        best = -np.inf if discounts[game] else 0.0
        for action in range(next_masks.shape[1]):
            if next_masks[game, action]:
                best = max(best, next_values[game, action])
        error = rewards[game] + discounts[game] * best - values[row, columns[game]]
        values[row, columns[game]] += learning_rate * error
        loss += error**2
    return loss / len(rows)
