"""The state of a run in progress: its games, learner, log and best policy."""

import math
import time

import numpy as np

from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError, require_finite
from rlgames.core.interrupts import stop_if_asked
from rlgames.core.metrics import RETURN, Totals
from rlgames.core.player import Player, SamplingPlayer
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays, nest, part
from rlgames.runs.checks import CheckCosts
from rlgames.runs.config import Config
from rlgames.runs.episode_log import summed_terms, term_metrics
from rlgames.runs.log import TrainingLog
from rlgames.runs.policy_file import starting_policy
from rlgames.runs.registry import REWARD_LEARNER, find_agent
from rlgames.runs.settings import LARGEST_SEED
from rlgames.runs.tasks import can_learn_reward, learner_and_task

FIRST_EPISODES = 20  # of training, whose length stands for that of random play


class Trainer:
    def __init__(self, config: Config, simulator: Simulator, from_scratch: bool = True) -> None:
        """One that is not `from_scratch` is about to be given saved weights."""
        self.config, self.simulator, run = config, simulator, config.run
        config.reward.require_code()
        if run.envs > (most := simulator.most_envs or simulator.largest_batch):
            raise UserError(f"envs cannot be {run.envs}: {most} is the most here")
        if find_agent(config.agent).has_network:
            from rlgames.nn.hardware import use_threads  # which brings torch

            use_threads(run.threads)
        if not can_learn_reward(config):
            raise UserError(
                f"{config.agent} plans ahead, so its reward can have no function and no [once]; "
                f"add --agent {REWARD_LEARNER}"
            )
        learner, task = learner_and_task(config, simulator, from_scratch)
        self.learner = learner(task, config.learner)
        summed, history = summed_terms(config.reward, simulator), self.learner.history
        practice = simulator.for_training()
        self.rollout = Rollout(
            practice,
            config.reward,
            Stream.TRAINING,
            run.seed,
            run.envs,
            history,
            terms=summed,
            memory=task.memory,
        )
        self.clock, self.seconds = Clock(), 0.0
        metrics, statistics = config.game.metrics(config.options), self.learner.statistics(Clock())
        terms = term_metrics(config.reward, summed)
        self.log = TrainingLog(metrics, terms, list(statistics), self.rollout.totals_type, run.envs)
        # The best policy so far: its validation score, and the amount that it was selected by.
        self.best_score, self.best_criterion, self.best_steps = math.nan, -math.inf, 0
        self.best_weights: Arrays = {}
        self.validation_due, self.costs = False, CheckCosts()
        self.playing_seconds = 0.0  # that `step` has spent outside learning, since it last began
        self.can_be_saved = True  # This is false in the middle of a step.
        self.confirmed_score = math.nan  # on fresh episodes, if that has met the goal of `until`
        lowest, highest = self.log.score.limits
        if run.until is not None and not lowest <= run.until <= highest:
            raise UserError(
                f"until cannot be {run.until:g}: {self.log.score.name} lies "
                f"from {lowest:g} to {highest:g}"
            )
        if run.sample:
            self.policy()  # This refuses an agent that cannot sample, before it has trained.

    def adopt_start(self) -> None:
        """Take the weights of `start_from`, if the run has that setting."""
        config = self.config
        if config.run.start_from:
            saved = starting_policy(config)
            try:
                saved.require_fit(config)
                source, weights = find_agent(saved.config.agent).load(), saved.weights
                if source is not type(self.learner):
                    weights = source.converted(weights, self.learner.weights())
                self.learner.adopt(weights)
                if saved.episodes_used:
                    self.simulator.skip_episodes(saved.episodes_used)
                    self.rollout.restart()
            except UserError as error:
                raise UserError(f"cannot start from {saved.path}: {error}") from None

    def step(self) -> None:
        """One decision in each environment, and the learning that is then due."""
        began = time.perf_counter()
        actions, extras = self.learner.act(self.rollout.turn(), self.clock)
        # A half-stepped game must not be saved. An external game, such as Unity, is not part of a
        # checkpoint, so the run can still be saved while that game steps.
        self.can_be_saved = self.simulator.external
        step = self.rollout.step(np.asarray(actions), self.learner.discount(self.clock))
        self.can_be_saved = False
        self.playing_seconds += time.perf_counter() - began
        self.set_clock(self.clock.steps + len(actions), self.clock.episodes + len(step.totals))
        self.learner.observe(step.transition, extras, self.clock)
        if len(step.totals):
            self.log.add_episodes(step.totals, self.clock)
            if self.clock.episodes - len(step.totals) < FIRST_EPISODES:
                self.costs.first_length = float(self.log.recent["steps"].mean())
        self.can_be_saved = True

    def set_clock(self, steps: int, episodes: int) -> None:
        self.clock = Clock(steps, episodes, self.config.run.spent(steps, episodes, self.seconds))

    def policy(self) -> Player:
        player = self.learner.policy()
        player.memory = self.rollout.memory
        return SamplingPlayer(player) if self.config.run.sample else player

    def meets_goal(self, score: float) -> bool:
        goal = self.config.run.until
        return goal is not None and self.log.score.sign * (score - goal) >= 0

    @property
    def is_done(self) -> bool:
        """Whether the budget is spent, or the goal of `until` is reached."""
        return self.clock.progress >= 1 or self.meets_goal(self.confirmed_score)

    @property
    def must_finish_episode(self) -> bool:
        """Whether a validation has to wait, because training is using the game's only copy."""
        is_midway = self.clock.progress < 1 and bool(self.rollout.rows.steps.any())
        return self.simulator.exclusive and is_midway

    def validate(self, episodes: int | None = None) -> None:
        """Play validation episodes, log the score, and keep the policy if it is the best yet.

        Among equals the later policy is kept, except that a run's starting policy must be beaten.
        """
        run, metric = self.config.run, self.log.score
        totals = self._play(episodes or run.validation_episodes, run.seed, "Validating")
        score = metric.value(totals)
        self.confirmed_score = self._confirmed(len(totals)) if self.meets_goal(score) else math.nan
        if self.simulator.exclusive:
            self.rollout.restart()
        criterion = RETURN.value(totals) if run.select_by == "return" else metric.sign * score
        is_best = criterion > self.best_criterion or (
            criterion == self.best_criterion and self.best_steps > 0
        )
        is_best |= self.meets_goal(self.confirmed_score)
        self.costs.add(totals, is_best)
        if is_best:
            weights = {name: np.array(array) for name, array in self.learner.weights().items()}
            if any(np.isnan(each).any() for each in weights.values()):  # a mask may hold -inf
                require_finite("a weight", math.nan)
            self.best_score, self.best_criterion = score, criterion
            self.best_steps, self.best_weights = self.clock.steps, weights
        keeps_highest = run.select_by == "score" and not metric.minimize and run.until is None
        saved = {} if keeps_highest else {"saved_validation": self.best_score}
        self.write_row(validation=score, **saved)

    def _confirmed(self, validated: int) -> float:
        """The score in as many episodes as a test has, or NaN if that misses the goal.

        Every validation plays the same episodes, so sooner or later one is lucky. These are new.
        """
        run, usual = self.config.run, self.config.game.evaluation_episodes(self.config.options)
        episodes = max(validated, self.costs.test_episodes(run, self.clock.steps, usual))
        unused_seed = run.seed + (LARGEST_SEED + 1) * (2 + int(self.costs.count))
        totals = self._play(episodes, unused_seed, "Confirming the goal")
        score = self.log.score.value(totals)
        return score if self.meets_goal(score) else math.nan

    def _play(self, episodes: int, seed: int, title: str) -> Totals:
        return play_episodes(
            self.simulator,
            self.policy(),
            self.config.reward_as_paid,
            episodes,
            seed,
            Stream.VALIDATION,
            watch=lambda numbers, step: stop_if_asked(),
            title=title,
        )

    def events_that_never_came(self) -> list[str]:
        """Of those that the reward weighs, or that were named though random play missed them."""
        catalog, weights = self.config.game.catalog(self.config.options), self.config.reward.weights
        named = [*(event for event, weight in weights.items() if weight), *catalog.unseen]
        unfinished = self.rollout.totals_so_far()
        return [
            event
            for event in dict.fromkeys(named)
            if not (
                event in catalog.ruled_out or self.log.has_had(event) or unfinished[event].any()
            )
        ]

    def write_row(self, **validations: float) -> None:
        columns = {**self.learner.statistics(self.clock), **validations}
        self.log.add_row(self.clock, self.seconds, columns)

    def state(self) -> Arrays:
        return {
            "clock": np.array(self.clock[:2]),
            "seconds": np.array(self.seconds),
            "best_score": np.array(self.best_score),
            "best_criterion": np.array(self.best_criterion),
            "best_steps": np.array(self.best_steps),
            "confirmed_score": np.array(self.confirmed_score),
            "validation_due": np.array(self.validation_due),
            **nest(
                costs=self.costs.state(),
                learner=self.learner.state(),
                rollout=self.rollout.state(),
                log=self.log.state(),
                best=self.best_weights,
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.seconds = float(state["seconds"])
        self.set_clock(*state["clock"].tolist())
        self.best_score, self.best_steps = float(state["best_score"]), int(state["best_steps"])
        self.best_criterion = float(state["best_criterion"])
        self.confirmed_score = float(state["confirmed_score"])
        self.validation_due = bool(state["validation_due"])
        self.costs = CheckCosts(**{name: float(x) for name, x in part(state, "costs").items()})
        self.best_weights = part(state, "best")
        self.learner.restore(part(state, "learner"))
        self.rollout.restore(part(state, "rollout"))
        self.log.restore(part(state, "log"))
