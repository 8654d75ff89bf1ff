"""Learning from labels: training is told which actions are safe, though no policy ever is.

The network gives each action its chance p of being safe, learned from the labels, and its value U
if it is safe, learned as in `dqn.py` from safe steps alone. It plays by U + caution x log p.
"""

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
from rlgames.learners.dqn import Dqn, Losses, QNetwork, at_actions, dueling
from rlgames.learners.settings import LabelledSettings
from rlgames.nn.greedy import GreedyPlayer
from rlgames.nn.replay import Batch

# A label for every action says far more than one TD error, so labels lead the shared layers.
LABEL_WEIGHT = 5.0
Q_PER_LOGIT = 0.1  # This factor brings confident logits to about the size of a return.


class SafetyNetwork(QNetwork):
    """A Q-network with one more output for each action, which is the logit of its being safe."""

    def __init__(self, task: Task, settings: LabelledSettings) -> None:
        super().__init__(task, settings, extra_outputs=1)
        self.caution = settings.caution

    def predict(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return U as (batch, actions, quantiles), and the logit of p as (batch, actions)."""
        per_action, value = self.body(frames, previous_actions)
        return dueling(per_action[..., :-1], value, masks), per_action[..., -1]

    def quantiles(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        if_safe, safety = self.predict(frames, previous_actions, masks)
        return if_safe - self.caution * functional.softplus(-safety)[..., None]

    def player(self, reward_scale: float = 1.0) -> Player:
        def chances(*inputs: Tensor) -> Tensor:
            _, safety = self.predict(*inputs)
            return safety.sigmoid()

        return GreedyPlayer(self, self.history, "chance of safety", chances)


class Labelled(Dqn):
    """A DQN that also learns, from labels that the simulator gives, which actions are safe."""

    Settings = LabelledSettings
    Network = SafetyNetwork
    can_start = (Dqn,)
    requires = (Requirement("dense labels", lambda simulator: isinstance(simulator, HasLabels)),)
    settings: LabelledSettings
    online: SafetyNetwork
    acts_during_updates = True

    def __init__(self, task: Task, settings: LabelledSettings) -> None:
        if settings.exact_odds and not isinstance(task.model, HasOdds):
            raise UserError("this game has no exact odds")
        self.task, self.settings = task, settings
        (example,) = self.label(task.model.start(np.zeros(1, np.uint64)))
        super().__init__(task, settings, np.dtype((example.dtype, example.shape)))

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        actions, _ = super().act(turn, clock)
        return actions, self.label(turn.state)

    def label(self, state: np.ndarray) -> np.ndarray:
        """Whether each action is safe, as (games, actions).

        With `exact_odds` or `dense_rewards` the shape is (games, planes, actions). The planes are
        whether an action is safe, its chance of being so, and under `dense_rewards` its reward.
        """
        settings, safe = self.settings, self.task.model.labels(state)
        if not (settings.exact_odds or settings.dense_rewards):
            return safe
        planes = [safe, self.task.model.odds(state) if settings.exact_odds else safe]
        if settings.dense_rewards:
            planes.append(self.every_reward(state))
        return np.stack(planes, axis=1, dtype=np.float16)

    def every_reward(self, state: np.ndarray) -> np.ndarray:
        """The reward of each action, found by trying it on its own copy of the game."""
        actions = np.arange(self.task.action_count)
        rewards = np.empty((len(state), len(actions)))
        raw = state.view((np.void, state.itemsize))  # Raw bytes copy far faster than records.
        for row in range(len(state)):  # The copies of all games at once could take gigabytes.
            copies = raw[row : row + 1].repeat(len(actions)).view(state.dtype)
            rewards[row] = self.task.reward(self.task.model.step(copies, actions), 0.0)
        return rewards.clip(-1, 1) if self.settings.clip_reward else rewards

    @classmethod
    def loss(  # type: ignore[override]
        cls,
        online: SafetyNetwork,
        batch: Batch[Tensor],
        targets: Tensor,
        settings: LabelledSettings,
    ) -> Losses:
        """The error in p over all legal actions, plus the error in U over safe ones."""
        labels, masks = batch.labels.float(), batch.inputs.masks
        if settings.exact_odds or settings.dense_rewards:
            safe, chances, *rewards = labels.unbind(dim=1)
        else:
            safe = chances = labels
        if_safe, safety = online.predict(*batch.inputs)
        label_losses = LABEL_WEIGHT * mean_over(masks, bernoulli_kl(safety, chances))
        if settings.dense_rewards:
            errors = (if_safe.mean(dim=2) - rewards[0]).square()
            legal_and_safe = safe.bool() if masks is None else masks & safe.bool()
            return Losses(label_losses + mean_over(legal_and_safe, errors), label_losses)
        predicted = at_actions(if_safe, batch.actions)
        was_safe = at_actions(safe.bool()[..., None], batch.actions)
        targets = targets.where(was_safe, predicted.detach())
        td_losses = cls.td_loss(predicted, targets, settings).where(was_safe[:, 0], 0)
        td_errors = (targets - predicted).mean(dim=1)
        return Losses(td_losses + label_losses, td_errors.abs() + label_losses)

    @classmethod
    def converted(cls, weights: Arrays, like: Arrays) -> Arrays:
        """The DQN's Q-values begin as the logits of safety, so it takes the safest action."""
        weights = dict(weights)
        for name in weights.keys() & like.keys():
            array, wanted = weights[name], like[name].shape
            is_output_layer = array.shape[1:] == wanted[1:] and array.shape > wanted
            if is_output_layer:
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


def bernoulli_kl(logits: Tensor, chances: Tensor) -> Tensor:
    """The Kullback-Leibler divergence of predicted from true chances, which is 0 if they match."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, chances, reduction="none")
    return cross_entropy - torch.special.entr(chances) - torch.special.entr(1 - chances)


def mean_over(masks: Tensor | None, values: Tensor) -> Tensor:
    """The mean of each row's values, over the entries where the mask is true."""
    if masks is None:
        return values.mean(dim=1)
    return (values * masks).sum(dim=1) / masks.sum(dim=1).clamp(min=1)
