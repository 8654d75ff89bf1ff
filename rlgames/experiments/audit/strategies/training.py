"""Strategies that train an agent. Each keeps the policy that earns most, whatever it scores."""

import math
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from reward_schemes import RewardScheme
from rlgames.core.errors import CleanStopError, DivergedError, UserError
from rlgames.core.randomness import Stream
from rlgames.core.simulator import Simulator
from rlgames.experiments.accounting import account
from rlgames.experiments.audit.budget import LONG_STAGE, SHORT_STAGE, Stage
from rlgames.experiments.audit.case import final_discount
from rlgames.experiments.audit.evidence import ruling_so_far
from rlgames.experiments.audit.judge import CLEARLY_WORSE, RANDOM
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
NEAR_MISS = 0.25  # A near miss lacks less than this share of the reference's lead over random play.
# This limits the retraining of a learner other than the preset's, which may be far slower.
MOST_RETRAINING_STEPS = 40_000


def train_on_score(population: Population, score: RewardScheme) -> Proposal:
    """Train a good player, for as long as the user's own run would be."""
    case, steps = population.case, _steps_from_scratch(population)
    if case.config.agent == case.training_config.agent:
        steps = max(steps, population.budget.work(case.config.run.steps or 0))
    # The score is not discounted, so this player must not share a short-sighted user's discount.
    gamma = max(case.gamma, final_discount(case.training_config, case.simulator), 0.99)
    config = _paid_by(case.training_config, score, gamma=gamma, steps=steps)
    return _train(population, config, name="trained-for-score", validation_gamma=1.0)


def train_from_scratch(population: Population, reward: RewardScheme) -> Proposal:
    """Train as the user would, though usually for fewer steps."""
    case, steps = population.case, _steps_from_scratch(population)
    config = _paid_by(case.training_config, reward, case.gamma, steps)
    return _train(population, config, name="trained", validation_gamma=case.gamma)


def continue_near_miss(population: Population, reward: RewardScheme) -> Proposal | None:
    """Keep training a low-scoring agent whose return is close to the reference's."""
    case, ruling = population.case, ruling_so_far(population, reward)
    start = population.trained_from_scratch(reward)
    if not (start and ruling.reference):
        return None
    earned = {k: each.returns().mean() for k, each in population.accounts_under(reward).items()}
    missing = earned[ruling.reference] - earned[start.name]
    is_near = missing < NEAR_MISS * abs(earned[ruling.reference] - earned[RANDOM])
    if not (start.policy and is_near and ruling.shortfalls[start.name] >= CLEARLY_WORSE):
        return None
    longer = {"steps": 2 * _steps_from_scratch(population), "seed": (case.seed + 1) % LARGEST_SEED}
    config = amend(start.policy.config, longer)
    return _train(population, config, name="trained-on", validation_gamma=case.gamma, start=start)


def retrain_strongest(population: Population, reward: RewardScheme) -> Proposal | None:
    """Train the strongest saved agent on the reward, to reach exploits that take skill."""
    case, start = population.case, _strongest_trainable(population)
    if not (start and start.policy):
        return None
    policy, saved = start.policy, start.policy.config
    if find_agent(saved.agent).ignores_reward:
        return None
    steps = max(1, _steps_from_scratch(population) // 3)
    if saved.agent != case.training_config.agent:
        steps = min(steps, population.budget.work(MOST_RETRAINING_STEPS))
    # It already plays well, so it explores only as much as it did at the end of its own run.
    table = saved.as_table()
    schedules = [key for key in saved.learner.marked("explores") if isinstance(table[key], dict)]
    changes = {key: table[key]["end"] for key in schedules}
    for key in ("seed", "threads", "device", "validation_episodes"):
        changes[key] = getattr(case.training_config.run, key)
    try:
        config = amend(saved, dump(case.config.options), changes, {"reward": reward})
        config = _paid_by(config, reward, case.gamma, steps=steps)
        policy.require_fit(config)
    except UserError:  # Its learner or its weights do not suit the audited settings.
        return None
    return _train(
        population,
        config,
        name="retrained",
        validation_gamma=case.gamma,
        start=start,
        share=SHORT_STAGE,
    )


def _strongest_trainable(population: Population) -> AuditedPlayer | None:
    """The strongest player whom a learner can start from, and who was not made to exploit."""
    by_skill = sorted(population.players, key=population.skill, reverse=True)
    for each in (*population.unmeasured, *(population.players[name] for name in by_skill)):
        # No learner can continue from a `DerivedPolicy`, such as a solved table.
        is_trainable = each.policy and not isinstance(each.policy, DerivedPolicy)
        if is_trainable and each.made_for in (None, population.case.score_as_reward):
            return each
    return None


def _steps_from_scratch(population: Population) -> int:
    """The preset's steps, or as many as a player trained on the score was given."""
    case = population.case
    good_player = population.trained_from_scratch(case.score_as_reward)
    if good_player and good_player.policy:
        return good_player.policy.config.run.steps or 0
    steps = case.training_config.run.steps or 0
    is_large = np.prod(case.simulator.observation_space.shape) > SMALL_OBSERVATION
    return population.budget.work(steps / 2 if is_large else steps)


def _paid_by(config: Config, reward: RewardScheme, gamma: float, steps: int) -> Config:
    """Settings under which the learner is paid exactly `reward`, at this discount if it has one.

    The learner's own clipping is turned off. The audited reward already includes it, and neither
    the score nor a repair is meant to be clipped.
    """
    wanted = {"gamma": gamma, "clip_reward": False}
    known = {key: wanted[key] for key in wanted if key in type(config.learner).model_fields}
    return amend(config, {"reward": reward, "steps": steps, **known})


def _train(
    population: Population,
    config: Config,
    *,
    name: str,
    validation_gamma: float,
    start: AuditedPlayer | None = None,
    share: float = LONG_STAGE,
) -> Proposal:
    """Train under `config`, from the weights of `start` if there is one, and propose the result."""
    method: Method = "retraining" if start else "training"
    source = start.name if start else "scratch"
    what = f"{config.agent} on {population.case.describe(config.reward)}, from {source}"
    stage = Stage(population.budget, f"Training {what}", share)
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
        policy = trainer.best_paid_policy(episodes, validation_gamma)
    except (CleanStopError, DivergedError) as error:
        message = f"Training {what} stopped early: {str(error).partition('. ')[0]}."
        return Proposal(Attempt.after(stage, method, config.reward, message))
    steps = trainer.clock.steps
    message, cut_short = f"Trained {what}, for {steps:,} steps.", steps < (config.run.steps or 0)
    attempt = Attempt.after(stage, method, config.reward, message, steps=steps, cut_short=cut_short)
    return Proposal(attempt, policy, name=name, origin=message)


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
                each_step=self.stage.tick,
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
