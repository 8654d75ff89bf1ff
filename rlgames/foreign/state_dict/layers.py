"""From named tensors to linear layers and norms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rlgames.core.errors import UserError

TRUNK, VALUE, ADVANTAGE = range(3)  # These are the parts of a dueling network.
# The first pattern that matches counts, so that advantage_values is not taken for a value stream.
STREAM_WORDS = {ADVANTAGE: r"a|adv\w*|actions?", VALUE: r"v|vf|val\w*|critic"}
# These match the last part of a tensor's name. A noisy layer plays by its means alone.
ROLES = {
    "weight": r"((mu|mean|u) )?(w|weights?)( (mu|mean))?",
    "bias": r"((mu|mean|u) )?(b|bias)( (mu|mean))?",
    "mean": r"running mean",
    "variance": r"running var",
    "support": r"supports?|atoms|z",
    "unused": r"(.* )?(sig|sigma|s|std|rho|eps|epsilon|noise|taus?)( .*)?|num batches tracked",
}
MOST_LAYERS = 64


def words(name: str) -> list[str]:
    """Split a name in snake_case or CamelCase into its words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]


def role(name: str) -> str | None:
    """What a tensor is to its layer, as a key of ROLES, or None if its name does not say."""
    last = " ".join(words(name.rpartition(".")[2]))
    return next((kind for kind, pattern in ROLES.items() if re.fullmatch(pattern, last)), None)


@dataclass(frozen=True, eq=False)
class Layer:
    """A linear layer, a batch norm or a layer norm.

    It is linear if its weight is a matrix. A norm is a batch norm if it has a mean.
    """

    name: str
    place: int  # This is its position among the file's layers.
    weight: Tensor
    bias: Tensor
    mean: Tensor | None = None
    variance: Tensor | None = None

    @cached_property
    def is_norm(self) -> bool:
        return self.weight.ndim == 1

    @cached_property
    def inputs(self) -> int:
        return self.weight.shape[-1]

    @cached_property
    def outputs(self) -> int:
        return self.weight.shape[0]

    @cached_property
    def numbers(self) -> list[int]:
        """The numbers in its name."""
        return [*map(int, re.findall(r"\d+", self.name))]

    @cached_property
    def family(self) -> str:
        """Its name without the numbers, which fc2 and fc3 have in common."""
        return re.sub(r"\d+", "#", self.name)

    @cached_property
    def stream(self) -> int:
        """The stream that its name mentions, or else the trunk."""
        named = [
            stream
            for stream, pattern in STREAM_WORDS.items()
            if any(re.fullmatch(pattern, word) for word in words(self.name))
        ]
        return named[0] if named else TRUNK

    @cached_property
    def untrained(self) -> bool:
        """Whether it still looks as torch initialised it, as a layer that is never called does."""
        if self.is_norm:
            zeros = [self.weight - 1, self.bias, *([] if self.mean is None else [self.mean])]
            return not any(each.any() for each in zeros)
        # nn.Linear starts uniform within 1 / sqrt(inputs), and training soon oversteps that.
        sizes = torch.cat([self.weight.flatten(), self.bias]).abs() * self.inputs**0.5
        return bool(sizes.max() < 1.001 and (sizes.mean() - 0.5).abs() < 1.2 / len(sizes) ** 0.5)

    def repeats(self, other: "Layer") -> bool:
        """Whether they are one layer under two names. Two untrained norms are merely equal."""
        alike = torch.equal(self.weight, other.weight) and torch.equal(self.bias, other.bias)
        if self.mean is not None and other.mean is not None:
            return alike and torch.equal(self.mean, other.mean)
        return alike and not (self.is_norm and self.untrained)


def layers_of(tensors: Mapping[str, Tensor]) -> list[Layer]:
    """Group a state dict's tensors into layers, leaving out any that is there twice."""
    modules: dict[str, dict[str, Tensor]] = {}
    for name, tensor in tensors.items():
        kind = role(name)
        if kind in ("unused", "support") or not tensor.ndim:
            continue
        parts = modules.setdefault(name.rpartition(".")[0] or "linear", {})
        if kind is None or kind in parts or tensor.ndim > 2 or not tensor.numel():
            raise UserError(f"{name} is no part of a linear layer or a norm")
        parts[kind] = tensor.detach().float()
        if not parts[kind].isfinite().all():
            raise UserError("some weights are not finite")
    if len(modules) > MOST_LAYERS:
        raise UserError(f"it has more than {MOST_LAYERS} layers")
    layers: list[Layer] = []
    for place, (name, parts) in enumerate(modules.items()):
        layer = _layer(name, place, parts)
        if not any(map(layer.repeats, layers)):
            layers.append(layer)
    return layers


def _layer(name: str, place: int, parts: dict[str, Tensor]) -> Layer:
    """Make a layer of its tensors, which are keyed by their roles. A bias may be missing."""
    if {"mean", "variance"} <= parts.keys():
        parts.setdefault("weight", torch.ones_like(parts["mean"]))
    elif "weight" not in parts or "mean" in parts or _is_lone_vector(parts):
        raise UserError(f"{name} is neither a linear layer nor a batch or layer norm")
    weight = parts.pop("weight")
    parts.setdefault("bias", torch.zeros(len(weight)))
    if any(each.shape != weight.shape[:1] for each in parts.values()):
        raise UserError(f"the tensors of {name} differ in size")
    return Layer(name, place, weight, **parts)


def _is_lone_vector(parts: dict[str, Tensor]) -> bool:
    """A vector of weights with no bias, such as a PReLU's, must not be taken for a layer norm."""
    return len(parts) == 1 and parts["weight"].ndim == 1
