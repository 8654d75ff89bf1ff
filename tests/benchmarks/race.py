"""Training against the clock, for our learners and the peer's alike."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from rlgames.core.episodes import play_episodes
from rlgames.games import find_game
from rlgames.runs.layers import resolve
from rlgames.runs.trainer import Trainer

CHECK_GROWTH = 1.1  # so a time is too long by a tenth at most


class Ours:
    def __init__(self, config):
        self.trainer = Trainer(config, config.game.simulator(config.options))

    @property
    def steps(self):
        return self.trainer.clock.steps

    def train_to(self, steps):
        while self.steps < steps:
            self.trainer.step()

    def policy(self):
        return self.trainer.policy()


@dataclass(frozen=True)
class Entry:
    name: str
    game: str
    settings: dict = field(default_factory=dict)  # ours, from which the peer takes what it has
    peer: str | None = None  # a function of peer.py
    peer_settings: dict = field(default_factory=dict)

    def config(self, seed):
        return resolve(find_game(self.game), self.settings, {"seed": seed, "device": "cpu"})

    def start(self, seed):
        if self.peer is None:
            return Ours(self.config(seed))
        import peer

        return getattr(peer, self.peer)(self.config(seed), **self.peer_settings)

    def warm_up(self):
        """Load compiled code and lazy imports, which is start-up and not training."""
        config = self.config(0)
        self.start(0).train_to(getattr(config.learner, "warmup", 0) + 4 * config.run.envs)


class Goal(NamedTuple):
    metric: str
    value: float
    episodes: int  # of each check
    first_check: int  # in steps
    screen: int = 0  # episodes that must meet it first, which spares most checks their cost
    clock: Callable[[], float] = time.perf_counter


class Finish(NamedTuple):
    reached: bool
    seconds: float
    steps: int
    best: float


def race(entry, goal, seeds, limit=math.inf):
    """For each seed, the training time until a greedy check meets the goal. Checks are free."""
    entry.warm_up()
    with threadpool_limits(1, "blas"):
        return [_run(entry, goal, seed, limit) for seed in seeds]


def _run(entry, goal, seed, limit):
    config = entry.config(seed)
    simulator = config.game.simulator(config.options)
    (metric,) = (each for each in config.game.metrics(config.options) if each.name == goal.metric)
    began = goal.clock()
    learner, checking, best, due = entry.start(seed), 0.0, -math.inf, goal.first_check
    while True:
        learner.train_to(due)
        stopped = goal.clock()
        seconds = stopped - began - checking
        for episodes in filter(None, (goal.screen, goal.episodes)):
            totals = play_episodes(simulator, learner.policy(), config.reward, episodes)
            if (score := metric.value(totals)) < goal.value:
                break
        best = max(best, score)
        if best >= goal.value or seconds >= limit:
            return Finish(best >= goal.value, seconds, learner.steps, best)
        checking += goal.clock() - stopped
        due = math.ceil(learner.steps * min(CHECK_GROWTH, 1.01 * limit / seconds))


def rate(entry, steps):
    """Steps a second, once updates have begun."""
    entry.warm_up()
    with threadpool_limits(1, "blas"):
        learner = entry.start(0)
        config = entry.config(0)
        learner.train_to(config.learner.warmup + 8 * config.run.envs)  # JAX compiles for each model
        began, before = time.perf_counter(), learner.steps
        learner.train_to(before + steps)
        return (learner.steps - before) / (time.perf_counter() - began)
