"""Learning from labels: training is told which actions are safe. No policy sees any of that.

The network gives each action its chance p of being safe, learned from the labels, and its value U
if it is safe, learned as in `dqn.py` from safe steps alone. It plays by U + caution x log p.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlgames.core.errors import UserError
from rlgames.core.learner import Requirement, Task
from rlgames.core.player import Player, Turn
from rlgames.core.schedule import Clock
from rlgames.core.simulator import HasLabels, HasOdds
from rlgames.core.storage import Arrays
from rlgames.learners.dqn import Dqn, QNetwork, at_actions, dueling
from rlgames.learners.settings import LabelledSettings
from rlgames.nn.greedy import GreedyPlayer

LABEL_WEIGHT = 5.0  # dense labels say far more than one TD error, so they lead the shared layers
Q_PER_LOGIT = 0.1  # brings confident logits to about the size of a return


class SafetyNetwork(QNetwork):
    def __init__(self, task: Task, settings: LabelledSettings) -> None:
        super().__init__(task, settings, extra_outputs=1)
        self.caution = settings.caution

    def predict(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """U (batch, actions, quantiles), and the logit of p (batch, actions)."""
        per_action, value = self.body(frames, previous_actions)
        return dueling(per_action[..., :-1], value, masks), per_action[..., -1]

    def quantiles(self, frames: Tensor, previous_actions: Tensor, masks: Tensor) -> Tensor:
        if_safe, safety = self.predict(frames, previous_actions, masks)
        return if_safe - self.caution * functional.softplus(-safety)[..., None]

    def player(self, scale: float = 1.0) -> Player:
        def chances(*inputs: Tensor) -> Tensor:
            return self.predict(*inputs)[1].sigmoid()

        return GreedyPlayer(self, self.history, "chance of safety", chances)


class Labelled(Dqn):
    Settings = LabelledSettings
    Network = SafetyNetwork
    can_start = (Dqn,)
    requires = (Requirement("dense labels", lambda simulator: isinstance(simulator, HasLabels)),)
    settings: LabelledSettings
    online: SafetyNetwork

    def __init__(self, task: Task, settings: LabelledSettings) -> None:
        if settings.exact_odds and not isinstance(task.model, HasOdds):
            raise UserError("this game has no exact odds")
        self.task, self.settings = task, settings
        (example,) = self.label(task.model.start(np.zeros(1, np.uint64)))
        super().__init__(task, settings, np.dtype((example.dtype, example.shape)))

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        return super().act(turn, clock)[0], self.label(turn.state)

    def label(self, state: np.ndarray) -> np.ndarray:
        """(games, actions) of safety; or planes of it, its chance and perhaps every reward."""
        settings, safe = self.settings, self.task.model.labels(state)
        if not (settings.exact_odds or settings.dense_rewards):
            return safe
        planes = [safe, self.task.model.odds(state) if settings.exact_odds else safe]
        if settings.dense_rewards:
            planes.append(self.every_reward(state))
        return np.stack(planes, axis=1, dtype=np.float16)

    def every_reward(self, state: np.ndarray) -> np.ndarray:
        """Each action, tried on its own copy of the game."""
        actions = np.arange(self.task.action_count)
        rewards = np.empty((len(state), len(actions)))
        opaque = state.view((np.void, state.itemsize))  # copies far faster than a record
        for row in range(len(state)):  # the copies of all games at once could take gigabytes
            copies = opaque[row : row + 1].repeat(len(actions)).view(state.dtype)
            rewards[row] = self.task.reward(self.task.model.step(copies, actions), 0.0)
        return rewards.clip(-1, 1) if self.settings.clip_reward else rewards

    def loss(self, batch: Any, target: Tensor) -> tuple[Tensor, Tensor]:
        planes = batch.labels.float()
        safe, chances, *rewards = (planes, planes) if planes.dim() == 2 else planes.unbind(dim=1)
        if_safe, safety = self.online.predict(batch.frames, batch.previous_actions, batch.masks)
        misjudged = LABEL_WEIGHT * mean_over(batch.masks, divergence(safety, chances))
        if rewards:
            errors = (if_safe.mean(dim=2) - rewards[0]).square()
            return misjudged + mean_over(batch.masks & safe.bool(), errors), misjudged
        predicted = at_actions(if_safe, batch.actions)
        was_safe = at_actions(safe.bool()[..., None], batch.actions)
        target = target.where(was_safe, predicted.detach())
        losses = self.td_loss(predicted, target) * was_safe[:, 0]
        return losses + misjudged, (target - predicted).mean(dim=1).abs() + misjudged

    @classmethod
    def converted(cls, weights: Arrays, like: Arrays) -> Arrays:
        """The DQN's Q-values begin as the logits of safety, so it takes the safest action."""
        weights = dict(weights)
        for name in weights.keys() & like.keys():
            array, wanted = weights[name], like[name].shape
            if array.shape[1:] == wanted[1:] and array.shape > wanted:  # a layer of the outputs
                by_action = array.reshape(len(array) - wanted[0], -1, *wanted[1:])
                safety = by_action[:, -1:].repeat(by_action.shape[1] - 1, axis=1)
                weights[name] = Q_PER_LOGIT * safety.reshape(wanted)
        return weights

    def describe(self) -> list[str]:
        source = "hidden state and a solver" if self.settings.exact_odds else "hidden state"
        labels = (
            f"Dense labels come from {source}, which the policy never sees. They stand in for "
            "the reward of unsafe actions; --agent dqn learns from reward alone."
        )
        return [*super().describe(), labels]


def divergence(logits: Tensor, chances: Tensor) -> Tensor:
    """Kullback-Leibler, between two coins: 0 at a perfect fit."""
    entropy = functional.binary_cross_entropy_with_logits(logits, chances, reduction="none")
    return entropy - torch.special.entr(chances) - torch.special.entr(1 - chances)


def mean_over(masks: Tensor, values: Tensor) -> Tensor:
    return (values * masks).sum(dim=1) / masks.sum(dim=1).clamp(min=1)
