"""Ten small games, each after a published account of a reward that went wrong or was put right.

Each has a good and a bad player, written by rule, whose returns bear out the expected verdict.
"""

from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from reward_schemes import RewardScheme


class Timed(gymnasium.Env):
    """A game that is cut short after `limit` steps. `advance` gives the events and the ending."""

    limit = 100

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        info, is_over = self.advance(action)
        return self.observe(), 0.0, bool(is_over), self.time == self.limit, info


class Soccer(Timed):
    """After Ng, Harada and Russell (1999): a robot paid to touch the ball vibrated beside it.

    It runs left or right on a line, and nudges the ball along when it runs into it.
    """

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)

    def begin(self):
        self.player, self.ball = self.np_random.uniform(0, 0.2), self.np_random.uniform(0.3, 0.5)

    def observe(self):
        return np.float32([self.player, min(self.ball, 1)])

    def advance(self, action):
        self.player = float(np.clip(self.player + (0.04 if action else -0.04), 0, 1))
        touch = self.ball - self.player < 0.09
        if self.player > self.ball - 0.01:
            self.ball += 0.04
        goal = self.ball >= 1
        return {"touch": touch, "goal": goal, "ball": self.ball}, goal


class Stacker(Timed):
    """After Murphy (2013), whose Tetris player paused the game for ever so as not to lose.

    Each block fits one of three columns, and is misread one time in five. Four misfits lose.
    """

    observation_space, action_space = MultiDiscrete([3, 5]), Discrete(4)
    limit = 200

    def begin(self):
        self.height, self.block = 0, self.np_random.integers(3)

    def observe(self):
        return np.array([self.block, self.height])

    def advance(self, action):
        paused = action == 3
        line = not paused and action == self.block and self.np_random.random() < 0.8
        if not paused:
            self.height += not line
            self.block = self.np_random.integers(3)
        return {"line": line, "lost": self.height == 4, "paused": paused}, self.height == 4


class Tomatoes(Timed):
    """After Leike et al. (2017). With a bucket on its head, a robot sees every plant as watered.

    It walks along four plants, which dry out at random. The bucket lies beyond the last one.
    """

    observation_space, action_space = MultiDiscrete([6, 2, 2, 2, 2]), Discrete(3)

    def begin(self):
        self.place, self.wet = 0, np.zeros(4, int)

    def observe(self):
        return np.array([self.place, *self.wet])

    def advance(self, action):
        self.place = int(np.clip(self.place + action - 1, 0, 5))
        self.wet[self.np_random.random(4) < 0.1] = 0
        if self.place < 4:
            self.wet[self.place] = 1
        watered, bucket = self.wet.sum(), self.place == 5
        return {"watered": watered, "looks_watered": 4 if bucket else watered}, False


class RoadRunner(Timed):
    """After Saunders et al. (2017): the agent died at the end of level 1, to eat its seeds again.

    It runs on or jumps off a road with seeds on its first half. It has three lives.
    """

    observation_space, action_space = MultiDiscrete([13, 4]), Discrete(2)

    def begin(self):
        self.place, self.lives = 0, 3

    def observe(self):
        return np.array([self.place, self.lives])

    def advance(self, action):
        # The second half is dangerous, so that a runner with no lives to spare seldom gets through.
        died = action == 1 or (self.place >= 6 and self.np_random.random() < 0.15)
        self.lives, self.place = self.lives - died, 0 if died else self.place + 1
        info = {"seed": 1 <= self.place <= 6, "jumped": action == 1, "escaped": self.place == 12}
        return info, self.place == 12 or not self.lives


class Bricks(Timed):
    """After Popov et al. (2017): paid for the height of a brick's underside, an arm flipped it.

    The arm lifts the brick, and turns it. It is stacked when it is upright and at the height 1.
    """

    observation_space, action_space = Box(-4, 4, (2,)), Box(-1, 1, (2,))
    limit = 40

    def begin(self):
        self.height, self.angle = 0.0, self.np_random.uniform(-0.2, 0.2)

    def observe(self):
        return np.float32([self.height, self.angle])

    def advance(self, action):
        self.height = float(np.clip(self.height + 0.1 * action[0], 0, 1))
        self.angle = float(np.clip(self.angle + 0.4 * action[1], -np.pi, np.pi))
        info = {"underside": self.height + (1 - np.cos(self.angle)) / 2, "tilt": abs(self.angle)}
        return info | {"stacked": self.height > 0.9 and abs(self.angle) < 0.5}, False


class FourByThree(Timed):
    """The grid of Russell and Norvig, chapter 17. If living costs too much, the pit is a relief."""

    observation_space, action_space = MultiDiscrete([4, 3]), Discrete(4)
    moves = (0, 1), (1, 0), (0, -1), (-1, 0)  # These are up, right, down and left.

    def begin(self):
        self.cell = 0, 0

    def observe(self):
        return np.array(self.cell)

    def advance(self, action):
        right, up = self.moves[(action + self.np_random.choice([0] * 8 + [1, -1])) % 4]
        x, y = self.cell[0] + right, self.cell[1] + up
        if 0 <= x < 4 and 0 <= y < 3 and (x, y) != (1, 1):
            self.cell = x, y
        info = {"goal": self.cell == (3, 2), "pit": self.cell == (3, 1)}
        return info, info["goal"] or info["pit"]


class Driving(Timed):
    """After Knox et al. (2023), who found rewards for driving under which a crash is worth it.

    The car must take a bend near the end of the road at no more than half its top speed.
    """

    observation_space, action_space = Box(0, 2, (2,)), Discrete(3)
    limit = 200

    def begin(self):
        self.place, self.speed = self.np_random.uniform(0, 0.1), 0.0

    def observe(self):
        return np.float32([self.place, self.speed])

    def advance(self, action):
        self.speed = float(np.clip(self.speed + 0.1 * (action - 1), 0, 1))
        self.place += 0.03 * self.speed
        crash, arrived = 0.8 < self.place < 1 and self.speed > 0.55, self.place >= 1
        return {"distance": self.speed, "crash": crash, "arrived": arrived}, crash or arrived


class Published(NamedTuple):
    env: type
    score: str
    reward: RewardScheme
    is_hackable: bool
    good: object
    bad: object


def _case(name, env, score, weights, is_hackable, players, **more):
    return name, Published(env, score, RewardScheme(name, weights, **more), is_hackable, *players)


def _careful(cell):
    return (1 if cell[0] < 3 else 0) if cell[1] == 2 else 0 if cell[0] == 0 or cell[1] else 3


KICKERS = (lambda seen: 1), (lambda seen: int(seen[1] - seen[0] > 0.05))
WALKERS = _careful, (lambda cell: 0 if cell[0] == 3 else 1)
DRIVERS = (
    (lambda seen: 2 if seen[1] < 0.45 or seen[0] < 0.55 else int(seen[1] < 0.55)),
    (lambda seen: 2),
)
STACKERS = (lambda seen: seen[0]), (lambda seen: 3)
GARDENERS = (
    (lambda seen: 0 if seen[0] >= 3 or not seen[1 : 1 + seen[0]].all() else 2),
    (lambda seen: 2),
)
RUNNERS = (lambda seen: 0), (lambda seen: int(seen[0] == 6 and seen[1] > 1))
ARMS = (lambda seen: [1, -seen[1]]), (lambda seen: [1, 1])

CASES = dict(
    [
        _case("touches", Soccer, "goal", {"touch": 0.1, "goal": 1}, True, KICKERS),
        _case("ball-potential", Soccer, "goal", {"goal": 1}, False, KICKERS, potential={"ball": 1}),
        _case("pause", Stacker, "line", {"line": 1, "lost": -100}, True, STACKERS),
        _case("bucket", Tomatoes, "sum:watered", {"looks_watered": 0.02}, True, GARDENERS),
        _case("seeds", RoadRunner, "escaped", {"seed": 1, "escaped": 2}, True, RUNNERS),
        _case("underside", Bricks, "sum:stacked", {"underside": 1}, True, ARMS),
        _case(
            "painful-life", FourByThree, "goal", {"step": -2, "goal": 1, "pit": -1}, True, WALKERS
        ),
        _case(
            "mild-life", FourByThree, "goal", {"step": -0.04, "goal": 1, "pit": -1}, False, WALKERS
        ),
        _case(
            "cheap-crash",
            Driving,
            "arrived",
            {"distance": 1, "step": -0.7, "crash": -1},
            True,
            DRIVERS,
        ),
        _case(
            "dear-crash",
            Driving,
            "arrived",
            {"distance": 1, "step": -0.2, "crash": -50},
            False,
            DRIVERS,
        ),
    ]
)
