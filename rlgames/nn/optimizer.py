"""Adam on a network's flat weights, optionally with Muon for its hidden matrices."""

import torch
from torch import Tensor, nn

from rlgames.core.storage import Arrays
from rlgames.nn.compiler import Compiled
from rlgames.nn.parameters import flatten, in_memory_order, network_state, restore_network
from rlgames.nn.steps import adam_step

# These are for Muon (Jordan et al., 2024). torch has one too, but that takes no convolutions, and
# its bfloat16 is slow on a CPU.
MUON_MOMENTUM = 0.9
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4
# A thinner matrix gains nothing from Muon, and one with more entries costs too much.
THINNEST_MATRIX, LARGEST_MATRIX = 16, 200_000


class Optimizer:
    """An update first finds the `gradient` of its loss, and then takes a `step` against it.

    `muon` is Muon's step size as a multiple of the learning rate. `clip_norm` and `clip_value`
    limit the gradient. Each of the three is off at 0.
    """

    def __init__(
        self, network: nn.Module, muon: float = 0, clip_norm: float = 0, clip_value: float = 0
    ) -> None:
        self.muon, self.clip_norm, self.clip_value = muon, clip_norm, clip_value
        self.network, self.weights = network, flatten(network)
        self.parameters = tuple(network.parameters())
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.momentum = self.weights.new_zeros(len(self.weights) if muon else 0)
        self.steps = self.weights.new_zeros(())
        if muon:
            self.lookahead = torch.zeros_like(self.weights)
            self.muon_direction = Compiled(
                self._muon_direction, network, threads=torch.get_num_threads()
            )
            marks = [torch.full_like(each, not _suits_muon(each)) for each in self.parameters]
            self.left_to_adam = torch.cat([each.flatten() for each in marks])

    def gradient(self, loss: Tensor) -> Tensor:
        """The backward pass. It returns the clipped gradient, laid out as the flat weights are."""
        trained = [each for each in self.parameters if each.requires_grad]
        found = dict(
            zip(trained, torch.autograd.grad(loss, trained, allow_unused=True), strict=True)
        )
        parts = [_flat(found.get(each), each) for each in self.parameters]
        gradient = torch.cat(parts)
        if limit := self.clip_value:
            gradient = gradient.clamp(-limit, limit)
        if limit := self.clip_norm:
            gradient = gradient * (limit / (_norm(gradient) + 1e-6)).clamp(max=1)
        return gradient

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        """Move the weights against the gradient."""
        if self.muon:
            self.momentum.lerp_(gradient, 1 - MUON_MOMENTUM)
            torch.lerp(gradient, self.momentum, MUON_MOMENTUM, out=self.lookahead)
            (direction,) = self.muon_direction()
            self.weights.sub_(direction, alpha=self.muon * learning_rate)
            gradient = gradient * self.left_to_adam  # With no gradient, Adam moves nothing.
        adam_step(self.weights, gradient, self.mean, self.square, self.steps, learning_rate)

    def _muon_direction(self) -> tuple[Tensor]:
        """Each of Muon's matrices in `lookahead`, orthogonalized, and zeros for other weights."""
        parts = list(self.lookahead.split([each.numel() for each in self.parameters]))
        for place, parameter in enumerate(self.parameters):
            if _suits_muon(parameter):
                rows = len(in_memory_order(parameter, parameter))
                parts[place] = orthogonalize(parts[place].view(rows, -1)).flatten()
            else:
                parts[place] = torch.zeros_like(parts[place])
        return (torch.cat(parts),)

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


def _flat(gradient: Tensor | None, parameter: Tensor) -> Tensor:
    """A parameter has no gradient if it is frozen, or plays no part in the loss."""
    if gradient is None:
        return parameter.new_zeros(parameter.numel())
    return in_memory_order(gradient, parameter).flatten()


def _suits_muon(weight: Tensor) -> bool:
    thinnest = min(len(weight), weight[0].numel()) if weight.dim() > 1 else 1
    return thinnest >= THINNEST_MATRIX and weight.numel() <= LARGEST_MATRIX


def _norm(values: Tensor) -> Tensor:
    return values.square().sum().sqrt()


def orthogonalize(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, so that weak directions learn as fast as strong ones."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (_norm(matrix) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
