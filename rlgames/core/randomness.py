"""Random numbers without global state (SplitMix64: Steele, Lea and Flood, 2014).

A game keeps a generator in the `rng` field of its record. Everything else derives its draws from
a key and a counter, so that there is nothing more to save for an exact resume.
"""

from enum import IntEnum

import numpy as np

from rlgames.core.kernels import Record, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Stream(IntEnum):
    """What a seed is for. No two streams share a seed, so no test episode is a training one."""

    TRAINING = 0
    VALIDATION = 1
    EVALUATION = 2
    LEARNER = 3


@kernel
def derive(key: np.uint64, counter: int) -> np.uint64:
    """The `counter`-th 64 random bits of `key`."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def uniform_at(key: np.uint64, counter: int) -> float:
    """The `counter`-th number of `key`, uniform in [0, 1)."""
    return float(derive(key, counter) >> np.uint64(11)) / 2.0**53


@kernel
def uniform(game: Record, low: float, high: float) -> float:
    """The next number from the game's own generator, uniform in [low, high)."""
    game.rng += _GOLDEN
    return low + (high - low) * uniform_at(game.rng, 0)


@kernel
def below(game: Record, count: int) -> int:
    """The next whole number from the game's own generator, uniform in [0, count)."""
    return int(uniform(game, 0.0, float(count)))


@kernel
def derive_each(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    derived = np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        derived[row] = derive(keys[row], counters[row])
    return derived


@kernel
def uniform_each(keys: np.ndarray, counter: int) -> np.ndarray:
    return np.array([uniform_at(key, counter) for key in keys])


@kernel
def uniform_rows(keys: np.ndarray, first: int, count: int) -> np.ndarray:
    """`count` numbers of each key, from its `first` on, with the shape (keys, count)."""
    numbers = np.empty((len(keys), count))
    for row, key in enumerate(keys):
        for column in range(count):
            numbers[row, column] = uniform_at(key, first + column)
    return numbers


@kernel
def normal_rows(keys: np.ndarray, count: int) -> np.ndarray:
    """Standard normal numbers with the shape (keys, count), by the Box-Muller transform."""
    numbers = np.empty((len(keys), count), np.float32)
    for row, key in enumerate(keys):
        for column in range(count):
            radius = np.sqrt(-2 * np.log(1 - uniform_at(key, 2 * column)))
            numbers[row, column] = radius * np.cos(2 * np.pi * uniform_at(key, 2 * column + 1))
    return numbers


@kernel
def episode_seeds(stream: int, seed: int, episodes: np.ndarray, hashed: bool = False) -> np.ndarray:
    """A seed for each episode number. Its top two bits are the stream.

    The other bits also differ from stream to stream, since a game may read only some of them.
    Seeds that will be `hashed` whole, as our own games do, need only the top two.
    """
    base = derive(np.uint64(seed), 0 if hashed else stream)
    seeds = np.empty(len(episodes), np.uint64)
    for row, episode in enumerate(episodes):
        seeds[row] = (np.uint64(stream) << np.uint64(62)) | (derive(base, episode) >> np.uint64(2))
    return seeds


def short_seed(seed: int) -> int:
    """An episode's seed as a number below 2**31, which any generator takes.

    It is the top of the seed, so it still holds the stream, and no two streams share one.
    """
    return seed >> 33


def is_test_seed(short: int) -> bool:
    """Whether a `short_seed` is that of an evaluation's episode."""
    return short >> 29 == Stream.EVALUATION


def learner_key(seed: int) -> np.uint64:
    return np.uint64(derive(np.uint64(seed), 0))


def split(key: np.uint64, count: int) -> list[np.uint64]:
    """Independent keys for a learner's purposes. None of them is the seed of an episode."""
    return [np.uint64(Stream.LEARNER << 62 | int(derive(key, n)) >> 2) for n in range(count)]


def generator(key: np.uint64, counter: int) -> np.random.Generator:
    return np.random.default_rng(int(derive(key, counter)))
