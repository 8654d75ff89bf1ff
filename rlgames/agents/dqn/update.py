"""One gradient step of DQN in torch: the reference, which serves every network."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlgames.agents.dqn.losses import at_actions, label_loss, td_loss, td_target
from rlgames.agents.dqn.q_network import GreedyPlayer, QNetwork
from rlgames.agents.dqn.settings import DqnSettings
from rlgames.agents.optimizer import Optimizer
from rlgames.agents.parameters import flatten
from rlgames.agents.player import Turn
from rlgames.agents.replay import Batch

LABEL_WEIGHT = 5.0  # dense labels say far more than one TD error, so they lead the shared layers


class TorchUpdate:
    def __init__(self, online: QNetwork, settings: DqnSettings) -> None:
        self.settings, self.online = settings, online
        self.target = copy.deepcopy(online).requires_grad_(False)
        self.target_weights = flatten(self.target)
        self.optimizer = Optimizer(online, settings)
        self._greedy = GreedyPlayer(online, settings.history)

    def greedy_actions(self, turn: Turn) -> np.ndarray:
        return self._greedy.act(turn)

    def on_device(self, batch: Batch) -> Any:
        """The batch with tensors in place of arrays."""
        device = self.target_weights.device
        return Batch._make(torch.from_numpy(array).to(device) for array in batch)

    @torch.no_grad()
    def targets(self, tensors: Any) -> Tensor:
        following = (tensors.next_frames, tensors.next_arrivals, tensors.next_masks)
        valued = self.target(*following)
        chooser = self.online(*following) if self.settings.double else valued
        return td_target(
            tensors.returns,
            tensors.discounts,
            valued.quantiles,
            chooser.preferences,
            tensors.next_masks,
        )

    def learn(self, batch: Batch, learning_rate: float, tau: float) -> tuple[float, np.ndarray]:
        """Take a step, move the target network by `tau`, and return the loss and TD errors."""
        tensors = self.on_device(batch)
        target = self.targets(tensors)
        if self.settings.batch_norm:
            self.online.train()
        prediction = self.online(tensors.frames, tensors.arrivals, tensors.masks)
        if self.settings.batch_norm:
            self.online.eval()
        if prediction.safety is None:
            predicted = at_actions(prediction.quantiles, tensors.actions)
            losses = td_loss(predicted, target, self.settings.clip_error)
        else:
            predicted = at_actions(prediction.if_safe, tensors.actions)
            was_safe = at_actions(tensors.labels[..., None], tensors.actions)
            target = target.where(was_safe, predicted.detach())  # the labels teach the rest
            losses = td_loss(predicted, target, self.settings.clip_error) * was_safe[:, 0]
            losses += LABEL_WEIGHT * label_loss(prediction.safety, tensors.labels, tensors.masks)
        loss = (losses * tensors.weights).mean()
        self.optimizer.descend(loss, learning_rate)
        if tau:
            self.target_weights.lerp_(self.optimizer.weights, tau)
        return loss.item(), (target - predicted.detach()).mean(dim=1).cpu().numpy()
