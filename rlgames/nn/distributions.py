"""A policy's distribution over actions, behind one interface for every kind of action space."""

from abc import ABC, abstractmethod
from functools import cached_property

from torch import Tensor

# This is finite, so that an illegal action's probability of 0 times its logarithm is 0.
ILLEGAL_LOGIT = -1e9


class Distribution(ABC):
    """A distribution over actions for each row of a batch."""

    @abstractmethod
    def sample(self, uniform: Tensor) -> Tensor:
        """Draw an action for each row, from that row's random numbers between 0 and 1."""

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
    """

    def __init__(self, logits: Tensor, masks: Tensor | None = None) -> None:
        self.logits = logits if masks is None else logits.masked_fill(~masks, ILLEGAL_LOGIT)

    @cached_property
    def log_probabilities(self) -> Tensor:
        return self.logits.log_softmax(dim=1)

    @property
    def probabilities(self) -> Tensor:
        return self.logits.softmax(dim=1)

    def sample(self, uniform: Tensor) -> Tensor:
        bounds = self.probabilities.double().cumsum(dim=1)
        return (bounds <= uniform[:, None] * bounds[:, -1:]).sum(dim=1)

    def mode(self) -> Tensor:
        return self.logits.argmax(dim=1)

    def log_probability(self, actions: Tensor) -> Tensor:
        return self.log_probabilities.gather(1, actions[:, None])[:, 0]

    def entropy(self) -> Tensor:
        return -(self.probabilities * self.log_probabilities).sum(dim=1)
