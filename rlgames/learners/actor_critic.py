"""The heads that PPO and tree search put on a game's network: a policy and a value."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rlgames.core.frames import Inputs
from rlgames.core.learner import Task
from rlgames.nn.compiler import Forward
from rlgames.nn.greedy import Head
from rlgames.nn.policy_heads import policy_head


class Prediction(NamedTuple):
    policy: Any  # a `Distribution`, which for numbered actions is a `Categorical`
    values: Tensor  # (batch,): the expected return, divided by the learner's reward scale


class ActorCritic(Head):
    """Reads a network's outputs for the actions as a policy, and its state output as a value."""

    def __init__(self, task: Task, key: np.uint64, history: int, compiled: bool) -> None:
        super().__init__(task.network(key, history=history, per_state=1, role="policy"), compiled)
        self.head = policy_head(task.action_space)
        self.compiled_evaluate = Forward(self._evaluate, self, compiled)
        self.compiled_choose = Forward(self._choose, self, compiled)

    def choose(self, inputs: Inputs[np.ndarray], keys: np.ndarray | None) -> list[np.ndarray]:
        """The policy's actions, their log-probabilities, and the value of each position.

        Each action is drawn with its key. With no keys, it is the likeliest.
        """
        noise = None if keys is None else self.head.noise(keys)
        return self.compiled_choose(*self.prepared(inputs), noise)

    def _choose(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None, noise: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        policy, values = self.predict(frames, previous_actions, masks)
        actions = policy.mode() if noise is None else policy.sample(noise)
        return actions, policy.log_probability(actions), values

    def evaluate(self, inputs: Inputs[np.ndarray]) -> list[np.ndarray]:
        """The probability of each numbered action, and the value of each position."""
        return self.compiled_evaluate(*self.prepared(inputs))

    def _evaluate(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        policy, values = self.predict(*inputs)
        return policy.probabilities, values

    def predict(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Prediction:
        outputs, values = self.body(frames, previous_actions)
        return Prediction(self.head(outputs[..., 0], masks), values[:, 0])

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        """The policy's logits or means, as (batch, choices). This is what `export` writes."""
        outputs, _ = self.body(frames, previous_actions)
        return outputs[..., 0]
