"""A network that estimates each cell's safety, and then corrects itself in rounds.

Every round has the same weights. It is shown how the latest estimates add up beside each clue
and beside the number of mines. It reads sums and not means, so the board's size does not matter.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlgames.games.minesweeper.network import CELL_KINDS, convolution, kinds_of
from rlgames.games.minesweeper.options import Architecture
from rlgames.nn.networks import Drafts, Network, NetworkSpec, Outputs

PLANES, TOTALS = CELL_KINDS + 6, 4  # of what a round is told about each cell, and about the board
LOGIT_SCALE, MERIT_SCALE = 3.0, 0.05  # logits of safety span about 20, and merits about 0.1
OPEN_LOGIT = -20.0  # an open cell is no move to make


class Seen(NamedTuple):
    """A batch of boards, as (batch, height, width, planes)."""

    kinds: Tensor
    hidden: Tensor
    clues: Tensor
    mines: Tensor | int


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = convolution(channels, channels, 1)
        self.second = convolution(channels, channels, 0.3)

    def forward(self, cells: Tensor) -> Tensor:
        """(batch, height, width, channels), in and out."""
        inner = self.first(cells.permute(0, 3, 1, 2)).relu_()
        return self.second(inner).permute(0, 2, 3, 1) + cells


class RecurrentNetwork(Network):
    def __init__(self, mines: int, architecture: Architecture, spec: NetworkSpec) -> None:
        super().__init__()
        self.mines, self.rounds, channels = mines, architecture.rounds, architecture.channels
        self.stem, self.first = convolution(PLANES, channels, 2), Block(channels)
        self.each_round = nn.Sequential(*(Block(channels) for _ in range(architecture.blocks)))
        self.last, self.norm = Block(channels), nn.LayerNorm(channels)
        self.safety = nn.Linear(channels, 1)
        self.from_cell = nn.Linear(PLANES, channels, bias=False)
        self.from_board = nn.Linear(channels + TOTALS, channels)
        self.cell_stream = spec.stream([channels], spec.per_action)
        self.state_stream = spec.state_stream([channels, channels])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        logits, (merits, per_state) = self.drafts(frames)
        return merits + functional.logsigmoid(logits[-1])[..., None], per_state

    def drafts(self, frames: Tensor, context: Tensor | None = None) -> Drafts:
        """`context` is each board's number of mines."""
        board = self._read(frames, context)
        cells, logits = self._think(board, self.rounds)
        cells = self.last(self._told(cells, logits[-1], board)).relu().flatten(1, 2)
        per_state = self.state_stream(cells.mean(dim=1)) if self.state_stream else None
        return Drafts(logits, (MERIT_SCALE * self.cell_stream(cells), per_state))

    def glance(self, frames: Tensor) -> Tensor:
        """The logits of safety after one round."""
        return self._think(self._read(frames, None), 1)[1][-1]

    def _read(self, frames: Tensor, mines: Tensor | None) -> Seen:
        kinds, clues = kinds_of(frames), frames[:, -1, :, :, None].clamp(min=0)
        return Seen(
            kinds, kinds[..., :1], clues, self.mines if mines is None else mines.view(-1, 1, 1, 1)
        )

    def _think(self, board: Seen, rounds: int) -> tuple[Tensor, list[Tensor]]:
        kinds, hidden, clues, mines = board
        density = mines / hidden.sum(dim=(1, 2), keepdim=True).clamp(min=1)
        around = _neighbourhood_sums(hidden)
        full = (1 - hidden) * (clues == around)
        planes = [kinds, hidden * density, torch.ones_like(hidden)]
        planes += [around / 4, clues / 4, full, hidden]
        cells = self.stem(torch.cat(planes, dim=3).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        logits: list[Tensor] = []
        for stage in [self.first, *[self.each_round] * rounds]:
            cells = self.norm(stage(self._told(cells, logits[-1], board) if logits else cells))
            with torch.autocast(cells.device.type, enabled=False):
                safety = LOGIT_SCALE * self.safety(cells.float())
            logits.append(safety.where(hidden > 0, OPEN_LOGIT).flatten(1))
        return cells, logits

    def _told(self, cells: Tensor, logits: Tensor, board: Seen) -> Tensor:
        """The cells, with how far their estimates are from adding up."""
        kinds, hidden, clues, mines = board
        logits = logits.detach().view_as(hidden)
        chances = hidden * torch.sigmoid(-logits)
        doubts = chances * (1 - chances)
        doubt = doubts.sum(dim=(1, 2), keepdim=True)
        surplus = mines - chances.sum(dim=(1, 2), keepdim=True)
        shift = torch.tanh(4 * surplus / (1 + doubt))
        totals = [shift, torch.tanh(surplus / 2), 2 / (1 + doubt), torch.log1p(doubt) / 2]
        unmet = (1 - hidden) * (clues - _neighbourhood_sums(chances))
        planes = [kinds, 2 * chances, 4 * doubts, 2 * unmet, _neighbourhood_sums(doubts)]
        planes += [4 * doubts * shift, hidden * logits.clamp(-8, 8) / 4]
        in_doubt = (doubts / (doubt + 0.5)).flatten(1)[:, None] @ cells.flatten(1, 2)
        summary = torch.cat([in_doubt[:, None].float(), *totals], dim=3)
        return self.from_cell(torch.cat(planes, dim=3)) + self.from_board(summary) + cells


def _neighbourhood_sums(values: Tensor) -> Tensor:
    values = functional.pad(values, (0, 0, 1, 1, 1, 1))
    values = values[:, :-2] + values[:, 1:-1] + values[:, 2:]
    return values[:, :, :-2] + values[:, :, 1:-1] + values[:, :, 2:]
