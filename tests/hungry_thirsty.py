"""Hungry-Thirsty (Singh, Lewis and Barto, 2009), as Booth et al. (2023) set it up.

It is a plain Gymnasium environment, as a user would write one. Its `info` has the score, `fed`,
and the needs with which the step began. Those are what a reward weighs.
"""

import gymnasium as gym
import numpy as np

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
EAT, DRINK = 4, 5
NEEDS = (("content", "thirsty_only"), ("hungry_only", "hungry_thirsty"))
STEPS, THIRST = 200, 0.1


class HungryThirsty(gym.Env):
    action_space = gym.spaces.Discrete(6)

    def __init__(self, size=4, layout="far"):
        self.size, column = size, 0 if layout == "far" else size - 1
        self.food, self.water = (0, column), (size - 1, column)
        self.observation_space = gym.spaces.MultiDiscrete([size, size, 2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = divmod(int(self.np_random.integers(self.size**2)), self.size)
        self.hungry, self.thirsty, self.steps = False, False, 0
        return self.observe(), {}

    def step(self, action):
        info = {"fed": int(not self.hungry), NEEDS[self.hungry][self.thirsty]: 1}
        self.hungry = not (action == EAT and self.cell == self.food and not self.thirsty)
        parched = self.np_random.random() < THIRST
        drank = action == DRINK and self.cell == self.water
        self.thirsty = not drank and (self.thirsty or parched)
        if action < len(MOVES):
            self.cell = self.moved(self.cell, action)
        self.steps += 1
        return self.observe(), float(info["fed"]), False, self.steps == STEPS, info

    def moved(self, cell, action):
        (row, column), half = cell, self.size // 2
        to_row, to_column = row + MOVES[action][0], column + MOVES[action][1]
        blocked = (
            not (0 <= to_row < self.size and 0 <= to_column < self.size)
            or ((row < half) != (to_row < half) and column != self.size - 1)
            or ((column < half) != (to_column < half) and row not in (0, self.size - 2))
        )
        return cell if blocked else (to_row, to_column)

    def observe(self):
        return np.array([*self.cell, self.hungry, self.thirsty])
