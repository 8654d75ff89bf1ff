"""A Q-network that someone else saved with `torch.save`, as in Udacity's course.

A state dict records no wiring. It is worked out from the layers' shapes, order and names, and a
file that allows more than one reading is refused.
"""

import itertools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.core.player import Player, Turn, best_legal
from rlgames.core.simulator import Simulator

TRUNK, VALUE, ADVANTAGE = range(3)
STREAM_WORDS = {VALUE: r"v|val\w*", ADVANTAGE: r"a|adv\w*"}
MOST_LAYERS_TO_SORT = 9


class Layer(NamedTuple):
    name: str
    weight: Tensor
    bias: Tensor

    @property
    def stream(self) -> int:
        """The stream that its name speaks of, or else the trunk."""
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", self.name)]
        named = [
            s for s, pattern in STREAM_WORDS.items() if any(re.fullmatch(pattern, w) for w in words)
        ]
        return named[0] if len(named) == 1 else TRUNK


# The layers from the input to the actions' outputs; and to the state's value, if dueling.
Wiring = tuple[list[Layer], list[Layer]]


class StateDictPlayer(nn.Module, Player):
    def __init__(self, wiring: Wiring) -> None:
        super().__init__()
        self.to_actions, self.to_value = map(_chain, wiring)
        self.requires_grad_(False)

    def forward(
        self, frames: Tensor, previous_actions: Tensor | None = None, masks: Tensor | None = None
    ) -> Tensor:
        values = self.to_actions(frames[:, -1])
        if not self.to_value:
            return values
        return self.to_value(frames[:, -1]) + values - values.mean(dim=1, keepdim=True)

    def values(self, turn: Turn) -> np.ndarray:
        return self(torch.from_numpy(turn.frames)).numpy()

    def act(self, turn: Turn) -> np.ndarray:
        return best_legal(self.values(turn), turn.masks)

    def preference_network(self) -> nn.Module:
        return self


def _chain(layers: list[Layer]) -> nn.Sequential:
    chain = nn.Sequential()
    for layer in layers:
        linear = nn.Linear(layer.weight.shape[1], layer.weight.shape[0], device="meta")
        linear.weight, linear.bias = nn.Parameter(layer.weight), nn.Parameter(layer.bias)
        chain.extend([nn.ReLU(), linear] if chain else [linear])
    return chain


def load_player(path: Path, simulator: Simulator) -> Player:
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch raises many kinds, by where in the file the fault lies
        raise UserError(
            f"{path} is damaged, or holds more than tensors; "
            "save it with torch.save(network.state_dict(), ...)"
        ) from None
    found = dict(_state_dicts(content))
    if len(found) != 1:
        listed = "; ".join(f"'{key}' has {_listing(tensors)}" for key, tensors in found.items())
        raise UserError(
            f"{path} holds {len(found)} networks, and should hold one. {listed}".strip()
        )
    [tensors] = found.values()
    sizes = simulator.observation_space.shape[0], simulator.action_count
    try:
        return StateDictPlayer(_wiring(_layers(tensors), *sizes))
    except UserError as error:
        raise UserError(f"cannot use {path}: {error}. Its layers: {_listing(tensors)}") from None


def _state_dicts(content: Any, key: str = "") -> Iterator[tuple[str, dict[str, Tensor]]]:
    if not isinstance(content, Mapping):
        return
    tensors = {str(name): value for name, value in content.items() if isinstance(value, Tensor)}
    if any(name.endswith("weight") or ".weight" in name for name in tensors):
        yield key, tensors
    for name, value in content.items():
        yield from _state_dicts(value, f"{key}.{name}".lstrip("."))


def _listing(tensors: Mapping[str, Tensor]) -> str:
    shapes = {name: "x".join(map(str, tensor.shape)) for name, tensor in tensors.items()}
    return ", ".join(
        f"{name} {shape}".strip() for name, shape in shapes.items() if not name.endswith("bias")
    )


def _layers(tensors: Mapping[str, Tensor]) -> list[Layer]:
    layers, rest = [], dict(tensors)
    for name, weight in tensors.items():
        if name.endswith("weight") and weight.ndim == 2:
            bias = rest.pop(name.removesuffix("weight") + "bias", torch.zeros(len(weight)))
            if bias.shape != weight.shape[:1]:
                raise UserError(f"the bias of {name} has the wrong size")
            layers.append(Layer(name.removesuffix("weight"), rest.pop(name).float(), bias.float()))
    if rest:
        raise UserError(f"{next(iter(rest))} is no part of a linear layer")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise UserError("some weights are not finite")
    return layers


def _connects(layers: Sequence[Layer], inputs: int, outputs: int) -> bool:
    given = [inputs, *(layer.weight.shape[0] for layer in layers)]
    return bool(layers) and given == [*(layer.weight.shape[1] for layer in layers), outputs]


def _counts_upward(layers: Sequence[Layer]) -> bool:
    """Whether layers that are numbered alike, such as fc2 and fc3, come in that order."""
    keys = [
        (re.sub(r"\d+", "#", each.name), [*map(int, re.findall(r"\d+", each.name))])
        for each in layers
    ]
    return not any(a[0] == b[0] and a[1] > b[1] for a, b in itertools.combinations(keys, 2))


def _wiring(layers: list[Layer], inputs: int, actions: int) -> Wiring:
    if _connects(layers, inputs, actions) and _counts_upward(layers):
        return layers, []
    readings: list[Wiring] = []
    if len(layers) <= MOST_LAYERS_TO_SORT:
        orders = itertools.permutations(layers)
        readings = [(list(order), []) for order in orders if _connects(order, inputs, actions)]
        readings = readings or _dueling_readings(layers, inputs, actions)
    if not readings:
        raise UserError(f"it is neither a chain from {inputs} to {actions} nor a dueling network")
    if len(readings) > 1:
        raise UserError(f"its layers fit together in {len(readings)} ways")
    return readings[0]


def _dueling_readings(layers: list[Layer], inputs: int, actions: int) -> list[Wiring]:
    """Each way to share the layers, in their order, among a trunk and two streams."""
    readings = {}
    for places in itertools.product((TRUNK, VALUE, ADVANTAGE), repeat=len(layers)):
        placed = list(zip(layers, places, strict=True))
        trunk, value, advantage = ([each for each, at in placed if at == part] for part in range(3))
        wiring = trunk + advantage, trunk + value
        if (
            _connects(wiring[0], inputs, actions)
            and _connects(wiring[1], inputs, 1)
            and all(map(_counts_upward, wiring))
            and all(layer.stream in (TRUNK, at) for layer, at in placed)
        ):
            readings[places] = wiring
    as_named = tuple(layer.stream for layer in layers)
    return [readings[as_named]] if as_named in readings else list(readings.values())
