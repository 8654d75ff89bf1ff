"""Adam on a network's flat weights, optionally with Muon for its hidden matrices."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from rlgames.core.storage import Arrays
from rlgames.nn.parameters import flatten, network_state, restore_network, views

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8

# These are for Muon (Jordan et al., 2024). torch has one too, but that takes no convolutions, and
# its bfloat16 is slow on a CPU.
MUON_MOMENTUM = 0.9
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4
# A thinner matrix gains nothing from Muon, and one with more entries costs too much.
THINNEST_MATRIX, LARGEST_MATRIX = 16, 200_000


class Optimizer:
    """Used as torch's optimizers are: `zero_grad`, then the backward pass, then `step`.

    `muon` is Muon's step size as a multiple of the learning rate. `clip_norm` and `clip_value`
    limit the gradient. Each of the three is off at 0.
    """

    def __init__(
        self, network: nn.Module, muon: float = 0, clip_norm: float = 0, clip_value: float = 0
    ) -> None:
        self.muon, self.clip_norm, self.clip_value = muon, clip_norm, clip_value
        self.network, self.weights = network, flatten(network)
        parameters = list(network.parameters())
        self.gradient, self.mean, self.square = (torch.zeros_like(self.weights) for _ in range(3))
        self.momentum = self.weights.new_zeros(len(self.weights) if muon else 0)
        self.steps = self.weights.new_zeros(())
        for parameter, view in zip(parameters, views(self.gradient, parameters), strict=True):
            parameter.grad = view
        self.matrices = []  # Each is a matrix for Muon, its gradient and its momentum.
        if muon:
            flats = (self.weights, self.gradient, self.momentum)
            by_parameter = zip(*(views(flat, parameters) for flat in flats), strict=True)
            for weight, gradient, momentum in by_parameter:
                if _suits_muon(weight):
                    self.matrices.append((weight, gradient, momentum))

    def zero_grad(self) -> None:
        self.gradient.zero_()

    def step(self, learning_rate: float) -> None:
        """Clip the gradient, and move the weights against it."""
        if limit := self.clip_value:
            self.gradient.clamp_(-limit, limit)
        if limit := self.clip_norm:
            self.gradient *= (limit / (self.gradient.norm() + 1e-6)).clamp(max=1)
        for weight, gradient, momentum in self.matrices:
            momentum.lerp_(gradient, 1 - MUON_MOMENTUM)
            direction = orthogonalize(gradient.lerp(momentum, MUON_MOMENTUM).flatten(1))
            weight.sub_(direction.view(weight.shape), alpha=self.muon * learning_rate)
            gradient.zero_()  # With no gradient, Adam leaves this matrix alone.
        adam(
            [self.weights],
            [self.gradient],
            [self.mean],
            [self.square],
            [],
            [self.steps],
            fused=True,
            amsgrad=False,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            lr=learning_rate,
            weight_decay=0.0,
            eps=ADAM_EPSILON,
            maximize=False,
        )

    def _tensors(self) -> dict[str, Tensor]:
        names = ("mean", "square", "momentum", "steps")
        return {name: getattr(self, name) for name in names}

    def state(self) -> Arrays:
        """The network's parameters and buffers, and the optimizer's own averages."""
        averages = {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()}
        return {**network_state(self.network, self.weights, "weights"), **averages}

    def restore(self, state: Arrays) -> None:
        restore_network(self.network, self.weights, "weights", state)
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))


def _suits_muon(weight: Tensor) -> bool:
    thinnest = min(len(weight), weight.numel() // len(weight))
    return thinnest >= THINNEST_MATRIX and weight.numel() <= LARGEST_MATRIX


def orthogonalize(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, so that weak directions learn as fast as strong ones."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
