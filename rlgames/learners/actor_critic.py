"""The heads that PPO and tree search put on a game's network: a policy and a value."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from rlgames.core.learner import Task
from rlgames.nn.distributions import Categorical
from rlgames.nn.networks import Network


class Prediction(NamedTuple):
    policy: Categorical
    values: Tensor  # (batch,): the expected return, divided by the learner's reward scale


class ActorCritic(nn.Module):
    """Reads a network's output for each action as a logit, and its state output as a value."""

    def __init__(self, body: Network) -> None:
        super().__init__()
        self.body = body

    @classmethod
    def for_task(cls, task: Task, key: np.uint64, history: int = 1) -> "ActorCritic":
        return cls(task.network(key, history=history, per_state=1, role="policy")).eval()

    def predict(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Prediction:
        logits, values = self.body(frames, previous_actions)
        return Prediction(Categorical(logits[..., 0], masks), values[:, 0])

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        """The policy's logits, with the shape (batch, actions). This is what `export` writes."""
        return self.predict(frames, previous_actions, masks).policy.logits
