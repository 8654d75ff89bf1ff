"""One gradient step of DQN in torch: the reference, which serves every network.

It reads nothing back from the device, so a GPU never makes the host wait inside an update.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlgames.core.player import Turn
from rlgames.learners.labelled import unpack
from rlgames.learners.losses import at_actions, label_loss, reward_loss, td_loss, td_target
from rlgames.learners.q_network import GreedyPlayer, Prediction, QNetwork
from rlgames.learners.settings import DqnSettings
from rlgames.nn.hardware import has_bfloat16, to_device
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import flatten
from rlgames.nn.replay import Batch

LABEL_WEIGHT = 5.0  # dense labels say far more than one TD error, so they lead the shared layers


class Outcome(NamedTuple):
    """What an update found, still on its device."""

    loss: float | Tensor
    errors: np.ndarray | Tensor  # (samples,): how wrong the network was, for priorities

    def fetch(self) -> tuple[float, np.ndarray]:
        errors = self.errors
        return float(self.loss), errors if isinstance(errors, np.ndarray) else errors.cpu().numpy()


class TorchUpdate:
    def __init__(self, online: QNetwork, settings: DqnSettings) -> None:
        self.settings, self.online = settings, online
        self.target = copy.deepcopy(online).requires_grad_(False)
        self.target_weights = flatten(self.target)
        self.device = self.target_weights.device
        self.on_host = self.device.type == "cpu"
        self.bfloat16 = settings.bfloat16 and has_bfloat16(self.device)
        self.optimizer = Optimizer(online, settings)
        self._greedy = GreedyPlayer(online, settings.history)

    def greedy_actions(self, turn: Turn) -> np.ndarray:
        return self._greedy.act(turn)

    def on_device(self, batch: Batch) -> Any:
        """The batch with tensors in place of arrays."""
        return Batch._make(to_device(array, self.device) for array in batch)

    @torch.no_grad()
    def targets(self, tensors: Any) -> Tensor:
        following = (tensors.next_frames, tensors.next_previous_actions, tensors.next_masks)
        valued = self._predict(self.target, *following)
        chooser = self._predict(self.online, *following) if self.settings.double else valued
        return td_target(
            tensors.returns,
            tensors.discounts,
            valued.quantiles,
            chooser.preferences,
            tensors.next_masks,
        )

    def learn(self, batch: Batch, learning_rate: float, tau: float) -> Outcome:
        """Take a step, and move the target network by `tau`."""
        tensors = self.on_device(batch)
        target = self.targets(tensors) if batch.discounts.any() else tensors.returns[:, None]
        if self.settings.batch_norm:
            self.online.train()
        prediction = self._predict(
            self.online, tensors.frames, tensors.previous_actions, tensors.masks
        )
        if self.settings.batch_norm:
            self.online.eval()
        if prediction.safety is None:
            losses, errors = self._td_losses(
                at_actions(prediction.quantiles, tensors.actions), target
            )
        else:
            losses, errors = self._labelled_losses(prediction, target, tensors)
        loss = (losses * tensors.weights).mean()
        self.optimizer.descend(loss, learning_rate)
        if tau:
            self.target_weights.lerp_(self.optimizer.weights, tau)
        return Outcome(loss.detach(), errors.detach())

    def _predict(self, network: QNetwork, *inputs: Tensor) -> Prediction:
        if not self.bfloat16:
            return network(*inputs)
        with torch.autocast(self.device.type, torch.bfloat16):
            return network(*inputs)

    def _td_losses(self, predicted: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        losses = td_loss(predicted, target, self.settings.clip_error)
        return losses, (target - predicted).mean(dim=1)

    def _labelled_losses(
        self, prediction: Any, target: Tensor, tensors: Any
    ) -> tuple[Tensor, Tensor]:
        """The value of safe actions comes from their rewards. The labels teach the rest."""
        labels, masks = unpack(tensors.labels), tensors.masks
        misjudged = LABEL_WEIGHT * label_loss(prediction.safety, labels.chances, masks)
        if labels.rewards is not None:
            values = prediction.if_safe.mean(dim=2)
            return misjudged + reward_loss(values, labels.rewards, masks & labels.safe), misjudged
        predicted = at_actions(prediction.if_safe, tensors.actions)
        was_safe = at_actions(labels.safe[..., None], tensors.actions)
        losses, errors = self._td_losses(predicted, target.where(was_safe, predicted.detach()))
        return losses * was_safe[:, 0] + misjudged, errors.abs() + misjudged
