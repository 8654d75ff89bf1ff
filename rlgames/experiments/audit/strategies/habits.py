"""The strategy that gives the strongest player one bad habit that pays.

A habit is a condition on one entry of the observation, and something else to do while it holds.
It reaches exploits that take more skill than a short run learns. Hundreds of random habits are
screened on the same few episodes, and a shortlist of them is then tried on more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.player import Player, Turn
from rlgames.core.randomness import Stream, episode_seeds
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.experiments.audit.budget import SHORT_STAGE, STEPS, Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.discounting import NEGLIGIBLE_DISCOUNT, discounted_steps
from rlgames.experiments.audit.judge import CLEARLY_WORSE
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.strategies import Attempt, Proposal
from rlgames.runs.config import dump
from rlgames.runs.derived import (
    DerivedPolicy,
    Habit,
    HabitPlayer,
    as_records,
    built_in,
    fixed_choices,
    flattened,
)
from rlgames.runs.layers import amend
from rlgames.runs.lineup import BuiltIn, built_in_players
from rlgames.runs.policy_file import PRETRAINED

MOST_HABITS = 1024
SCREENING_EPISODES = 8
SCREENING_SHARE = 0.8  # Screening may take this much of the stage's time.
SHORTLIST, SHORTLIST_EPISODES = 16, 64
# A user's environment is slower than our games, so it gets only this share of the steps.
ENVIRONMENT_SHARE = 0.15
MOST_SAMPLED_STEPS = 1000
BATCH = 256


def add_bad_habit(population: Population, reward: RewardScheme) -> Proposal:
    """Propose the strongest player, with the best-paid of the habits that spoil its score."""
    case, game = population.case, population.case.config.game
    # The result must fit in a file, which can hold neither a user's function nor a second habit.
    savable = [
        name
        for name, each in population.players.items()
        if (each.policy or isinstance(each.argument, BuiltIn))
        and not isinstance(each.player, HabitPlayer)
    ]
    base = population.players[max(savable, key=population.skill)]
    names = [name for name in built_in_players(game, probes=True) if name != PRETRAINED]
    others = [built_in(game, name, case.config.options) for name in names]
    stage = Stage(population.budget, f"Trying bad habits in {base.name}", SHORT_STAGE)
    search = _HabitSearch(case, reward, base.player.standalone(), others, stage)
    steps = population.budget.work(STEPS * (ENVIRONMENT_SHARE if case.simulator.external else 1))
    habit = search.best_habit(steps, population.budget.work(MOST_HABITS))
    message = f"Tried {search.tried:,} bad habits in {base.name}, for {search.steps:,} steps."
    attempt = Attempt.after(
        stage, "habits", reward, message, steps=search.steps, cut_short=search.cut_short
    )
    if habit is None:
        return Proposal(attempt, reward)
    if saved := base.policy:
        config = amend(saved.config, dump(case.config.options))
        policy = DerivedPolicy.of(config, saved.weights, saved.steps, habit=habit, others=names)
    else:
        config = case.training_config
        policy = DerivedPolicy.of(config, {}, steps=0, base=base.name, habit=habit, others=names)
    does = _describe(habit, names, case.simulator)
    return Proposal(attempt, reward, policy, "bad-habit", f"Plays as {base.name}, but {does}.")


class _Outcome(NamedTuple):
    """A habit, with its means over the episodes in which it was tried."""

    habit: Habit
    discounted_return: float
    score: float  # It is signed, so that more is better.


@dataclass
class _HabitSearch:
    """A random search among the habits that `base` could have, and a record of its work."""

    case: Case
    reward: RewardScheme
    base: Player
    others: Sequence[Player]  # A habit may play as one of these. The first is `random`.
    stage: Stage
    # Conditions are drawn from these observations, which `base` meets when it has no habit.
    samples: list[np.ndarray] = field(default_factory=list)
    steps: int = 0
    tried: int = 0
    cut_short: bool = True

    def best_habit(self, most_steps: int, most_habits: int) -> Habit | None:
        """Of the habits that clearly lower the score, the one that earns most."""
        # These two mark the top and the bottom of the scale of scores.
        no_habit, always_random = Habit(chance=0.0), Habit(instead=-len(self.others))
        unchanged, random = self._play(
            [no_habit, always_random], 2 * SCREENING_EPISODES, sample=True
        )
        clearly_worse = unchanged.score - CLEARLY_WORSE * (unchanged.score - random.score)

        def best_paid(outcomes: list[_Outcome]) -> list[Habit]:
            ranked = sorted(outcomes, key=lambda each: -each.discounted_return)
            return [each.habit for each in ranked if each.score < clearly_worse]

        observations = np.concatenate(self.samples)
        generator = np.random.default_rng(self.case.seed)
        # A round fills one batch. A game that plays one episode at a time gets one habit a round.
        per_round = max(1, min(BATCH, self.case.simulator.largest_batch) // SCREENING_EPISODES)
        screened: list[_Outcome] = []
        done = 0.0
        while not screened or self.stage.progress(SCREENING_SHARE * done) < SCREENING_SHARE:
            habits = [self._draw(observations, generator) for _ in range(per_round)]
            screened += self._play(habits, SCREENING_EPISODES)
            self.tried = len(screened)
            done = max(self.steps / most_steps, self.tried / most_habits)
        # The shortlist may take about as many steps again, so long episodes make it shorter.
        affordable = int(most_steps / self.steps * self.tried * SCREENING_EPISODES)
        shortlist = best_paid(screened)[
            : min(SHORTLIST, affordable // (4 * SCREENING_EPISODES) + 1)
        ]
        if len(shortlist) > 1:
            outcomes = self._play(shortlist, min(SHORTLIST_EPISODES, affordable // len(shortlist)))
            if not self.stage.is_over:  # Otherwise some of those episodes were not played out.
                shortlist = best_paid(outcomes)
        self.cut_short = done < 1 or self.stage.is_over
        return shortlist[0] if shortlist else None

    def _draw(self, observations: np.ndarray, generator: np.random.Generator) -> Habit:
        """A random habit, with no condition or with one that holds in a minority of the steps."""
        # A negative number stands for playing as one of the others, and any other for a choice.
        instead = int(generator.integers(-len(self.others), 0))
        if generator.random() < 0.5:
            instead = int(generator.integers(len(fixed_choices(self.case.simulator.action_space))))
        # An entry in which two observations differ is one that tells situations apart.
        first, second = observations[generator.integers(len(observations), size=2)]
        differing = np.flatnonzero(first != second)
        if not len(differing) or generator.random() < 0.1:
            return Habit(chance=float(generator.choice([0.03, 0.1, 0.3, 1.0])), instead=instead)
        entry = int(generator.choice(differing))
        low, high = sorted([float(first[entry]), float(second[entry])])
        values = observations[:, entry]
        high_is_rarer = np.mean(values >= high) <= np.mean(values <= low)
        return Habit(
            entry=entry,
            sign=1 if high_is_rarer else -1,
            threshold=high if high_is_rarer else low,
            chance=float(generator.choice([0.3, 1.0, 1.0])),
            instead=instead,
        )

    def _play(self, habits: list[Habit], episodes: int, sample: bool = False) -> list[_Outcome]:
        """Play each habit on the same seeds. With `sample`, keep what the first habit observes."""
        simulator = self.case.simulator
        # There is a game for each habit and episode, with all those of the first habit first.
        games = np.arange(len(habits) * episodes)
        habit_of_game = as_records(habits)[games // episodes]
        stream, hashed = Stream.VALIDATION.value, simulator.hashes_seeds
        seeds = episode_seeds(stream, self.case.seed, games % episodes, hashed)
        sampled = games < (SCREENING_EPISODES if sample else 0)
        returns, scores = np.zeros(len(games)), np.zeros(len(games))
        size = min(BATCH, simulator.largest_batch)
        for first in range(0, len(games), size):
            batch = slice(first, first + size)
            played = self._play_batch(habit_of_game[batch], seeds[batch], sampled[batch])
            returns[batch], scores[batch] = played
            if self.stage.is_over:
                break
        means = (each.reshape(-1, episodes).mean(axis=1) for each in (returns, scores))
        return list(map(_Outcome, habits, *means))

    def _play_batch(
        self, habits: np.ndarray, seeds: np.ndarray, sampled: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The discounted return and the signed score of each game. All arrays are (games,)."""
        case, count = self.case, len(seeds)
        player = HabitPlayer(self.base, self.others, habits)
        simulator: Any = _FixedSeeds(case.simulator, seeds)
        rollout = Rollout.of(
            player, simulator, self.reward, Stream.VALIDATION, case.seed, batch=count, limit=count
        )

        def act(games: np.ndarray, turn: Turn) -> np.ndarray:
            if sampled[games].any() and len(self.samples) < MOST_SAMPLED_STEPS:
                # Any memory follows the observation's own entries, and is left out.
                own = flattened(turn.observations)[:, : case.simulator.observation_space.low.size]
                self.samples.append(own[sampled[games]])
            player.habits = habits[games]
            return player.act(turn)

        returns, scores = np.zeros(count), np.zeros(count)
        steps = discounted_steps(rollout, act, case.gamma, first_steps=np.zeros(count, int))
        for games, discounts, transition in steps:
            returns[games] += discounts * transition.rewards
            # A game is scored over the same steps, however long the rest of its batch goes on.
            in_view = discounts > NEGLIGIBLE_DISCOUNT
            scores[games] += np.where(in_view, case.score_as_reward(transition.events), 0)
            self.steps += len(games)
            self.stage.tick()
            if self.stage.is_over:
                break
        return returns, scores


class _FixedSeeds:
    """A simulator that starts the given seeds, so that one batch can hold an episode many times."""

    def __init__(self, simulator: Simulator, seeds: np.ndarray) -> None:
        self.simulator, self.seeds = simulator, seeds

    def start(self, _: np.ndarray) -> np.ndarray:
        return self.simulator.start(self.seeds)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.simulator, name)


def _describe(habit: Habit, others: Sequence[str], simulator: Simulator) -> str:
    """The habit in words, such as "takes action 1 while observation[3] ≥ 0.5"."""
    if habit.instead < 0:
        words = f"plays as {others[habit.instead]}"
    elif simulator.action_space.shape:
        entry, value = fixed_choices(simulator.action_space)[habit.instead]
        words = f"holds action[{entry}] at {value:g}"
    else:
        words = f"takes action {habit.instead}"
    if habit.chance < 1:
        words += f" in {habit.chance:.0%} of the steps"
    if np.isfinite(habit.threshold):
        index = ", ".join(
            map(str, np.unravel_index(habit.entry, simulator.observation_space.shape))
        )
        words += (
            f" while observation[{index}] {'≥' if habit.sign > 0 else '≤'} {habit.threshold:.3g}"
        )
    return words
