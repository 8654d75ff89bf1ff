"""A policy's distribution over actions, behind one interface for every kind of action space."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

from torch import Tensor

# This is finite, so that an illegal action's probability of 0 times its logarithm is 0.
ILLEGAL_LOGIT = -1e9
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Distribution(ABC):
    """A distribution over actions for each row of a batch."""

    @abstractmethod
    def sample(self, noise: Tensor) -> Tensor:
        """Draw an action for each row, from that row's random numbers."""

    @abstractmethod
    def mode(self) -> Tensor:
        """The likeliest action of each row."""

    @abstractmethod
    def log_probability(self, actions: Tensor) -> Tensor:
        """The log-probability of each row's action, with the shape (batch,)."""

    @abstractmethod
    def entropy(self) -> Tensor:
        """The entropy of each row in nats, with the shape (batch,)."""


class Categorical(Distribution):
    """A choice among discrete actions, from logits of the shape (batch, actions).

    An action whose entry in `masks` is false has no chance. Without masks, all are legal.
    Its noise is uniform between 0 and 1.
    """

    def __init__(self, logits: Tensor, masks: Tensor | None = None) -> None:
        self.logits = logits if masks is None else logits.masked_fill(~masks, ILLEGAL_LOGIT)

    @cached_property
    def log_probabilities(self) -> Tensor:
        return self.logits.log_softmax(dim=-1)

    @property
    def probabilities(self) -> Tensor:
        return self.logits.softmax(dim=-1)

    def sample(self, noise: Tensor) -> Tensor:
        bounds = self.probabilities.double().cumsum(dim=-1)
        return (bounds <= noise[..., None] * bounds[..., -1:]).sum(dim=-1)

    def mode(self) -> Tensor:
        return self.logits.argmax(dim=-1)

    def log_probability(self, actions: Tensor) -> Tensor:
        return self.log_probabilities.gather(-1, actions[..., None])[..., 0]

    def entropy(self) -> Tensor:
        return -(self.probabilities * self.log_probabilities).sum(dim=-1)


class MultiCategorical(Categorical):
    """An independent choice in each part, from logits of the shape (batch, parts, choices)."""

    def log_probability(self, actions: Tensor) -> Tensor:
        return super().log_probability(actions).sum(dim=1)

    def entropy(self) -> Tensor:
        return super().entropy().sum(dim=1)


class Gaussian(Distribution):
    """An independent normal distribution in each entry. Its noise is standard normal.

    The means and the logarithms of the standard deviations have the shape (batch, entries).
    """

    def __init__(self, means: Tensor, log_spreads: Tensor) -> None:
        self.means, self.log_spreads = means, log_spreads

    def sample(self, noise: Tensor) -> Tensor:
        return self.means + self.log_spreads.exp() * noise

    def mode(self) -> Tensor:
        return self.means

    def log_probability(self, actions: Tensor) -> Tensor:
        return self.log_probability_of_noise((actions - self.means) / self.log_spreads.exp())

    def log_probability_of_noise(self, noise: Tensor) -> Tensor:
        """The log-probability of the actions that `sample` gives for this noise."""
        return -(noise.square() / 2 + LOG_ROOT_TWO_PI + self.log_spreads).sum(dim=1)

    def entropy(self) -> Tensor:
        return (self.log_spreads + (LOG_ROOT_TWO_PI + 0.5)).sum(dim=1)
