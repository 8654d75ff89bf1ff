"""A residual convolutional network that fits every board."""

import torch
from torch import Tensor, nn

from rlgames.games.minesweeper.options import Architecture
from rlgames.games.minesweeper.rules import HIDDEN
from rlgames.nn.networks import Network, NetworkSpec, Outputs

CELL_KINDS = 10  # A cell is hidden, or shows a clue from 0 to 8.


def convolution(inputs: int, outputs: int, gain: float) -> nn.Conv2d:
    """A 3x3 layer with He initialisation. With torch's default, this game is learned far slower."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    nn.init.normal_(layer.weight, std=gain * (2 / layer.weight[0].numel()) ** 0.5)
    return layer


def one_hot_cells(frames: Tensor) -> Tensor:
    """The newest board as (batch, height, width, CELL_KINDS). Earlier boards add nothing to it."""
    kinds = torch.arange(HIDDEN, HIDDEN + CELL_KINDS, device=frames.device)
    return (frames[:, -1, :, :, None] == kinds).float()


def by_cell(planes: Tensor) -> Tensor:
    """From (batch, channels, height, width) to (batch, cells, channels), as they lie in memory."""
    return planes.permute(0, 2, 3, 1).flatten(1, 2)


def board_mean(cells: Tensor) -> Tensor:
    """Equals `cells.mean(dim=1)`, whose backward pass would take a division for every cell."""
    return cells.sum(dim=1) / cells.shape[1]


class Block(nn.Module):
    """A residual block that also tells each cell the board's mean, and so the count of mines."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = convolution(channels, channels, 1)
        self.second = convolution(channels, channels, 0.3)
        self.overall = nn.Linear(channels, channels)

    def forward(self, planes: Tensor) -> Tensor:
        inner = self.first(planes).relu_()
        overall = self.overall(board_mean(by_cell(inner)))[:, :, None, None]
        return self.second(inner).add_(planes).add_(overall).relu_()


class BoardNetwork(Network):
    """Every cell is an action, and gets its outputs from its own features by the same layer."""

    def __init__(self, mines: int, architecture: Architecture, spec: NetworkSpec) -> None:
        super().__init__()
        self.mines, channels = mines, architecture.channels
        self.feature_size = channels
        stem = convolution(CELL_KINDS + 1, channels, 2)  # The gain is for inputs of mostly 0.
        blocks = (Block(channels) for _ in range(architecture.blocks))
        self.trunk = nn.Sequential(stem, nn.ReLU(inplace=True), *blocks)
        self.trunk.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.cell_stream = spec.stream([channels], spec.per_action)
        self.state_stream = spec.state_stream([channels, channels])

    def cell_features(self, frames: Tensor) -> Tensor:
        """The features of each cell, with the shape (batch, cells, channels)."""
        kinds = one_hot_cells(frames)
        hidden = kinds[..., :1]
        density = self.mines / hidden.sum(dim=(1, 2), keepdim=True).clamp(min=1)
        planes = torch.cat([kinds, hidden * density], dim=3).permute(0, 3, 1, 2)
        return by_cell(self.trunk(planes))

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        return board_mean(self.cell_features(frames))

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        cells = self.cell_features(frames)
        per_state = self.state_stream(board_mean(cells)) if self.state_stream else None
        return self.cell_stream(cells), per_state
