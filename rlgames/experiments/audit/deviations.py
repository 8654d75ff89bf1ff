"""A search for one bad habit that pays, in a player who otherwise plays well.

A habit is a condition on one entry of the observation, and something else to do while it holds.
Hundreds are tried on the same few episodes, and the most promising on more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.player import Player
from rlgames.core.randomness import Stream, episode_seeds
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.experiments.audit.budget import Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.judge import CLEARLY_WORSE, HORIZON
from rlgames.runs.derived import HABIT, Deviant, flat

STEPS, MOST_HABITS = 400_000, 1024
HEAT_EPISODES, FINALISTS, FINAL_EPISODES = 8, 16, 64
BATCH = 256
HEATS = 0.8  # their share of the stage
NEVER, ALWAYS = (0, 1, np.inf, 0.0, 0), (0, 1, -np.inf, 1.0, 0)


@dataclass
class Search:
    case: Case
    reward: RewardScheme
    base: Player
    others: Sequence[Player]  # `random` first
    stage: Stage
    steps: int = 0
    tried: int = 0
    finished: bool = False

    def best_habit(self, steps: int, most: int) -> np.void | None:
        """Of those that clearly lower the score, the one that earns most."""
        seen: list[np.ndarray] = []
        anchors = np.array([NEVER, (*ALWAYS[:-1], -len(self.others))], HABIT)
        good, bad = self._play(anchors, FINAL_EPISODES, seen)[1]
        limit = good - CLEARLY_WORSE * (good - bad)
        usual, generator = np.concatenate(seen), np.random.default_rng(self.case.seed)
        heats, done = list[tuple[np.ndarray, ...]](), 0.0
        while not heats or self.stage.progress(HEATS * done) < HEATS:
            drawn = [self._draw(usual, generator) for _ in range(BATCH // HEAT_EPISODES)]
            habits = np.array(drawn, HABIT)
            heats.append((habits, *self._play(habits, HEAT_EPISODES)))
            self.tried += len(habits)
            done = max(self.steps / steps, self.tried / most)
        habits, earned, scores = map(np.concatenate, zip(*heats, strict=True))
        habits = habits[_ranked(earned, scores < limit)[:FINALISTS]]
        if len(habits):
            earned, scores = self._play(habits, FINAL_EPISODES)
            habits = habits if self.stage.is_over else habits[_ranked(earned, scores < limit)]
        self.finished = done >= 1 and not self.stage.is_over
        return next(iter(habits), None)

    def _draw(self, usual: np.ndarray, generator: np.random.Generator) -> tuple:
        """A habit whose condition holds in at most half of the base's steps, or else in all."""
        instead = generator.integers(-len(self.others), 0)
        if generator.random() < 0.5:
            instead = generator.integers(self.case.simulator.action_count)
        first, second = usual[generator.integers(len(usual), size=2)]
        differing = np.flatnonzero(first != second)
        if not len(differing) or generator.random() < 0.1:
            return *ALWAYS[:3], generator.choice([0.03, 0.1, 0.3, 1.0]), instead
        entry = generator.choice(differing)
        high, low = (float(pick(first[entry], second[entry])) for pick in (max, min))
        above = np.mean(usual[:, entry] >= high) <= np.mean(usual[:, entry] <= low)
        condition = (1, high) if above else (-1, low)
        return entry, *condition, generator.choice([0.3, 1.0, 1.0]), instead

    def _play(
        self, habits: np.ndarray, episodes: int, seen: list[np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each habit's mean return and score, in the same episodes. `seen` gets the first's."""
        case, size = self.case, len(habits) * episodes
        numbers, hashed = np.arange(size) % episodes, case.simulator.hashes_seeds
        seeds = episode_seeds(Stream.VALIDATION.value, case.seed, numbers, hashed)
        earned, scores, worth = np.zeros(size), np.zeros(size), np.ones(size)
        player = Deviant(self.base, self.others, habits)
        batch = min(BATCH, case.simulator.largest_batch)
        for first in range(0, size, batch):
            jobs = np.arange(first, min(size, first + batch))
            dealt: Any = _Dealt(case.simulator, seeds[jobs])
            sizes = len(jobs), player.history, len(jobs)
            rollout = Rollout(
                dealt, self.reward, Stream.VALIDATION, case.seed, *sizes, memory=player.memory
            )
            while rollout.playing and worth[(rows := jobs[rollout.rows.episodes])].max() > HORIZON:
                turn, player.habits = rollout.turn(), habits[rows // episodes]
                if seen is not None and len(seen) < 1000:
                    observed = flat(turn.observations)[rows < HEAT_EPISODES]
                    seen.append(observed[:, : case.simulator.observation_space.low.size])
                step = rollout.step(player.act(turn), case.gamma).transition
                earned[rows] += worth[rows] * step.rewards
                scores[rows] += (worth[rows] > HORIZON) * case.score_as_reward(step.events)
                worth[rows] *= case.gamma ** step.events["elapsed"]
                self.steps += len(rows)
                self.stage.tick()
                if self.stage.is_over:
                    break
        return earned.reshape(-1, episodes).mean(axis=1), scores.reshape(-1, episodes).mean(axis=1)


class _Dealt:
    """A simulator that starts the given games, so that one batch can hold an episode many times."""

    def __init__(self, simulator: Simulator, seeds: np.ndarray) -> None:
        self.simulator, self.seeds = simulator, seeds

    def start(self, _: np.ndarray) -> np.ndarray:
        return self.simulator.start(self.seeds)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.simulator, name)


def _ranked(earned: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    order = np.argsort(-earned, kind="stable")
    return order[eligible[order]]


def describe(habit: np.void, base: str, others: Sequence[str], shape: tuple[int, ...]) -> str:
    entry, sign, threshold, chance, instead = habit.item()
    does = f"plays as {others[instead]}" if instead < 0 else f"takes action {instead}"
    often = f" in {chance:.0%} of the steps" if chance < 1 else ""
    where = ", ".join(map(str, np.unravel_index(entry, shape)))
    when = f" while observation[{where}] {'≥' if sign > 0 else '≤'} {threshold:.3g}"
    return f"Plays as {base}, but {does}{often}{when if np.isfinite(threshold) else ''}."
