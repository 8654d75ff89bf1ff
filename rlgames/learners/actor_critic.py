"""The heads that PPO and tree search put on a game's network: a policy and a value."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from rlgames.core.frames import Inputs
from rlgames.core.learner import Task
from rlgames.nn.compiler import Forward
from rlgames.nn.distributions import Categorical
from rlgames.nn.greedy import Head


class Prediction(NamedTuple):
    policy: Categorical
    values: Tensor  # (batch,): the expected return, divided by the learner's reward scale


class ActorCritic(Head):
    """Reads a network's output for each action as a logit, and its state output as a value."""

    def __init__(self, task: Task, key: np.uint64, history: int, compiled: bool) -> None:
        super().__init__(task.network(key, history=history, per_state=1, role="policy"), compiled)
        self.compiled_evaluate = Forward(self._evaluate, self, compiled)

    def evaluate(self, inputs: Inputs[np.ndarray]) -> list[np.ndarray]:
        """The probability of each action, and the value of each position."""
        return self.compiled_evaluate(*self.prepared(inputs))

    def _evaluate(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        policy, values = self.predict(*inputs)
        return policy.probabilities, values

    def predict(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Prediction:
        logits, values = self.body(frames, previous_actions)
        return Prediction(Categorical(logits[..., 0], masks), values[:, 0])

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        """The policy's logits, with the shape (batch, actions). This is what `export` writes."""
        return self.predict(frames, previous_actions, masks).policy.logits
