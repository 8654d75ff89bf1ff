from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.core.learner import Transition
from rlgames.nn.replay import Replay
from rlgames.nn.sum_tree import empty_tree, find_leaves, set_leaf
from support import tiny, trainer_of

GAME = SimpleNamespace(observation_space=Box(0, np.inf, (1,)), action_count=3)
EVENTS = [("elapsed", "f8"), ("terminated", "f8")]
KEY = np.uint64(7)


def task(envs):
    return SimpleNamespace(**vars(GAME), envs=envs, reward=RewardScheme("none"))


def fill(replay, steps, ending_chance, seed=0):
    """Feed random episodes whose frames are all different, and return them as plain lists."""
    random, counter = np.random.default_rng(seed), iter(range(10**6))
    episodes, current = [], [None] * replay.envs
    for _ in range(steps):
        first = np.array([each is None for each in current])
        for env in np.flatnonzero(first):
            current[env] = SimpleNamespace(frames=[next(counter)], steps=[], terminated=False)
            episodes.append(current[env])
        actions, rewards = random.integers(3, size=replay.envs), random.normal(size=replay.envs)
        ended, events = random.random(replay.envs) < ending_chance, np.zeros(replay.envs, EVENTS)
        events["elapsed"] = random.integers(1, 4, replay.envs)
        events["terminated"] = ended & (random.random(replay.envs) < 0.5)
        for env, episode in enumerate(current):
            episode.frames.append(next(counter))
            episode.steps.append((actions[env], rewards[env], events["elapsed"][env]))
            episode.terminated = events["terminated"][env]
        before, after = (np.array([[each.frames[i]] for each in current]) for i in (-2, -1))
        replay.add(
            Transition(
                before, mask_of(before), first, actions, rewards, events, after, mask_of(after)
            )
        )
        current = [None if over else each for over, each in zip(ended, current, strict=True)]
    return episodes


def mask_of(frames):
    return np.asarray(frames) % 3 == np.arange(3)


def stack(episode, time, history):
    times = [max(0, time - back) for back in reversed(range(history))]
    return [episode.frames[t] for t in times], [episode.steps[t - 1][0] if t else -1 for t in times]


@given(
    st.integers(1, 3), st.integers(1, 4), st.integers(1, 5), st.integers(1, 70), st.floats(0, 0.6)
)
def test_samples_equal_a_naive_replay(envs, history, n_step, steps, ending_chance):
    replay = Replay(task(envs), 20 * envs, history, n_step)
    episodes = fill(replay, steps, ending_chance)
    places = {
        frame: (each, time) for each in episodes for time, frame in enumerate(each.frames[:-1])
    }
    batch = replay.sample(200, 0.9, 1.0, KEY, range(1))
    for row in range(200):
        episode, time = places[batch.inputs.frames[row, -1, 0]]
        window = episode.steps[time : time + n_step]
        delays = np.cumsum([0, *(elapsed for _, _, elapsed in window)])
        end = time + len(window)
        dead = episode.terminated and end == len(episode.steps)
        assert batch.actions[row] == window[0][0]
        assert batch.returns[row] == pytest.approx(
            0.9 ** delays[:-1] @ [s[1] for s in window], abs=1e-5
        )
        assert batch.discounts[row] == pytest.approx(0 if dead else 0.9 ** delays[-1])
        assert (
            batch.inputs.frames[row, :, 0].tolist(),
            batch.inputs.previous_actions[row].tolist(),
        ) == stack(episode, time, history)
        assert (
            batch.next_inputs.frames[row, :, 0].tolist(),
            batch.next_inputs.previous_actions[row].tolist(),
        ) == stack(episode, end, history)
        assert np.array_equal(batch.next_inputs.masks[row], mask_of(episode.frames[end]))
    kept = set(replay.frames[: replay.written.min() * envs, 0])
    whole = {frame for frame, place in places.items() if kept >= set(stack(*place, history)[0])}
    assert whole <= set(
        batch.inputs.frames[:, -1, 0]
    )  # no step is dropped while its frames are held


@pytest.mark.parametrize("alpha", [0, 0.6, 1])
def test_frequencies_and_weights_follow_the_formula(alpha):
    replay = Replay(task(1), 16, alpha=alpha)
    fill(replay, 5, 0)
    errors = np.array([0.1, -0.5, 1, 2, 4], np.float32)
    replay.reprioritize(np.arange(5), errors)
    chances = abs(errors) ** alpha / (abs(errors) ** alpha).sum()
    batch = replay.sample(10_000, 0.9, 0.4, KEY, range(1))
    assert np.bincount(batch.slots) / 10_000 == pytest.approx(chances, abs=0.001)
    weights = (5 * chances) ** -0.4
    assert batch.weights == pytest.approx((weights / weights.max())[batch.slots], rel=1e-4)


def test_a_new_step_gets_the_highest_priority_so_far():
    replay = Replay(task(1), 16, alpha=1)
    fill(replay, 2, 0)
    replay.reprioritize(np.arange(2), np.array([9, 2], np.float32))
    fill(replay, 1, 0)
    slots = replay.sample(2000, 0.9, 0.4, KEY, range(1)).slots
    assert (slots == slots.max()).mean() == pytest.approx(9 / 20, abs=0.001)


@given(st.lists(st.sampled_from([0, 0.1, 1e-9, 3e7]), min_size=1, max_size=40).filter(any))
def test_the_sum_tree_equals_a_cumulative_sum_and_finds_no_empty_leaf(values):
    tree = empty_tree(len(values))
    for index, value in enumerate(values):
        set_leaf(tree, index, 1e12)
        set_leaf(tree, index, float(value))
    shares = np.random.default_rng(0).random(50)
    assert np.array_equal(
        find_leaves(tree, shares), np.cumsum(values).searchsorted(shares * sum(values))
    )
    assert all(values[index] for index in find_leaves(tree, np.array([0.0, 1.0])))


def test_a_replay_that_cannot_fit_is_refused():
    with pytest.raises(UserError, match="lower replay_size"):
        Replay(task(1), 10**13)


@pytest.mark.parametrize("steps", [0, 60, 600])
def test_prepared_stacks_equal_those_of_a_plain_replay_and_can_be_restored_from_one(steps):
    config = tiny("flappy", warmup=10**6, history=3)
    trainer, restored = trainer_of(config), trainer_of(config).learner.replay
    prepared, add = trainer.learner.replay, trainer.learner.replay.add
    plain = Replay(trainer.learner.task, 160, 3, prepared.n_step, prepared.alpha)
    replays = [plain]
    prepared.add = lambda step, labels: [add(step), *(each.add(step) for each in replays)]
    while trainer.clock.steps < steps:
        trainer.step()
    restored.restore(plain.state())
    replays.append(restored)
    while trainer.clock.steps < steps + 40:
        trainer.step()
    expected = plain.sample(100, 0.9, 0.4, KEY, range(1))
    for replay in (prepared, restored):
        batch = replay.sample(100, 0.9, 0.4, KEY, range(1))
        assert np.array_equal(batch.inputs.frames, prepared.prepare(expected.inputs.frames))
        assert np.array_equal(batch.next_inputs[0], prepared.prepare(expected.next_inputs[0]))
