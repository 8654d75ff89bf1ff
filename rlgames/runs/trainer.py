"""The state of a run in progress: its games, learner, log and best policy."""

import math
from pathlib import Path

import numpy as np

from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError
from rlgames.core.player import Learner
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.loss_meter import require_finite
from rlgames.runs.config import Config
from rlgames.runs.log import TrainingLog
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.registry import AGENTS


class Trainer:
    def __init__(self, config: Config, simulator: Simulator) -> None:
        self.config, self.simulator = config, simulator
        run, game = config.run, config.game
        if run.envs > simulator.largest_batch:
            raise UserError(
                f"envs cannot be {run.envs}: {simulator.largest_batch} is the most here"
            )
        self.learner: Learner = AGENTS[config.agent].load().make_learner(config, simulator)
        self.rollout = Rollout(
            simulator, config.reward, Stream.TRAINING, run.seed, run.envs, self.learner.history
        )
        self.log = TrainingLog(game, game.metrics(config.options), self.rollout.totals_type)
        self.clock = Clock()
        self.seconds = 0.0
        self.best_score, self.best_steps = -math.inf, 0
        self.best_weights: Arrays = {}

    def adopt(self, path: Path) -> None:
        saved = SavedPolicy.read(path, self.config.game)
        try:
            if saved.config.agent != self.config.agent:
                raise UserError(f"it is a {saved.config.agent} agent, not {self.config.agent}")
            self.learner.adopt(saved.weights)
        except UserError as error:
            raise UserError(f"cannot start from {path}: {error}") from None

    def step(self) -> None:
        """One decision in each environment, and the learning that is then due."""
        actions = self.learner.act(self.rollout.turn(), self.clock)
        step = self.rollout.step(actions, self.config.learner.gamma.at(self.clock))
        self.clock = Clock(self.clock.steps + len(actions), self.clock.episodes + len(step.totals))
        self.learner.observe(step.transition, self.clock)
        if len(step.totals):
            self.log.add_episodes(step.totals, self.clock)

    def passed(self, period: int) -> bool:
        """Whether the last step reached a multiple of `period`."""
        return self.clock.steps % period < self.config.run.envs

    def share_done(self) -> float:
        run = self.config.run
        if run.minutes:
            return self.seconds / (60 * run.minutes)
        if run.episodes:
            return self.clock.episodes / run.episodes
        assert run.steps
        return self.clock.steps / run.steps

    def validate(self) -> float:
        """Score the greedy policy, and keep it unless an earlier one scored higher."""
        run = self.config.run
        totals = play_episodes(
            self.simulator,
            self.learner.policy(),
            self.config.reward,
            run.validation_episodes,
            run.seed,
            Stream.VALIDATION,
        )
        score = self.log.score.value(totals)
        if score >= self.best_score:
            weights = self.learner.weights()
            require_finite("a weight", sum(float(each.sum()) for each in weights.values()))
            self.best_score, self.best_steps, self.best_weights = score, self.clock.steps, weights
        return score

    def write_row(self, validation: float) -> None:
        epsilon = self.config.learner.epsilon.at(self.clock)
        self.log.add_row(self.clock, self.seconds, self.learner.take_loss(), epsilon, validation)

    def state(self) -> Arrays:
        return {
            "clock": np.array(self.clock),
            "seconds": np.array(self.seconds),
            "best_score": np.array(self.best_score),
            "best_steps": np.array(self.best_steps),
            **nest(
                learner=self.learner.state(),
                rollout=self.rollout.state(),
                log=self.log.state(),
                best=self.best_weights,
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.clock = Clock(*state["clock"].tolist())
        self.seconds = float(state["seconds"])
        self.best_score, self.best_steps = float(state["best_score"]), int(state["best_steps"])
        self.best_weights = part(state, "best")
        self.learner.restore(part(state, "learner"))
        self.rollout.restore(part(state, "rollout"))
        self.log.restore(part(state, "log"))
