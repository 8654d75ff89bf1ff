"""Dense layers on a view that follows the bird, and the report's convolutions at any width."""

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.kernels import kernel
from rlgames.games.flappy.centring import CentredView
from rlgames.games.flappy.options import Architecture
from rlgames.games.flappy.vision import SIDE
from rlgames.nn.networks import DenseNetwork, Network, NetworkSpec, VectorNetwork

STRIDE = 4
TILES = SIDE // STRIDE


def centred_network(architecture: Architecture, spec: NetworkSpec) -> Network:
    """Three dense layers on the view that follows the bird."""
    view, trunk = CentredView(), [architecture.units] * 3
    return DenseNetwork(
        spec, np.ones(view.size), 2, trunk, (), architecture.layer_norm, encoder=view
    )


class PixelNetwork(VectorNetwork):
    """Three convolutions and a dense layer, as in the Atari DQN."""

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
        self.add_streams(spec, [units], actions=2)

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        planes = self.rest(self._first_convolution(frames).relu_())
        return self.dense(planes.permute(0, 2, 3, 1).flatten(1))

    def _first_convolution(self, frames: Tensor) -> Tensor:
        """Equals `self.first(frames / 255)`. On a CPU, a 2x2 convolution of 4x4 tiles is faster."""
        if torch.compiler.is_exporting() or not frames.is_cpu:
            return self.first(frames / 255)
        tiles = torch.from_numpy(_tiles(frames.contiguous().numpy().view(np.uint32)).view(np.uint8))
        precision = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        weight = nn.functional.pixel_unshuffle(self.first.weight / 255, STRIDE)
        weight = weight.contiguous(memory_format=torch.channels_last)
        return nn.functional.conv2d(
            tiles.to(precision).permute(0, 3, 1, 2), weight, self.first.bias
        )


@kernel
def _tiles(frames: np.ndarray) -> np.ndarray:
    """From (batch, history, rows, TILES) to (batch, TILES, TILES, history x STRIDE).

    Each entry is a 32-bit word that holds four pixels of a row, so they are copied together.
    """
    batch, history = frames.shape[:2]
    tiles = np.empty((batch, TILES, TILES, history * STRIDE), np.uint32)
    for sample in range(batch):
        for frame in range(history):
            for row in range(SIDE):
                place = np.uint64(frame * STRIDE + row % STRIDE)
                for column in range(TILES):
                    tiles[sample, row // STRIDE, column, place] = frames[sample, frame, row, column]
    return tiles
