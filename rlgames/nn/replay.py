"""Prioritized replay that stores each frame once.

Each environment has a ring of slots, interleaved with the others', so the slot after `s` is
`s + envs`. A slot holds a frame and the step taken from it; an episode's last frame has no step.
Stacks, n-step returns and shaping are built when sampling, under the gamma of that moment.
"""

from dataclasses import replace
from typing import Any, Generic, NamedTuple

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION, Array, Inputs, action_numbers
from rlgames.core.kernels import kernel
from rlgames.core.learner import Task, Transition
from rlgames.core.randomness import derive, uniform_at
from rlgames.core.storage import Arrays, as_bytes
from rlgames.nn.hardware import require_memory
from rlgames.nn.sum_tree import empty_tree, find_leaves, leaf, set_leaf, sum_leaves

SLOT = np.dtype(
    [
        ("age", np.int32),  # steps since the episode began
        ("action", np.int32),
        ("reward", np.float32),
        ("elapsed", np.float32),
        ("previous_action", np.int16),
        ("terminal", np.bool_),  # whether the step ended the game for good
        ("stepped", np.bool_),  # whether a step was taken from this frame
    ]
)
NO_LABELS = np.dtype((np.bool_, (0,)))
SMALLEST_ERROR = 1e-6  # This keeps every step's priority above zero.
TREE_BYTES_PER_SLOT = 32  # The sum tree has at most four float64 nodes for each slot.


class Batch(NamedTuple, Generic[Array]):
    """Samples from replay. Each array has a row for each sample."""

    slots: Array  # where each sample is stored, for `Replay.reprioritize`
    inputs: Inputs[Array]  # the position in which the action was taken
    actions: Array
    returns: Array  # the discounted sum of the rewards of up to n steps
    discounts: Array  # of the value after those steps; 0 if the game ended
    next_inputs: Inputs[Array]  # the position after those steps
    weights: Array  # importance weights, which are at most 1
    labels: Array  # whatever the learner stored with the step


def split_rows(arrays: Any, count: int) -> list[Any]:
    """Cut an array, or a named tuple of them, into `count` equal parts."""
    if count == 1 or arrays is None:
        return [arrays] * count
    if isinstance(arrays, np.ndarray):
        return list(arrays.reshape(count, len(arrays) // count, *arrays.shape[1:]))
    return list(map(arrays._make, zip(*(split_rows(each, count) for each in arrays), strict=True)))


def replay_capacity(task: Task, frames: int, gigabytes: float) -> int:
    """That many frames, or as many as fit in that memory if it is not 0."""
    fitting = int(1e9 * gigabytes / task.observation_space.low.nbytes)
    return min(frames, fitting) if gigabytes else frames


class Replay:
    """Holds the latest `capacity` frames, and samples steps in proportion to error ** `alpha`."""

    def __init__(
        self,
        task: Task,
        capacity: int,
        history: int = 1,
        n_step: int = 1,
        alpha: float = 0.0,
        label_type: np.dtype = NO_LABELS,
        reward_limit: float = np.inf,
    ) -> None:
        envs, self.reward = task.envs, replace(task.reward, clip=None)
        self.reward_limit = float(min(reward_limit, task.reward.clip or np.inf))
        self.envs, self.history, self.n_step, self.alpha = envs, history, n_step, alpha
        slots = capacity // envs * envs
        if slots < (fewest := envs * 2 * (history + n_step)):
            raise UserError(f"a replay for {envs} envs needs at least {fewest} slots, not {slots}")
        space, actions = task.observation_space, task.action_count
        columns = {
            "frames": np.dtype((space.dtype, space.shape)),
            "masks": np.dtype((np.bool_, (actions,))),
            "labels": label_type,
            "slots": SLOT,
        }
        size = slots * (sum(column.itemsize for column in columns.values()) + TREE_BYTES_PER_SLOT)
        require_memory(size, "the replay", "replay_size")
        self.frames, self.masks, self.labels, self.slots = (
            np.zeros((slots, *column.shape), column.base) for column in columns.values()
        )
        self.potentials = np.zeros(slots if self.reward.potential else 0, np.float32)
        self.tree = empty_tree(slots)
        self.written = np.zeros(envs, np.int64)  # This counts each environment's frames.
        self.highest_priority = np.ones(1)

    def add(
        self, step: Transition, labels: np.ndarray | None = None, envs: np.ndarray | None = None
    ) -> None:
        """Store a step of each of `envs`, which is all of them by default."""
        # The next state's potential is left out here, and added when sampling under that gamma.
        shaped = bool(self.reward.potential)
        current, following = _add(
            self.slots,
            self.tree,
            self.written,
            np.arange(self.envs) if envs is None else envs,
            step.first,
            action_numbers(step.actions),
            self.reward(step.events, 0.0) if shaped else step.rewards,
            np.ascontiguousarray(step.events["elapsed"]),
            step.events["terminated"] > 0,
            self.history,
            self.highest_priority[0],
        )
        if step.first.any():  # Any other step's frame is already there, from the step before.
            opening = current[step.first]
            self.frames[opening] = step.observations[step.first]
            self.masks[opening] = True if step.masks is None else step.masks[step.first]
        self.frames[following] = step.next_observations
        self.masks[following] = True if step.next_masks is None else step.next_masks
        if shaped:
            self.potentials[current] = self.reward.next_potential(step.events)
        if labels is not None:
            self.labels[current] = labels

    def sample(
        self, size: int, gamma: float, beta: float, key: np.uint64, draws: range
    ) -> Batch[np.ndarray]:
        """The batches of `key` with these numbers, one after another.

        Each has one sample from each of `size` equal shares of the total priority.
        """
        picked, weights = _pick(self.tree, size, beta, key, draws.start, len(draws))
        actions, returns, discounts, ends = _look_ahead(
            self.slots, self.potentials, picked, self.envs, self.n_step, gamma, self.reward_limit
        )
        inputs, next_inputs = self._inputs(picked), self._inputs(ends)
        labels = self.labels.take(picked, axis=0)
        return Batch(picked, inputs, actions, returns, discounts, next_inputs, weights, labels)

    def _inputs(self, slots: np.ndarray) -> Inputs[np.ndarray]:
        """What a network read when the frames in these slots were the newest."""
        stack, previous_actions = look_back(self.slots, slots, self.envs, self.history)
        return Inputs(self.frames_of(stack), previous_actions, self.masks.take(slots, axis=0))

    def frames_of(self, stacks: np.ndarray) -> np.ndarray:
        """The frames in these slots, which have the shape (samples, history)."""
        return self.frames.take(stacks, axis=0)

    def reprioritize(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """Set the priorities of sampled steps from their new TD errors."""
        if self.alpha:
            _reprioritize(self.tree, slots, errors, self.alpha, self.highest_priority)

    def state(self) -> Arrays:
        used = int(self.written.max()) * self.envs
        return {
            "frames": self.frames[:used],
            "masks": self.masks[:used],
            "labels": self.labels[:used],
            "potentials": self.potentials[:used],
            "slots": as_bytes(self.slots[:used]),
            "priorities": self.tree[len(self.tree) // 2 :][:used],
            "written": self.written,
            "highest_priority": self.highest_priority,
        }

    def restore(self, state: Arrays) -> None:
        self.written[:] = state["written"]
        for name, array in self.state().items():
            array[:] = state[name]
        sum_leaves(self.tree)


@kernel
def _add(
    slots: np.ndarray,
    tree: np.ndarray,
    written: np.ndarray,
    envs: np.ndarray,
    first: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    elapsed: np.ndarray,
    terminal: np.ndarray,
    history: int,
    priority: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Record each step, and return the slots for its two frames."""
    current, following = np.empty_like(envs), np.empty_like(envs)
    for row, env in enumerate(envs):
        if first[row]:
            _claim(slots, tree, written, env, history, 0, NO_ACTION)
        current[row] = ((written[env] - 1) * len(written) + env) % len(slots)
        slot = slots[current[row]]
        slot.action, slot.reward, slot.elapsed = actions[row], rewards[row], elapsed[row]
        slot.terminal, slot.stepped = terminal[row], True
        set_leaf(tree, current[row], priority)
        following[row] = _claim(slots, tree, written, env, history, slot.age + 1, actions[row])
    return current, following


@kernel
def _claim(
    slots: np.ndarray,
    tree: np.ndarray,
    written: np.ndarray,
    env: int,
    history: int,
    age: int,
    previous_action: int,
) -> int:
    """Take the environment's next slot, and retire the steps whose stacks used its old frame."""
    index = (written[env] * len(written) + env) % len(slots)
    written[env] += 1
    for ahead in range(history):
        later = (index + ahead * len(written)) % len(slots)
        if slots[later].age >= ahead:
            set_leaf(tree, later, 0.0)
    slot = slots[index]
    slot.age, slot.previous_action, slot.stepped = age, previous_action, False
    return index


@kernel
def _pick(
    tree: np.ndarray, size: int, beta: float, key: np.uint64, first_draw: int, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sampled slots and their importance weights."""
    shares = np.empty((draws, size))
    for draw in range(draws):
        batch_key = derive(key, first_draw + draw)
        for sample in range(size):
            shares[draw, sample] = (sample + uniform_at(batch_key, sample)) / size
    picked = find_leaves(tree, shares.ravel())
    priorities = np.array([np.float32(leaf(tree, index)) for index in picked]).reshape(draws, size)
    weights = np.empty_like(priorities)
    for draw in range(draws):
        weights[draw] = (priorities[draw].min() / priorities[draw]) ** np.float32(beta)
    return picked, weights.ravel()


@kernel
def _look_ahead(
    slots: np.ndarray,
    potentials: np.ndarray,
    picked: np.ndarray,
    envs: int,
    n_step: int,
    gamma: float,
    limit: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's action, return, discount and last slot. A window stops at the last frame."""
    actions, ends = np.empty_like(picked), np.empty_like(picked)
    returns, discounts = np.zeros(len(picked), np.float32), np.zeros(len(picked), np.float32)
    for sample, index in enumerate(picked):  # In a loop of their own, the cache misses overlap.
        actions[sample] = slots[index].action
    for sample, index in enumerate(picked):
        total, discount = 0.0, 1.0
        for _ in range(n_step):
            slot = slots[index]
            if not slot.stepped:
                break
            decay = 0.0 if slot.terminal else gamma**slot.elapsed
            reward = slot.reward + (decay * potentials[index] if len(potentials) else 0.0)
            total += discount * min(max(reward, -limit), limit)
            discount *= decay
            index = (index + envs) % len(slots)
        returns[sample], discounts[sample], ends[sample] = total, discount, index
    return actions, returns, discounts, ends


@kernel
def look_back(
    slots: np.ndarray, newest: np.ndarray, envs: int, history: int
) -> tuple[np.ndarray, np.ndarray]:
    """The slots and previous actions of the `FrameStack` that each newest frame was in."""
    stack = np.empty((len(newest), history), np.int64)
    previous_actions = np.empty_like(stack)
    for sample, index in enumerate(newest):
        for place in range(history):
            back = min(history - 1 - place, slots[index].age)
            stack[sample, place] = (index - back * envs) % len(slots)
            previous_actions[sample, place] = slots[stack[sample, place]].previous_action
    return stack, previous_actions


@kernel
def _reprioritize(
    tree: np.ndarray, slots: np.ndarray, errors: np.ndarray, alpha: float, highest: np.ndarray
) -> None:
    for sample, index in enumerate(slots):
        if not leaf(tree, index):  # The step has been overwritten since it was sampled.
            continue
        priority = (abs(errors[sample]) + SMALLEST_ERROR) ** alpha
        highest[0] = max(highest[0], priority)
        set_leaf(tree, index, priority)
