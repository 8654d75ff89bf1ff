"""The SAC of RLtools, which is compiled from C++ for each environment and each set of settings."""

import hashlib
import os

import gymnasium
import numpy as np

from rlgames.core.actions import within_bounds
from rlgames.core.player import Player

# It then links to OpenBLAS, since its MKL cannot share a process with torch.
os.environ["RL_TOOLS_DISABLE_MKL"] = "1"

import rltools

MOST_STEPS = 100_000


class RlTools(Player):
    """It steps the environment itself, and takes actions between -1 and 1."""

    def __init__(self, config, settings):
        def environment():
            env = gymnasium.wrappers.RescaleAction(gymnasium.make(config.options.env), -1, 1)
            env.reset(seed=config.run.seed)
            return env

        digest = hashlib.sha256(repr((config.options.env, settings)).encode()).hexdigest()
        self.module = rltools.SAC(
            environment,
            enable_evaluation=False,
            interface_name=digest[:12],
            STEP_LIMIT=MOST_STEPS,
            **settings,
        )
        self.state, self.steps = self.module.State(config.run.seed), 0

    def train_to(self, steps):
        while self.steps < steps:
            self.state.step()
            self.steps += 1

    def warm_up(self):
        self.train_to(1000)

    def choose_cores(self):
        """Its matrices are too small for a second thread."""
        return 1

    def policy(self):
        return self

    def act(self, turn):
        actions = np.array([self.state.action(each) for each in turn.observations])
        return within_bounds(turn.action_space, actions)
