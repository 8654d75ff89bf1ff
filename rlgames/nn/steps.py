"""The two steps that follow each gradient: Adam's, and that of a target network.

On a CPU they are kernels, which take a third of torch's time on a small network. They also keep
Python's lock, for which a background update would otherwise have to wait again after each.
"""

import numpy as np
from torch import Tensor
from torch.optim.adam import adam

from rlgames.core.kernels import kernel

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def adam_step(
    weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, steps: Tensor, rate: float
) -> None:
    """Update the running `mean` and `square` of the gradient, count the step, and take it."""
    if weights.is_cpu:
        adam_kernel(
            weights.numpy(), gradient.numpy(), mean.numpy(), square.numpy(), steps.numpy(), rate
        )
        return
    adam(
        *([weights], [gradient], [mean], [square], [], [steps]),
        fused=True,
        amsgrad=False,
        beta1=BETA1,
        beta2=BETA2,
        lr=rate,
        weight_decay=0.0,
        eps=EPSILON,
        maximize=False,
    )


def move_toward(weights: Tensor, goal: Tensor, share: float) -> None:
    if weights.is_cpu:
        move_toward_kernel(weights.numpy(), goal.numpy(), share)
    else:
        weights.lerp_(goal, share)


@kernel
def adam_kernel(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    steps: np.ndarray,
    rate: float,
) -> None:
    steps[()] += 1
    # Both averages start at 0, and these two factors make up for that.
    size = np.float32(rate / (1 - BETA1 ** steps.item()))
    correction = np.float32((1 - BETA2 ** steps.item()) ** -0.5)
    for index in range(len(weights)):
        mean[index] += np.float32(1 - BETA1) * (gradient[index] - mean[index])
        square[index] += np.float32(1 - BETA2) * (gradient[index] ** 2 - square[index])
        spread = np.sqrt(square[index]) * correction + np.float32(EPSILON)
        weights[index] -= size * mean[index] / spread


@kernel
def move_toward_kernel(weights: np.ndarray, goal: np.ndarray, share: float) -> None:
    for index in range(len(weights)):  # In this form, a share of 1 makes an exact copy.
        weights[index] = goal[index] - np.float32(1 - share) * (goal[index] - weights[index])
