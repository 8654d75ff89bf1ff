"""Strategies that train an agent. Each keeps the policy that earns most, whatever it scores."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from reward_schemes import RewardScheme
from rlgames.core.errors import CleanStopError, DivergedError, UserError
from rlgames.core.randomness import Stream
from rlgames.core.simulator import Simulator
from rlgames.experiments.accounting import account
from rlgames.experiments.audit.budget import LONG_STAGE, Stage
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.evidence import ruling_so_far
from rlgames.experiments.audit.judge import CLEARLY_WORSE
from rlgames.experiments.audit.population import AuditedPlayer, Method, Population
from rlgames.experiments.audit.strategies import Attempt, Proposal
from rlgames.runs.config import Config, dump
from rlgames.runs.derived import DerivedPolicy
from rlgames.runs.layers import amend
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.registry import find_agent
from rlgames.runs.settings import LARGEST_SEED
from rlgames.runs.trainer import Trainer

VALIDATE_AT = (0.5, 0.75, 1.0)  # The policy is validated at these shares of a run.
SMALL_OBSERVATION = 100  # A network on more entries than this is slow, and gets half the steps.
LONGER = 3  # A second try has this many times the steps.
# This limits the retraining of a learner other than the preset's, which may be far slower.
MOST_RETRAINING_STEPS = 40_000


class Goal(NamedTuple):
    """What an agent is trained to earn."""

    reward: RewardScheme
    words: str  # What messages call it.
    gamma: float
    validation_gamma: float | None = None  # This chooses the policy, if it is not `gamma`.

    @classmethod
    def of(cls, case: Case, reward: RewardScheme) -> "Goal":
        """The audited reward or a repair of it, under the user's own discount."""
        return cls(reward, "the reward" if reward is case.reward else "a repair", case.gamma)


def train_from_scratch(population: Population, reward: RewardScheme) -> Proposal:
    """Train as the user would, though usually for fewer steps."""
    return train(population, Goal.of(population.case, reward), "trained")


def train_for_longer(population: Population, reward: RewardScheme) -> Proposal | None:
    """If the learner plays badly, find out whether a longer run does too."""
    learners, shortfalls = (
        population.learners_of(reward),
        ruling_so_far(population, reward).shortfalls,
    )
    if len(learners) != 1 or shortfalls.get(learners[0], 1) < CLEARLY_WORSE:
        return None
    return train(population, Goal.of(population.case, reward), "trained-longer", LONGER)


def retrain_strongest(population: Population, reward: RewardScheme) -> Proposal | None:
    """Train the strongest saved agent on the reward, to reach exploits that take skill."""
    by_skill = sorted(population.players, key=population.skill, reverse=True)
    for start in (*population.unmeasured, *(population.players[name] for name in by_skill)):
        if start.made_for is reward:
            return None  # It has learned this reward already.
        goal = Goal.of(population.case, reward)
        if proposal := retrain(population, start, goal, "retrained", length=1 / 3):
            return proposal
    return None


def train(population: Population, goal: Goal, name: str, length: int = 1) -> Proposal:
    """Train from scratch, for `length` times the usual steps. Each length has its own seed."""
    config = _paid_by(population.case.training_config, goal, length * _usual_steps(population))
    seed = (population.case.seed + length - 1) % LARGEST_SEED
    return _train(population, amend(config, {"seed": seed}), goal, name)


def retrain(
    population: Population, start: AuditedPlayer, goal: Goal, name: str, length: float = 1
) -> Proposal | None:
    """Train on from a player's weights, unless no learner can continue from them."""
    case, policy = population.case, start.policy
    if not policy or isinstance(policy, DerivedPolicy):
        return None
    saved = policy.config
    if find_agent(saved.agent).ignores_reward:
        return None
    steps = max(1, int(length * _usual_steps(population)))
    if saved.agent != case.training_config.agent:
        steps = min(steps, population.budget.work(MOST_RETRAINING_STEPS))
    # It already plays well, so it explores only as much as it did at the end of its own run.
    table = saved.as_table()
    schedules = [key for key in saved.learner.marked("explores") if isinstance(table[key], dict)]
    changes = {key: table[key]["end"] for key in schedules}
    for key in ("seed", "threads", "device", "validation_episodes"):
        changes[key] = getattr(case.training_config.run, key)
    try:
        config = amend(saved, dump(case.config.options), changes, {"reward": goal.reward})
        config = _paid_by(config, goal, steps)
        policy.require_fit(config)
    except UserError:  # Its learner or its weights do not suit the audited settings.
        return None
    return _train(population, config, goal, name, start)


def _usual_steps(population: Population) -> int:
    case = population.case
    steps = case.training_config.run.steps or 0
    is_large = np.prod(case.simulator.observation_space.shape) > SMALL_OBSERVATION
    return population.budget.work(steps / 2 if is_large else steps)


def _paid_by(config: Config, goal: Goal, steps: int) -> Config:
    """Settings under which the learner is paid exactly the goal's reward, at the goal's discount.

    The learner's own clipping is turned off. The audited reward already includes it, and neither
    the score nor a repair is meant to be clipped.
    """
    wanted = {"gamma": goal.gamma, "clip_reward": False}
    known = {key: wanted[key] for key in wanted if key in type(config.learner).model_fields}
    for key in config.learner.marked("warmup"):
        known[key] = min(getattr(config.learner, key), steps // 10)
    return amend(config, {"reward": goal.reward, "steps": steps, **known})


def _train(
    population: Population,
    config: Config,
    goal: Goal,
    name: str,
    start: AuditedPlayer | None = None,
) -> Proposal:
    """Train under `config`, from the weights of `start` if there is one, and propose the result."""
    method: Method = "retraining" if start else "training"
    what = f"{f'the player {start.name} further' if start else config.agent} on {goal.words}"
    stage = Stage(population.budget, f"Training {what}, for {config.run.steps:,} steps", LONG_STAGE)
    episodes = config.run.validation_episodes
    if population.case.simulator.external:
        # Slow validations must leave most of the stage for training.
        seconds, names = stage.ceiling / 10, population.players
        episodes = max(1, min(population.episodes_within(seconds, k, episodes) for k in names))
    try:
        trainer = _StageTrainer(
            config, population.case.simulator, stage, from_scratch=start is None
        )
        if start and start.policy:
            trainer.learner.adopt(start.policy.weights)
        policy = trainer.best_paid_policy(episodes, goal.validation_gamma or goal.gamma)
    except (CleanStopError, DivergedError) as error:
        message = f"Training {what} stopped early: {str(error).partition('. ')[0]}."
        return Proposal(Attempt.after(stage, method, config.reward, message), goal.reward)
    steps = trainer.clock.steps
    message, cut_short = f"Trained {what}, for {steps:,} steps.", steps < (config.run.steps or 0)
    attempt = Attempt.after(stage, method, config.reward, message, steps=steps, cut_short=cut_short)
    return Proposal(attempt, goal.reward, policy, name, origin=message)


class _StageTrainer(Trainer):
    """A trainer whose run ends with its stage, and whose schedules still reach their ends."""

    def __init__(
        self, config: Config, simulator: Simulator, stage: Stage, from_scratch: bool
    ) -> None:
        self.stage = stage
        super().__init__(config, simulator, from_scratch)

    def set_clock(self, steps: int, episodes: int) -> None:
        super().set_clock(steps, episodes)
        self.clock = self.clock._replace(progress=self.stage.progress(self.clock.progress))

    def best_paid_policy(self, episodes: int, gamma: float) -> SavedPolicy:
        """Train to the end, and return the policy that validated with the highest return.

        `Trainer.validate` does not serve here: it neither discounts nor leaves out a slow search.
        """
        config, highest = self.config, -math.inf
        for share in VALIDATE_AT:
            with threadpool_limits(1, "blas"):  # An update's matrices are too small for threads.
                while self.clock.progress < share:
                    self.step()
            player = self.policy()
            played = account(
                self.simulator,
                player.standalone(),
                config.reward,
                episodes,
                seed=config.run.seed,
                gamma=gamma,
                stream=Stream.VALIDATION,
                watch=lambda numbers, step: self.stage.tick(),
            )
            earned = played.returns().mean()
            if not earned < highest:  # This holds for NaN too, so some weights are always kept.
                highest, steps = earned, self.clock.steps
                weights = {name: np.array(array) for name, array in self.learner.weights().items()}
            if self.clock.progress >= 1:
                break
            if self.simulator.exclusive:  # Validation ended the training episode in progress.
                self.rollout.restart()
        if player.standalone() is not player:  # The file must play without its search too.
            return DerivedPolicy.of(config, weights, steps)
        return SavedPolicy(Path(), config, weights, steps)
