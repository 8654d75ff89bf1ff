"""A short run that keeps the policy which earns most, whatever it scores."""

import math
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rlgames.core.randomness import Stream
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays
from rlgames.experiments.accounting import account
from rlgames.experiments.audit.budget import Stage
from rlgames.runs.config import Config
from rlgames.runs.derived import DerivedPolicy
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.trainer import Trainer

CHECKS = (0.5, 0.75, 1.0)  # shares of the run at which the policy is tried


class _StageTrainer(Trainer):
    """Where time runs short, its schedules still reach their ends."""

    stage: Stage

    def set_clock(self, steps: int, episodes: int) -> None:
        super().set_clock(steps, episodes)
        self.clock = self.clock._replace(progress=self.stage.progress(self.clock.progress))


def train(
    config: Config, simulator: Simulator, gamma: float, stage: Stage, start: Arrays | None = None
) -> tuple[SavedPolicy, int]:
    """The policy with the highest return under `gamma`, and the steps that the run took."""
    trainer, run = _StageTrainer(config, simulator), config.run
    trainer.stage, learner = stage, trainer.learner
    if start:
        learner.adopt(start)
    highest = -math.inf
    for check in CHECKS:
        with threadpool_limits(1, "blas"):  # the compiled update's matrices are too small
            while trainer.clock.progress < check:
                trainer.step()
        player = trainer.policy()
        settings = config.reward, run.validation_episodes, run.seed, gamma, Stream.VALIDATION
        earned = account(simulator, player.standalone(), *settings, stage.tick).returns().mean()
        if not earned < highest:
            highest, steps = earned, trainer.clock.steps
            weights = {name: np.array(array) for name, array in learner.weights().items()}
        if trainer.clock.progress >= 1:
            break
    simulator.training = False
    if player.standalone() is not player:  # it is judged without its search, which is slow
        return DerivedPolicy.of(config, weights, steps), trainer.clock.steps
    return SavedPolicy(Path(), config, weights, steps), trainer.clock.steps
