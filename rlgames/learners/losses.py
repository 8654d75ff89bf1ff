"""The TD target and the losses, as pure functions."""

import torch
from torch import Tensor, nn


def at_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """(batch, actions, quantiles) to (batch, quantiles)."""
    return quantiles.take_along_dim(actions[:, None, None], dim=1)[:, 0]


def td_target(
    returns: Tensor,
    discounts: Tensor,
    next_quantiles: Tensor,
    next_preferences: Tensor,
    next_masks: Tensor,
) -> Tensor:
    """The return, plus the discounted value of the preferred legal action: (batch, quantiles).

    `next_preferences` come from the target network in DQN, and from the online one in Double DQN.
    """
    best = next_preferences.masked_fill(~next_masks, -torch.inf).argmax(dim=1)
    return returns[:, None] + discounts[:, None] * at_actions(next_quantiles, best)


def td_loss(predicted: Tensor, target: Tensor, clip_error: bool) -> Tensor:
    """The loss of each sample, from two (batch, quantiles)."""
    count = predicted.shape[1]
    if count == 1:
        loss = nn.functional.huber_loss if clip_error else nn.functional.mse_loss
        return loss(predicted, target, reduction="none")[:, 0]
    # Quantile regression (Dabney et al., 2018): every predicted quantile meets every target one.
    predicted, target = torch.broadcast_tensors(predicted[:, :, None], target[:, None, :])
    levels = (torch.arange(count, device=predicted.device)[:, None] + 0.5) / count
    tilt = torch.where(target < predicted, 1 - levels, levels)
    huber = nn.functional.huber_loss(predicted, target, reduction="none")
    return (tilt * huber).mean(dim=(1, 2))


def label_loss(safety: Tensor, labels: Tensor, masks: Tensor) -> Tensor:
    """The mean divergence from the labels over each sample's legal actions; 0 at a perfect fit."""
    each = nn.functional.binary_cross_entropy_with_logits(safety, labels, reduction="none")
    each = each - torch.special.entr(labels) - torch.special.entr(1 - labels)
    return (each * masks).sum(dim=1) / masks.sum(dim=1)


def reward_loss(values: Tensor, rewards: Tensor, masks: Tensor) -> Tensor:
    """The mean squared error over each sample's marked actions."""
    return ((values - rewards).square() * masks).sum(dim=1) / masks.sum(dim=1).clamp(min=1)
