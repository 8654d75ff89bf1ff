"""Generated environments, played through `gym` and in their author's own loop on one copy."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlgames.core import lifetime
from rlgames.core.episodes import play_episodes
from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.games import find_game
from rlgames.runs.layers import resolve, with_code
from support import ODD_SPACES

GYM, EPISODES = find_game("gym"), 24
GENERATORS = ["np_random", "random", "numpy", "own", "own legacy", "entropy"]


def environment(space, first_action, generator, state_lives, carries_over):
    """Its class, and a diary in which every copy writes what happens in each of its episodes."""
    diary = []
    space.seed(0)
    observations = [space.sample() for _ in range(5)]

    class Generated(gymnasium.Env):
        observation_space, action_space = space, spaces.Discrete(3, start=first_action)
        state = None

        def __init__(self):
            self.price = random.randrange(1, 10**6)  # the task, which is drawn once
            self.own, self.legacy = np.random.default_rng(1), np.random.RandomState(1)
            self.episodes = 0

        def draw(self):
            return {
                "np_random": self.np_random.random,
                "random": random.random,
                "numpy": np.random.random,
                "own": self.own.random,
                "own legacy": self.legacy.random_sample,
                "entropy": np.random.default_rng().random,
            }[generator]()

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.episodes += 1
            level = self.draw()
            length = 1 + (int(level * 100) + self.episodes * carries_over) % 4
            state = {"left": length, "length": length, "level": level, "seen": [], "paid": 0}
            (Generated if state_lives == "on the class" else self).state = state
            return self.show(), {}

        def show(self):
            self.state["seen"].append(observation := observations[int(5 * self.draw())])
            return observation

        def step(self, action):
            assert self.action_space.contains(action)
            state = self.state
            state["left"] -= 1
            state["paid"] += (reward := self.draw() * action)
            if ended := state["left"] == 0:
                diary.append({**state, "price": self.price})
            info = {"level": state["level"] * ended, "price": self.price * ended}
            return self.show(), reward, ended, False, info

    return Generated, diary


class Last(Player):
    """Takes the last action, and notes each observation as the environment would know it."""

    def __init__(self, simulator):
        self.simulator, self.seen = simulator, []

    def act(self, turn):
        self.seen += [self.simulator.unpack(frame) for frame in turn.observations]
        return np.full(len(turn.keys), 2)


@given(
    ODD_SPACES,
    st.sampled_from([-4, 0, 7]),
    st.sampled_from(GENERATORS),
    st.sampled_from(["on the copy", "on the copy", "on the class"]),
    st.sampled_from([False, False, True]),
)
@lifetime.command()
def test_each_episode_is_one_that_its_author_could_get(
    space, first_action, generator, state_lives, carries_over
):
    env, diary = environment(space, first_action, generator, state_lives, carries_over)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlgames.games.gym.probe.USUAL_STEPS", 20)
        config = resolve(GYM, with_code(GYM, {"env": env, "processes": 1}))
    simulator, before, levels = GYM.simulator(config.options), random.getstate(), []
    for stream in (Stream.TRAINING, Stream.EVALUATION):
        diary.clear()
        player = Last(simulator)
        totals = play_episodes(simulator, player, config.reward, EPISODES, stream=stream)
        # Every episode is whole and undisturbed, and is reported as the environment knows it.
        assert sorted(totals[["level", "steps", "reward", "price"]].tolist()) == pytest.approx(
            np.array(sorted((e["level"], e["length"], e["paid"], e["price"]) for e in diary))
        )
        shown = [each for episode in diary for each in episode["seen"][: episode["length"]]]
        assert sorted(spaces.flatten(space, each).tolist() for each in player.seen) == sorted(
            spaces.flatten(space, each).tolist() for each in shown
        )
        assert len(set(totals["price"])) == 1  # all copies are one task
        levels += totals["level"].tolist()
    assert len(set(levels)) == 2 * EPISODES  # no episode comes twice, in one stream or across them
    assert random.getstate() == before
    # Copies are used exactly where that is safe.
    is_pure = generator != "entropy" and state_lives == "on the copy"
    assert simulator.exclusive or is_pure
    assert not simulator.exclusive or not is_pure or carries_over
    if simulator.repeats and not carries_over:
        again = play_episodes(simulator, player, config.reward, EPISODES, batch=1)
        assert np.array_equal(again, totals)
