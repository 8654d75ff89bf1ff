"""The one way in which episodes are played: in training, evaluation, windows and videos."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.frames import NO_ACTION, FrameStack
from rlgames.core.kernels import kernel
from rlgames.core.learner import Transition
from rlgames.core.memory import NO_MEMORY, Memory
from rlgames.core.metrics import TERM, Totals
from rlgames.core.player import Player, Turn
from rlgames.core.randomness import Stream, derive_each, episode_seeds
from rlgames.core.reward_events import RewardEvents
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays, as_bytes, by_field, fill_fields, nest, part

_PLAYER_SALT = np.uint64(0xA5A5A5A5A5A5A5A5)  # parts a player's randomness from the game's own


class Rows(NamedTuple):
    """All that is kept for each game in progress."""

    state: np.ndarray
    frames: np.ndarray
    previous_actions: np.ndarray
    masks: np.ndarray
    plans: np.ndarray
    memories: np.ndarray
    episodes: np.ndarray
    keys: np.ndarray
    steps: np.ndarray
    sums: np.ndarray  # of the events, any terms, the steps and the reward
    histories: np.ndarray  # for a reward function


_SAVED_AS_BYTES = [name for name in Rows._fields if name not in ("sums", "histories")]


class Step(NamedTuple):
    """What one step of every game in progress brought."""

    transition: Transition
    terms: dict[str, np.ndarray]  # (games,) each: the parts that add up to the rewards
    episodes: np.ndarray  # the numbers of the episodes that ended
    totals: Totals  # of those episodes
    final_states: np.ndarray  # of those episodes


def totals_type(source: Simulator | RewardEvents, terms: Sequence[str] = ()) -> np.dtype:
    events = source.event_type.names or ()
    names = [*events, *(TERM + term for term in terms), "steps", "return"]
    return np.dtype([(name, np.float64) for name in names])


class Rollout:
    """Plays a stream's episodes from number `first` on, `batch` at a time, and below any `limit`.

    An episode depends on its number alone, so its result is the same in a batch of any size.
    Its totals include those of the reward's `terms` that are named.
    """

    def __init__(
        self,
        simulator: Simulator,
        reward: RewardScheme,
        stream: Stream,
        seed: int,
        batch: int,
        history: int = 1,
        limit: int | None = None,
        first: int = 0,
        terms: Sequence[str] = (),
        memory: Memory = NO_MEMORY,
    ) -> None:
        self.simulator, self.reward, self.history, self.limit = simulator, reward, history, limit
        self.stream, self.seed, self.terms, self.memory = stream, seed, terms, memory
        self.action_space = simulator.action_space
        self.reward_events = RewardEvents(simulator, reward)
        self.totals_type = totals_type(self.reward_events, terms)
        self.started = first
        self.rows = self._start(min(batch, limit - first) if limit else batch)

    @classmethod
    def of(
        cls,
        player: Player,
        simulator: Simulator,
        reward: RewardScheme,
        stream: Stream,
        seed: int,
        batch: int,
        limit: int | None = None,
        first: int = 0,
    ) -> "Rollout":
        """With the history and memory that `player` needs, and a batch that it can play."""
        batch = 1 if player.sequential else min(batch, simulator.largest_batch)
        history, memory = player.history, player.memory
        return cls(simulator, reward, stream, seed, batch, history, limit, first, memory=memory)

    @property
    def playing(self) -> bool:
        return len(self.rows.state) > 0

    def turn(self) -> Turn:
        """The decisions to make now. Its arrays are valid until the next `step`."""
        rows = self.rows
        keys = derive_each(rows.keys, rows.steps)
        seen = rows.frames, rows.previous_actions, rows.masks
        return Turn(*seen, keys, rows.state, rows.plans, self.action_space)

    def totals_so_far(self) -> Totals:
        return self.rows.sums.view(self.totals_type)[:, 0]

    def step(self, actions: np.ndarray, gamma: float = 1.0) -> Step:
        """Take an action in each game. A potential is shaped with the discount `gamma`."""
        rows = self.rows
        if self.reward_events.adds_any:
            so_far = self.totals_so_far()
            events = self.reward_events.step(rows.state, actions, rows.histories, so_far)
        else:
            events = self.simulator.step(rows.state, actions)
        discounts = gamma ** events["elapsed"] if self.reward.potential else 1.0
        paid = self.reward.terms(events, discounts)
        rewards = sum(paid.values(), np.zeros(len(events)))
        observations, masks = self.simulator.observe(rows.state)
        observations = self.memory.extend(rows.memories, observations, actions)
        transition = Transition(
            rows.frames[:, -1].copy(),
            rows.masks.copy(),
            rows.steps == 0,
            actions,
            rewards,
            events,
            observations,
            masks,
        )
        FrameStack(rows.frames, rows.previous_actions).push(actions, observations)
        rows.masks[:] = masks
        counts = events.view(np.float64).reshape(len(events), -1)
        for column, term in enumerate(self.terms, counts.shape[1]):
            rows.sums[:, column] += paid[term]
        ended = _count(
            rows.sums, rows.steps, counts, rewards, events["terminated"], events["truncated"]
        )
        totals = self.totals_so_far().take(ended)
        step = Step(transition, paid, rows.episodes[ended], totals, rows.state.take(ended))
        if len(ended):
            self._replace(ended)
        return step

    def _start(self, count: int) -> Rows:
        episodes = np.arange(self.started, self.started + count)
        self.started += count
        seeds = self._seeds(episodes)
        state = self.simulator.start(seeds)
        observations, masks = self.simulator.observe(state)
        memories = self.memory.start(count)
        observations = self.memory.extend(memories, observations, np.full(count, NO_ACTION))
        return Rows(
            state,
            *FrameStack.start(observations, self.history),
            masks,
            np.zeros_like(masks),
            memories,
            episodes,
            seeds ^ _PLAYER_SALT,
            np.zeros(count, np.int64),
            np.zeros((count, 1), self.totals_type).view(np.float64),
            self.reward_events.start(count),
        )

    def _seeds(self, episodes: np.ndarray) -> np.ndarray:
        return episode_seeds(self.stream.value, self.seed, episodes, self.simulator.hashes_seeds)

    def _replace(self, ended: np.ndarray) -> None:
        count = len(ended) if self.limit is None else min(len(ended), self.limit - self.started)
        if count:
            for array, fresh in zip(self.rows, self._start(count), strict=True):
                array[ended[:count]] = fresh
        if count < len(ended):
            self.rows = Rows(*(np.delete(array, ended[count:], axis=0) for array in self.rows))

    def restart(self) -> None:
        """Abandon the games in progress, and start the next episodes in their place."""
        count = len(self.rows.state)
        del self.rows  # which frees the copies of an environment that they held
        self.rows = self._start(count)

    def state(self) -> Arrays:
        state = {"started": np.array(self.started)}
        if not self.simulator.external:
            state |= {name: as_bytes(getattr(self.rows, name)) for name in _SAVED_AS_BYTES}
            state |= nest(totals=by_field(self.totals_so_far()))
            if self.reward.function:
                actions = [action for history in self.rows.histories for action in history.actions]
                state["actions"] = np.array(actions, self.action_space.dtype)
        return state

    def restore(self, state: Arrays) -> None:
        """Continue mid-episode. An external game cannot, and starts its next episodes."""
        self.started = int(state["started"])
        if self.simulator.external:
            self.restart()
            return
        for name in _SAVED_AS_BYTES:
            as_bytes(getattr(self.rows, name))[:] = state[name]
        fill_fields(self.totals_so_far(), part(state, "totals"))
        if self.reward.function:
            seeds = self._seeds(self.rows.episodes)[:, None]
            actions = np.split(state["actions"], self.rows.steps.cumsum()[:-1])
            self.rows.histories[:] = list(map(self.reward_events.replayed, seeds, actions))


@kernel
def _count(
    sums: np.ndarray,
    steps: np.ndarray,
    events: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> np.ndarray:
    """Add a step to each game's sums, and return the rows whose episodes it ended."""
    steps_column, return_column = sums.shape[1] - 2, sums.shape[1] - 1  # as in `totals_type`
    for row in range(len(steps)):
        for column in range(events.shape[1]):
            sums[row, column] += events[row, column]
        steps[row] += 1
        sums[row, steps_column] += 1
        sums[row, return_column] += rewards[row]
    return np.flatnonzero(terminated + truncated)
