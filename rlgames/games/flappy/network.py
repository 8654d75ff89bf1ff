"""The report's convolutional network, at any width."""

import torch
from torch import Tensor, nn

from rlgames.games.flappy.options import Architecture
from rlgames.games.flappy.vision import SIDE
from rlgames.nn.networks import Network, NetworkSpec, Outputs

STRIDE = 4
TILES = SIDE // STRIDE


class PixelNetwork(Network):
    def __init__(self, architecture: Architecture, spec: NetworkSpec) -> None:
        super().__init__()
        narrow, wide, units = architecture.channels, 2 * architecture.channels, architecture.units
        self.first = nn.Conv2d(spec.history, narrow, 8, STRIDE)
        self.rest = nn.Sequential(
            nn.Conv2d(narrow, wide, 4, 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(wide, wide, 3),
            nn.ReLU(inplace=True),
        )
        self.rest.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dense = spec.hidden([wide * 7 * 7, units], layer_norm=architecture.layer_norm)
        self.action_stream = spec.stream([units], 2 * spec.per_action)
        self.state_stream = spec.state_stream([units])

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        planes = self.rest(self._first_convolution(frames).relu_())
        features = self.dense(planes.permute(0, 2, 3, 1).flatten(1))
        per_state = self.state_stream(features) if self.state_stream else None
        return self.action_stream(features).unflatten(1, (2, -1)), per_state

    def _first_convolution(self, frames: Tensor) -> Tensor:
        """`self.first(frames / 255)`, as a faster 2x2 convolution over tiles of 4x4 pixels."""
        if torch.compiler.is_exporting():
            return self.first(frames / 255)
        rows = frames.contiguous().view(torch.int32)  # a tile's row of four pixels moves as one
        tiles = rows.unflatten(2, (TILES, STRIDE)).permute(0, 2, 4, 1, 3).contiguous()
        planes = tiles.view(torch.uint8).flatten(3).float().permute(0, 3, 1, 2)
        weight = nn.functional.pixel_unshuffle(self.first.weight / 255, STRIDE)
        return nn.functional.conv2d(planes, weight, self.first.bias)
