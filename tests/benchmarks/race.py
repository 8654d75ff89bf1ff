"""Training against the clock, for our learners and the peers alike."""

import gc
import math
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

import psutil
from threadpoolctl import threadpool_limits

from rlgames.core.episodes import play_episodes
from rlgames.games import find_game
from rlgames.nn.compiler import Compiled
from rlgames.runs.layers import resolve, with_code
from rlgames.runs.trainer import Trainer

WARM_UP_STEPS = 8320  # Each of our entries has made its first updates by then.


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

    def warm_up(self):
        self.train_to(WARM_UP_STEPS)

    def choose_cores(self):
        """Our presets have made this choice, with their setting `threads`."""
        return "Preset"


@dataclass(frozen=True)
class Entry:
    name: str
    game: str
    settings: dict = field(default_factory=dict)  # Ours; a peer takes its games and network here.
    peer: dict | None = None  # The arguments of the builder, if this is a peer.
    builder: str = "tuned"  # A function of `peer.py`.

    @property
    def side(self):
        return "ours" if self.peer is None else "peers"

    def config(self, seed):
        game = find_game(self.game)
        return resolve(game, with_code(game, self.settings), {"seed": seed, "device": "cpu"})

    def start(self, seed):
        if self.peer is None:
            return Ours(self.config(seed))
        import peer  # Our own entries should not carry the peers' memory.

        return getattr(peer, self.builder)(self.config(seed), **self.peer)


class Goal(NamedTuple):
    """A check meets it if the metric is at least `value` over all its greedy episodes."""

    metric: str
    value: float
    screen: float  # A check ends early if its first 10 episodes are below this.
    first_check: int  # in steps
    episodes: int = 100
    growth: float = 1.1  # The steps grow by this factor between checks.


class Finish(NamedTuple):
    reached: bool
    seconds: float
    steps: int
    best: float  # the highest result of any check
    building_seconds: float


def warm_up(entry):
    """Make a learner's first updates, on a tuning seed, so that its code is compiled."""
    learner = entry.start(0)
    learner.warm_up()
    # Our training loop sets this limit too. Neither torch's threads nor JAX's fall under it.
    threadpool_limits(1, "blas")
    return learner


def race(entry, goal, seeds, limit):
    """Run each seed, until so many have run out of time that the median has too.

    Set-up is all from the start of the process to the end of the warm-up.
    """
    learner = warm_up(entry)
    setup = time.time() - psutil.Process().create_time()
    cores, finishes = learner.choose_cores(), []
    del learner  # It should not count towards the peak memory.
    for seed in seeds:
        gc.collect()
        finishes.append(run(entry, goal, seed, limit)._asdict())
        if sum(not finish["reached"] for finish in finishes) > len(seeds) // 2:
            break
    facts = {"seeds": len(seeds), "limit": limit, "cores": cores, "setup": setup}
    return facts | {"finishes": finishes}


def rate(entry, steps):
    """Steps a second, once updates have begun."""
    learner = warm_up(entry)
    cores = learner.choose_cores()
    began, before = time.perf_counter(), learner.steps
    learner.train_to(before + steps)
    return {"rate": (learner.steps - before) / (time.perf_counter() - began), "cores": cores}


def run(entry, goal, seed, limit=math.inf, clock=time.perf_counter):
    """Train until a check meets the goal, or for `limit` seconds. Only training is timed."""
    began = clock()
    config, learner = entry.config(seed), entry.start(seed)
    building_seconds = clock() - began
    seconds, best, due = 0.0, -math.inf, goal.first_check
    while True:
        began = clock()
        with _recording_times(clock) as recordings:
            while learner.steps < due and seconds + clock() - began < limit:
                learner.train_to(min(due, learner.steps + goal.first_check))
            # This is timed, since it waits for any update on another thread.
            policy = learner.policy()
        seconds += clock() - began - sum(recordings)
        score = check(config, policy, goal)
        best = max(best, score)
        if score >= goal.value or seconds >= limit:
            return Finish(score >= goal.value, seconds, learner.steps, best, building_seconds)
        due = math.ceil(learner.steps * goal.growth)


@contextmanager
def _recording_times(clock):
    """We compile anew for each seed, where JAX does so once in its warm-up. Neither is counted."""
    record, seconds = Compiled._compile, []

    def timed(*arguments):
        began = clock()
        results = record(*arguments)
        seconds.append(clock() - began)
        return results

    with mock.patch.object(Compiled, "_compile", timed):
        yield seconds


def check(config, policy, goal):
    """The metric on evaluation episodes. Each seed has its own, which no training sees."""
    simulator = config.game.simulator(config.options)
    (metric,) = (each for each in config.game.metrics(config.options) if each.name == goal.metric)

    def score(episodes):
        totals = play_episodes(simulator, policy, config.reward, episodes, config.run.seed)
        return metric.value(totals)

    first = score(10)
    return first if first < goal.screen else score(goal.episodes)
