"""From a game's network to Q-values, and the greedy player on them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.player import Player, Turn, best_legal
from rlgames.learners.settings import DqnSettings
from rlgames.nn.hardware import to_device
from rlgames.nn.networks import NetworkSpec, NoisyLinear
from rlgames.runs.config import Config


class Prediction(NamedTuple):
    """With dense labels, Q is the value if the action is safe, plus `caution` x log safety."""

    quantiles: Tensor  # (batch, actions, quantiles); a single one is the plain Q-value
    safety: Tensor | None = None  # (batch, actions): the logit that the action is safe
    if_safe: Tensor | None = None  # as `quantiles`

    @property
    def preferences(self) -> Tensor:
        """(batch, actions): what the greedy policy maximises."""
        return self.quantiles.mean(dim=2)


class QNetwork(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        settings: DqnSettings = config.learner
        self.quantiles = max(1, settings.quantiles)
        self.caution = settings.caution if settings.dense_labels else None
        spec = NetworkSpec(
            history=settings.history,
            per_action=self.quantiles + settings.dense_labels,
            per_state=self.quantiles * settings.dueling,
            noisy=settings.noisy,
            batch_norm=settings.batch_norm,
        )
        self.body = config.game.network(config.options, config.architecture, spec)
        self.noisy_layers = [layer for layer in self.modules() if isinstance(layer, NoisyLinear)]
        self.eval()

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor) -> Prediction:
        per_action, state_value = self.body(frames, previous_actions)
        quantiles = per_action[..., : self.quantiles]
        if state_value is not None:
            # Illegal actions are never trained, so they stay out of the mean advantage.
            shares = masks / masks.sum(dim=1, keepdim=True).clamp(min=1)
            mean_advantage = (quantiles * shares[..., None]).sum(dim=1)
            quantiles = quantiles + (state_value - mean_advantage)[:, None]
        if self.caution is None:
            return Prediction(quantiles)
        safety = per_action[..., -1]
        price_of_risk = self.caution * nn.functional.softplus(-safety)
        return Prediction(quantiles - price_of_risk[..., None], safety, quantiles)

    def draw_noise(self, generator: torch.Generator | None) -> None:
        for layer in self.noisy_layers:
            layer.draw_noise(generator)


class _Preferences(nn.Module):
    def __init__(self, network: QNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor) -> Tensor:
        return self.network(frames, previous_actions, masks).preferences


class GreedyPlayer(Player):
    def __init__(self, network: QNetwork, history: int, reward_scale: float = 1.0) -> None:
        self.network, self.history, self.reward_scale = network, history, reward_scale
        self.device = next(network.parameters()).device
        if network.caution is not None:
            self.value_name = "chance of safety"

    @torch.inference_mode()
    def _predict(self, turn: Turn) -> Prediction:
        inputs = (turn.frames, turn.previous_actions, turn.masks)
        return self.network(*(to_device(array, self.device) for array in inputs))

    def act(self, turn: Turn) -> np.ndarray:
        return best_legal(self._predict(turn).preferences.cpu().numpy(), turn.masks)

    def preference_network(self) -> nn.Module:
        return _Preferences(self.network)

    def values(self, turn: Turn) -> np.ndarray:
        prediction = self._predict(turn)
        if prediction.safety is not None:
            return prediction.safety.sigmoid().cpu().numpy()
        return prediction.preferences.cpu().numpy() * self.reward_scale
