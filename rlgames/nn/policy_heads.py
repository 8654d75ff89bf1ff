"""For each kind of action space, the layer that reads a network's outputs as a `Distribution`."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from torch import Tensor, nn

from rlgames.core.actions import ActionSpace, within_bounds
from rlgames.core.randomness import normal_rows, uniform_rows
from rlgames.nn.distributions import Categorical, Distribution, Gaussian, MultiCategorical

FIRST_LOG_SPREAD = -0.7  # The first policy's spread is a quarter of the range between the bounds.


class PolicyHead(nn.Module):
    action_type: np.dtype  # of one action, as its distribution gives it

    def forward(self, outputs: Tensor, masks: Tensor | None) -> Distribution:
        """The policy, from a network's output for each choice, as (batch, choices)."""
        raise NotImplementedError

    def noise(self, keys: np.ndarray) -> np.ndarray:
        """The random numbers from which its distribution draws an action for each key."""
        shape = self.action_type.shape
        return uniform_rows(keys, 0, int(np.prod(shape))).reshape(len(keys), *shape)

    def played(self, actions: np.ndarray) -> np.ndarray:
        """Its distribution's actions, as the game takes them."""
        return actions


class CategoricalHead(PolicyHead):
    action_type = np.dtype(np.int64)

    def forward(self, outputs: Tensor, masks: Tensor | None) -> Categorical:
        return Categorical(outputs, masks)


class MultiCategoricalHead(PolicyHead):
    """Each part has its own outputs, so their number is the sum of the parts' choices."""

    # These are (parts, choices). A part with fewer choices than the largest is padded.
    places: Tensor  # of each choice among the outputs
    exists: Tensor  # false for padding

    def __init__(self, space: MultiDiscrete) -> None:
        super().__init__()
        self.action_type = np.dtype((np.int64, space.shape))
        sizes = torch.tensor(space.nvec)[:, None]
        choices = torch.arange(int(sizes.max()))
        places = sizes.cumsum(dim=0) - sizes + choices.minimum(sizes - 1)
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("exists", choices < sizes, persistent=False)

    def forward(self, outputs: Tensor, masks: Tensor | None) -> MultiCategorical:
        legal = self.exists if masks is None else self.exists & self._by_part(masks)
        return MultiCategorical(self._by_part(outputs), legal)

    def _by_part(self, values: Tensor) -> Tensor:
        places = self.places.flatten().expand(len(values), -1)
        return values.gather(1, places).unflatten(1, self.places.shape)


class GaussianHead(PolicyHead):
    """The outputs are the means, with the bounds at -1 and 1. Each entry learns one spread."""

    def __init__(self, space: Box) -> None:
        super().__init__()
        self.space, self.action_type = space, np.dtype((np.float32, space.shape))
        self.log_spreads = nn.Parameter(torch.full(space.shape, FIRST_LOG_SPREAD))

    def forward(self, outputs: Tensor, masks: Tensor | None) -> Gaussian:
        return Gaussian(outputs, self.log_spreads.expand_as(outputs))

    def noise(self, keys: np.ndarray) -> np.ndarray:
        return normal_rows(keys, len(self.log_spreads))

    def played(self, actions: np.ndarray) -> np.ndarray:
        return within_bounds(self.space, actions)


def policy_head(space: ActionSpace) -> PolicyHead:
    if isinstance(space, Discrete):
        return CategoricalHead()
    return GaussianHead(space) if isinstance(space, Box) else MultiCategoricalHead(space)
