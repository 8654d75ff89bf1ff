"""Small environments, written as users write them."""

import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """Random play never reaches its far end. Its actions are -1, 0 and 1."""

    def __init__(self, length=25, path=None):
        self.length = length
        self.observation_space = spaces.Tuple(
            (spaces.Discrete(length + 1), spaces.Discrete(3, start=-1))
        )
        self.action_space = spaces.Discrete(3, start=-1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return (0, 0), {}

    def step(self, action):
        self.place, self.steps = max(0, self.place + action), self.steps + 1
        info = {"move": {"ahead": action == 1}, "steps": 2, "reward": 7, "note": "text"}
        if self.steps == 30:
            info["late"] = 1
        if done := self.place == self.length:
            info["end"] = {"reached": True}
        return (self.place, action), 0.1 * action, done, self.steps == 30, info


class Faulty(gymnasium.Env):
    """It fails once there is a file named `broken`."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
    steps = 0

    def __init__(self, fault):
        self.fault = fault

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.steps += 1
        fault = self.fault if os.path.exists("broken") else None  # noqa: PTH110
        if fault == "raises":
            raise RuntimeError("the motor fell off")
        if fault == "dies":
            os._exit(1)
        seen = np.full(3 if fault == "shape" else 2, np.inf if fault == "observation" else 0.0)
        info = {"heat": np.nan if fault == "event" else 1.0}
        return seen, np.nan if fault == "reward" else 1.0, self.steps % 5 == 0, False, info


class Endless(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, **ignored):
        pass

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, np.array([1.0, -0.25]), False, False, {}


class Careless(gymnasium.Env):
    """It seeds nothing, and draws from the global generators."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return np.array([random.random()]), {}

    def step(self, action):
        reward = np.random.rand() + self.np_random.random() + action
        return np.random.rand(1), reward, random.random() < 0.2, False, {}


class Guess(gymnasium.Env):
    """One step: name the class, of three, that the observation shows. Action 3 is illegal."""

    action_space = spaces.Discrete(4)

    def __init__(self, kind):
        self.kind = kind
        self.observation_space = {
            "huge": spaces.Box(-np.inf, np.inf, (2,), np.float64),
            "discrete": spaces.Discrete(3, start=5),
            "grid": spaces.Box(0, 1, (6, 6, 2), bool),
            "picture": spaces.Box(0, 255, (3, 40, 40), np.uint8),
            "dict": spaces.Dict(
                answer=spaces.MultiDiscrete([3, 2]),
                view=spaces.Box(0, 9, (5, 5, 1), np.uint8),
                mission=spaces.Text(9),
            ),
        }[kind]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = answer = int(self.np_random.integers(3))
        if self.kind == "huge":
            self.seen = np.array([5e4 + 1e3 * answer, 1e-4 * self.np_random.random()])
        elif self.kind == "discrete":
            self.seen = 5 + answer
        elif self.kind == "dict":
            self.seen = {"answer": [answer, 1], "view": np.ones((5, 5, 1)), "mission": "guess"}
        else:
            self.seen = np.zeros(self.observation_space.shape, self.observation_space.dtype)
            self.seen[answer] = self.observation_space.high.max()
        return self.seen, {}

    def action_masks(self):
        return [True, True, True, False]

    def step(self, action):
        assert action != 3
        return self.seen, 1000.0 * (action == self.answer), True, False, {}


class Old:
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self):
        return 0

    def step(self, action):
        return 0, 0.0, True, {}


def needs_a_package():
    import not_installed_anywhere  # noqa: F401


class LuckyDoor(gymnasium.Env):
    """The seed draws a picture and, apart from it, the door that wins. Nobody can pass 50%."""

    observation_space, action_space = spaces.MultiBinary(48), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal(self.np_random)

    def deal(self, generator):
        self.picture, self.door = (
            generator.integers(2, size=48, dtype="int8"),
            generator.integers(2),
        )
        return self.picture, {}

    def step(self, action):
        won = bool(action == self.door)
        return self.picture, 1.0 if won else -1.0, True, False, {"won": won}
