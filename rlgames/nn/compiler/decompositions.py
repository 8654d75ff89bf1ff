"""Operators in terms of simpler ones.

torch has such a decomposition for most of its operators. Those in this file take their place for
the operators of our own learners, since some of torch's make slow graphs, and the first use of most
spends a third of a second on importing SymPy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

# These are the codes for a loss's `reduction` inside torch.
NO_REDUCTION, MEAN = 0, 1


def decomposition(operator: Any) -> Callable[..., Any]:
    """A function that computes what the operator does from simpler operators."""
    if ours := OURS.get(operator.overloadpacket.__name__):
        return ours
    return operator.decompose if operator._can_decompose() else decomposition_table[operator]


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    if reduction == NO_REDUCTION:
        return losses
    return losses.mean() if reduction == MEAN else losses.sum()


def _mse_loss(predicted: Tensor, targets: Tensor, reduction: int = MEAN) -> Tensor:
    return _reduced((predicted - targets).square(), reduction)


def _mse_loss_backward(
    gradient: Tensor, predicted: Tensor, targets: Tensor, reduction: int
) -> Tensor:
    share = 1 / predicted.numel() if reduction == MEAN else 1
    return gradient * (2 * share) * (predicted - targets)


def _huber_loss(
    predicted: Tensor, targets: Tensor, reduction: int = MEAN, delta: float = 1
) -> Tensor:
    errors = predicted - targets
    slopes = errors.clamp(-delta, delta)
    return _reduced(slopes * (errors - slopes / 2), reduction)


def _huber_loss_backward(
    gradient: Tensor, predicted: Tensor, targets: Tensor, reduction: int, delta: float
) -> Tensor:
    share = 1 / predicted.numel() if reduction == MEAN else 1
    return gradient * share * (predicted - targets).clamp(-delta, delta)


def _softmax_backward(gradient: Tensor, result: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    return result * (gradient - (gradient * result).sum(dim, keepdim=True))


def _log_softmax_backward(gradient: Tensor, result: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    return gradient - result.exp() * gradient.sum(dim, keepdim=True)


def _layer_norm_backward(
    gradient: Tensor,
    value: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> list[Tensor]:
    """The gradients at the input, the weight and the bias."""
    batch, units = tuple(range(value.dim() - len(shape))), tuple(range(-len(shape), 0))
    standard = (value - mean) * inverse_deviation
    inner = gradient if weight is None else gradient * weight
    along = (inner * standard).mean(units, keepdim=True)
    at_input = (inner - inner.mean(units, keepdim=True) - standard * along) * inverse_deviation
    return [at_input, (gradient * standard).sum(batch), gradient.sum(batch)]


def _slice_backward(
    gradient: Tensor, shape: Sequence[int], dim: int, start: int, end: int, step: int
) -> Tensor:
    if step != 1:
        raise NotImplementedError
    start, end, _ = slice(start, end).indices(shape[dim])
    zeros = gradient.new_zeros(shape).tensor_split([start, end], dim)
    return torch.cat([zeros[0], gradient, zeros[2]], dim)


def _select_backward(gradient: Tensor, shape: Sequence[int], dim: int, index: int) -> Tensor:
    index %= shape[dim]
    return _slice_backward(gradient.unsqueeze(dim), shape, dim, index, index + 1, 1)


def _split(value: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    return [value.narrow(dim, sum(sizes[:n]), size) for n, size in enumerate(sizes)]


def _extreme(pick: Callable[..., Tensor], find: Callable[..., Tensor]) -> Callable[..., Any]:
    """`max` and `min` give the places of the extremes too, if they are given an axis."""
    return lambda value, *axis: (pick(value, *axis), find(value, *axis)) if axis else pick(value)


OURS: dict[str, Callable[..., Any]] = {
    "mse_loss": _mse_loss,
    "mse_loss_backward": _mse_loss_backward,
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "huber_loss": _huber_loss,
    "huber_loss_backward": _huber_loss_backward,
    "native_layer_norm_backward": _layer_norm_backward,
    "slice_backward": _slice_backward,
    "select_backward": _select_backward,
    "split_with_sizes": _split,
    "max": _extreme(torch.amax, torch.argmax),
    "min": _extreme(torch.amin, torch.argmin),
    "stack": lambda values, dim=0: torch.cat([each.unsqueeze(dim) for each in values], dim),
    "rsub": lambda value, other, alpha=1: -alpha * value + other,
    "lerp": lambda start, end, share: start + share * (end - start),
    "ne": lambda left, right: ~(left == right),
    "isnan": lambda value: value != value,
    "sgn": torch.sign,
    "rsqrt": lambda value: value.sqrt().reciprocal(),
    "log1p": lambda value: (1 + value).log(),
    "expm1": lambda value: value.exp() - 1,
}
