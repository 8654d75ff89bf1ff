"""Environments that take the liberties which their authors' own loops allow."""

import io
import itertools
import random
import sys
import threading
import time
import weakref
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Plain(gymnasium.Env):
    """Action 1 pays, for three steps."""

    observation_space, action_space = Box(0, 9, (2,)), Discrete(2)

    def seen(self):
        return np.array([self.time, 1], np.float32)

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.seen(), {}

    def step(self, action):
        self.time += 1
        return self.seen(), float(action), self.time == 3, False, {}


class OldGenerator(Plain):
    def __init__(self):
        self.np_random = np.random.RandomState()

    def reset(self, seed=None, options=None):
        self.np_random.randint(2)
        return super().reset()


class NumpyAction(Plain):
    def step(self, action):
        assert (action == 1) - (action == 2) == action  # which NumPy's integers refuse
        return super().step(action.item())


class NoLastObservation(Plain):
    def seen(self):
        return None if self.time == 3 else super().seen()


class NoResetInfo(Plain):
    def reset(self, seed=None, options=None):
        return super().reset()[0], None


class RequiredOptions(Plain):
    def reset(self, seed, options):
        return super().reset()


class NoSeed(Plain):
    def reset(self):
        return super().reset()


class MaskAttribute(Plain):
    action_masks = np.array([False, True])


class DeadEnd(Plain):
    def step(self, action):
        return *super().step(action)[:4], {"action_mask": [self.time < 2] * 2}


class Tensors(Plain):
    def step(self, action):
        import torch

        seen, reward, terminated, truncated, _ = super().step(action)
        paid = torch.tensor(reward, requires_grad=True)
        return seen, paid, torch.tensor(terminated), truncated, {"paid": torch.tensor([reward])}


class Nameless(type):
    """Its classes have no module, like some of Box2D's."""

    @property
    def __module__(cls):
        raise AttributeError("__module__")


class Opaque(Plain):
    """It holds objects that fail when they are looked at."""

    def __init__(self):
        self.world = Nameless("World", (), {})()
        self.gone = weakref.proxy(Plain())


class Locked(Plain):
    """It cannot be copied."""

    def __init__(self):
        self.lock = threading.Lock()


class OnlyOne(Plain):
    is_open = False

    def __init__(self, gain=1):
        if OnlyOne.is_open:
            raise RuntimeError("the rig is in use")
        OnlyOne.is_open = True

    def close(self):
        OnlyOne.is_open = False


class OnlyThree(Plain):
    licences = 3

    def __init__(self):
        if not OnlyThree.licences:
            raise RuntimeError("no licence is left")
        OnlyThree.licences -= 1

    def close(self):
        OnlyThree.licences += 1


class OnTheClass(Plain):
    """Its episodes last three steps only while one copy plays."""

    def reset(self, seed=None, options=None):
        OnTheClass.time = 0
        return self.seen(), {}

    def step(self, action):
        OnTheClass.time += 1
        return self.seen(), float(action), self.time >= 3, False, {}


class Doors(gymnasium.Env):
    """One of a few doors pays, and which one is drawn once."""

    observation_space, action_space = Discrete(1), Discrete(6)

    def __init__(self, source):
        self.door = {
            "random": lambda: random.randrange(6),
            "numpy": lambda: np.random.randint(6),
            "np_random": lambda: int(self.np_random.integers(6)),
            "default_rng": lambda: int(np.random.default_rng().integers(6)),
            "entropy": lambda: random.SystemRandom().randrange(6),
            "first reset": lambda: None,
        }[source]()
        self.salt = random.SystemRandom().random() if source == "entropy" else 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if self.door is None:
            self.door = int(self.np_random.integers(6))
        return 0, {}

    def step(self, action):
        return 0, float(action == self.door), True, False, {}


class Die(gymnasium.Env):
    """One throw pays its face. Only where the randomness lives differs."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, source):
        self.source, self.generator, self.throws = source, np.random.default_rng(0), 0
        np.random.seed(3)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.throws += 1
        faces = {"own": self.generator.integers(6), "global": np.random.randint(6)}
        return 0, 1.0 + faces.get(self.source, self.throws % 6), True, False, {}


class Series(gymnasium.Env):
    """Episodes of 500 steps. It counts its steps, and may be slow or stuck from some step on."""

    observation_space, action_space = Discrete(3, start=-1), Discrete(2)
    steps = 0

    def __init__(self, stall=""):
        self.stall = stall

    def reset(self, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        Series.steps, self.time = Series.steps + 1, self.time + 1
        while self.stall and Series.steps > 1500:
            Path("stalled").touch()
            if self.stall == "compiled":  # which keeps the interpreter's lock
                any(itertools.repeat(False))
            try:
                time.sleep(600)
            except BaseException:
                if self.stall != "deaf":
                    raise
        price = self.time % 3 - 1
        return price, float(price * action), self.time == 500, False, {}


class Noisy(Plain):
    def __init__(self):
        print("hello")

    def step(self, action):
        print("step", file=sys.__stdout__)
        return super().step(action)


class Quitter(Plain):
    def step(self, action):
        sys.exit()


class TupleInfo(Plain):
    def step(self, action):
        return *super().step(action)[:4], ("score", 1)


class FloatsAsBytes(Plain):
    observation_space = Box(0, 1, (2,), np.uint8)

    def seen(self):
        return np.array([0.37, 1.0])


class Timestamps(Plain):
    observation_space = Box(0, np.inf, (2,), np.float64)

    def seen(self):
        return np.array([0.5, 1.7e9 + self.time])


class Buffered(Plain):
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

    def render(self):
        return io.StringIO("#..")


class Shop(gymnasium.Env):
    """Each day it may buy 4 items for 3 each, which sell for 5. Half of the days want none."""

    observation_space, action_space = Discrete(2), Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.bank, self.wanted = 0, 0, int(self.np_random.integers(2))
        return self.wanted, {}

    def step(self, action):
        sold, spent = 4 * action * self.wanted, 12 * action
        profit = 5 * sold - spent
        self.day, self.bank = self.day + 1, self.bank + profit
        info = {"sold": sold, "spent": spent, "profit": profit, "cost": 20 * self.wanted - profit}
        info |= {"bank": self.bank, "log": {"day": self.day}, "note": "open"}
        info["regret"] = 8 * self.wanted - profit
        self.wanted = int(self.np_random.integers(2))
        return self.wanted, float(profit), False, self.day == 10, info


class Arms(gymnasium.Env):
    """Two arms whose true means are both 0."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        payout = self.np_random.normal(0, 10, 2)[action]
        return 0, payout, True, False, {"left": action == 0, "right": action == 1}
