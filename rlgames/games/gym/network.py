"""The default network. It takes raw observations, and scales or one-hot encodes them itself."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.games.gym.layout import LARGEST_GRID, Layout, Part
from rlgames.games.gym.options import Architecture
from rlgames.nn.encoder import Standardizer
from rlgames.nn.networks import DenseNetwork, Network, NetworkSpec, VectorNetwork

MOST_CATEGORIES = 20_000  # of one space, each of which is an input
MOST_POSITIONS = 144  # in the last convolution's output


def default_network(
    layout: Layout, actions: int, architecture: Architecture, spec: NetworkSpec
) -> Network:
    if not (layout.images and architecture.channels):
        encoder = _encoder(layout.parts)
        sizes = architecture.trunk, architecture.stream, architecture.layer_norm
        return DenseNetwork(spec, np.ones(encoder.size), actions, *sizes, encoder=encoder)
    return ImageNetwork(layout, actions, architecture, spec)


def _encoder(parts: list[Part]) -> Standardizer:
    """An input for each number, and one for each value that a discrete entry can take."""
    sources, categories = list[int](), list[float]()
    for part in parts:
        if part.is_categorical and (part.high - part.low + 1).sum() > MOST_CATEGORIES:
            raise UserError(f"{part.space} has too many values for a network; use --agent q-table")
        for entry, (low, high) in enumerate(zip(part.low, part.high, strict=True)):
            values = range(low, high + 1) if part.is_categorical else [math.nan]
            sources += [part.entries.start + entry] * len(values)
            categories += values
    return Standardizer(np.array(sources, np.int64), np.array(categories))


class Convolutions(nn.Module):
    """Over a grid, the one layer of MinAtar's DQN. Over a picture, the three of Atari's."""

    running_scale: Tensor

    def __init__(self, part: Part, history: int, channels: int) -> None:
        super().__init__()
        self.entries, self.sides = part.entries, tuple(part.sides)
        self.channels_last = part.channel_axis == 2
        self.depth = part.space.shape[-1] if self.channels_last else 1
        planes = len(part.low) // math.prod(self.sides)
        self.register_buffer("running_scale", torch.ones(planes))
        plan = [(channels, 3, 1)]
        if max(self.sides) > LARGEST_GRID:
            plan = [(channels, 8, 4), (2 * channels, 4, 2), (2 * channels, 3, 1)]
        self.layers, inputs, sides = nn.Sequential(), history * planes, np.array(self.sides)
        while plan or sides.prod() > MOST_POSITIONS:
            outputs, kernel, stride = plan.pop(0) if plan else (inputs, 3, 2)
            kernel = min(kernel, int(sides.min()))
            self.layers.extend([nn.Conv2d(inputs, outputs, kernel, stride), nn.ReLU()])
            inputs, sides = outputs, (sides - kernel) // stride + 1
        self.size = inputs * int(sides.prod())

    def planes(self, frames: Tensor) -> Tensor:
        """From flat frames to (batch, history, planes, height, width)."""
        images = frames[..., self.entries].unflatten(2, (-1, *self.sides, self.depth))
        return images.permute(0, 1, 2, 5, 3, 4).flatten(2, 3).float()

    def calibrate(self, frames: Tensor) -> None:
        largest = torch.stack([self.planes(f).abs().amax((0, 1, 3, 4)) for f in frames.split(64)])
        self.running_scale.copy_(
            1 / largest.amax(0).where(largest.amax(0) > 0, largest.max().clamp(min=1))
        )

    def forward(self, frames: Tensor) -> Tensor:
        scaled = self.planes(frames) * self.running_scale[:, None, None]
        return self.layers(scaled.flatten(1, 2)).flatten(1)


class ImageNetwork(VectorNetwork):
    """Each image through convolutions, then dense layers over those and any other numbers."""

    def __init__(
        self, layout: Layout, actions: int, architecture: Architecture, spec: NetworkSpec
    ) -> None:
        super().__init__()
        others = [part for part in layout.parts if part.channel_axis is None]
        layers = [Convolutions(part, spec.history, architecture.channels) for part in layout.images]
        self.images = nn.ModuleList(layers)
        self.encoder = _encoder(others) if others else None
        inputs = sum(each.size for each in layers)
        inputs += spec.history * self.encoder.size if self.encoder else 0
        widths = [inputs, *architecture.trunk]
        self.trunk = spec.hidden(widths, layer_norm=architecture.layer_norm)
        self.add_streams(spec, [widths[-1], *architecture.stream], actions)

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        frames = frames.flatten(2)
        inputs = [image(frames) for image in self.images]
        inputs += [self.encoder(frames).flatten(1)] if self.encoder else []
        return self.trunk(torch.cat(inputs, dim=1))
