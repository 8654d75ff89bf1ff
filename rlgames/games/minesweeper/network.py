"""The report's dense network, and a convolutional one that fits every board."""

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.games.minesweeper.options import Architecture, Board
from rlgames.games.minesweeper.rules import HIDDEN
from rlgames.nn.networks import DenseNetwork, Network, NetworkSpec, Outputs

CELL_KINDS = 10  # hidden, and the clues 0 to 8


def build(board: Board, architecture: Architecture, spec: NetworkSpec) -> Network:
    if architecture.network == "dense":
        scale = np.full(board.cells, 1 / 8)
        return DenseNetwork(spec, scale, board.cells, architecture.trunk, ())
    return BoardNetwork(board.mines, architecture, spec)


def _initialize(layer: nn.Conv2d, gain: float) -> None:
    """He initialisation. torch's smaller default learns this game several times slower."""
    nn.init.normal_(layer.weight, std=gain * (2 / layer.weight[0].numel()) ** 0.5)


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        _initialize(self.first, 1)
        _initialize(self.second, 0.3)
        self.overall = nn.Linear(channels, channels)  # lets cells reason from the mine count

    def forward(self, planes: Tensor) -> Tensor:
        inner = self.first(planes).relu_()
        overall = self.overall(inner.mean(dim=(2, 3)))[:, :, None, None]
        return self.second(inner).add_(planes).add_(overall).relu_()


class BoardNetwork(Network):
    """Sees the newest board only: earlier ones add nothing to it."""

    def __init__(self, mines: int, architecture: Architecture, spec: NetworkSpec) -> None:
        super().__init__()
        self.mines, channels = mines, architecture.channels
        stem = nn.Conv2d(CELL_KINDS + 1, channels, 3, padding=1)
        _initialize(stem, 2)  # its one-hot inputs are mostly zero
        blocks = (Block(channels) for _ in range(architecture.blocks))
        self.trunk = nn.Sequential(stem, nn.ReLU(inplace=True), *blocks)
        self.trunk.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.cell_stream = spec.stream([channels], spec.per_action)
        self.state_stream = spec.state_stream([channels, channels])

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        shown = frames[:, -1, :, :, None]
        kinds = (shown == torch.arange(HIDDEN, HIDDEN + CELL_KINDS, device=shown.device)).float()
        hidden = kinds[..., :1]
        density = self.mines / hidden.sum(dim=(1, 2), keepdim=True).clamp(min=1)
        planes = torch.cat([kinds, hidden * density], dim=3).permute(0, 3, 1, 2)
        cells = self.trunk(planes).permute(0, 2, 3, 1).flatten(1, 2)
        per_state = self.state_stream(cells.mean(dim=1)) if self.state_stream else None
        return self.cell_stream(cells), per_state
