"""Small tasks whose actions are not numbered, and whose best play is known."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rlgames
from reward_schemes import Catalog, RewardScheme


class Aim(gymnasium.Env):
    """Each step shows a target, and pays for an action that is close to it in any action space.

    An action's entries are measured from 0 at their lowest to 1 at their highest.
    """

    observation_space = spaces.Box(0, 1, (2,))

    def __init__(self, space=None):
        low, high = np.float32([-3, 100]), np.float32([1, 300])
        self.action_space = space = spaces.Box(low, high) if space is None else space
        if isinstance(space, spaces.Box):
            self.low, self.span = space.low, space.high.astype(float) - space.low
        else:
            self.low, self.span = getattr(space, "start", 0), getattr(space, "nvec", 2) - 1

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._next_target(), {}

    def step(self, action):
        assert action.dtype == self.action_space.dtype
        assert action in self.action_space
        shares = np.resize((action.astype(float) - self.low) / self.span, 2)
        miss, self.time = abs(shares - self.target).sum(), self.time + 1
        return self._next_target(), 1 - miss, self.time == 5, False, {"effort": shares.sum()}

    def _next_target(self):
        self.target = self.np_random.integers(2, size=2).astype(np.float32)
        return self.target


def compound():
    return Aim(spaces.MultiDiscrete([3, 5], start=[-1, 2]))


def switches():
    return Aim(spaces.MultiBinary(2))


def perfect(target):
    return np.array([-3, 100]) + np.array([4, 200]) * target


EVENTS = Catalog(
    events={"miss": "The distance from the origin."},
    schemes=(RewardScheme("home", {"miss": -1}),),
)


class PuckSimulator(rlgames.Simulator):
    observation_space = spaces.Box(-2, 2, (1,))
    action_space = spaces.Box(-0.5, 0.5, (1,))
    event_type = rlgames.event_type(EVENTS)

    def start(self, seeds):
        state = np.zeros(len(seeds), [("place", "f4"), ("time", "i8")])
        state["place"] = seeds % 1000 / 500 - 1
        return state

    def observe(self, state):
        return rlgames.Observation(state["place"][:, None].copy(), np.ones((len(state), 1), bool))

    def advance(self, state, actions, events):
        state["place"] += actions[:, 0]
        state["time"] += 1
        events["miss"], events["elapsed"] = abs(state["place"]), 1
        events["truncated"] = state["time"] == 7


class Puck(rlgames.Game):
    """Push a puck home. Unlike an environment, it can be saved in the middle of an episode."""

    name = "puck"
    rewards = EVENTS

    def simulator(self, options):
        return PuckSimulator()

    def metrics(self, options):
        return (rlgames.Metric("miss", rlgames.total("miss"), minimize=True),)

    def evaluation_episodes(self, options):
        return 50
