"""A network that estimates each cell's safety, and then corrects itself in rounds.

Every round has the same weights. It is shown how the latest estimates add up beside each clue
and beside the number of mines. It reads sums and not means, so the board's size does not matter.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlgames.games.minesweeper.network import CELL_KINDS, convolution, one_hot_cells
from rlgames.games.minesweeper.options import Architecture
from rlgames.nn.networks import Estimates, IterativeNetwork, NetworkSpec

# A round is told this many numbers about each cell, and this many about the whole board.
PLANES, TOTALS = CELL_KINDS + 6, 4
# These scale the outputs, since logits of safety span about 20, and scores of guesses about 0.1.
LOGIT_SCALE, SCORE_SCALE = 3.0, 0.05
OPEN_LOGIT = -20.0  # An open cell gets this logit of safety, so that it is never chosen.


class Boards(NamedTuple):
    """A batch of boards. Each tensor has the shape (batch, height, width, planes)."""

    kinds: Tensor  # This is one-hot: a cell is hidden, or shows one of the nine clues.
    hidden: Tensor  # This is 1 where a cell is hidden.
    clues: Tensor  # This is 0 where a cell is hidden.
    mines: Tensor  # This is each board's number of mines, with the shape (batch, 1, 1, 1).


class Block(nn.Module):
    """A residual block on tensors of the shape (batch, height, width, channels)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = convolution(channels, channels, 1)
        self.second = convolution(channels, channels, 0.3)

    def forward(self, cells: Tensor) -> Tensor:
        planes = cells.permute(0, 3, 1, 2)
        return self.second(self.first(planes).relu_()).add_(planes).permute(0, 2, 3, 1)


class RecurrentNetwork(IterativeNetwork):
    """Its tensors of cells have the shape (batch, height, width, channels)."""

    def __init__(self, mines: int, architecture: Architecture, spec: NetworkSpec) -> None:
        super().__init__()
        self.mines, self.rounds, channels = mines, architecture.rounds, architecture.channels
        self.feature_size, self.per_action = channels, spec.per_action
        self.stem, self.first = convolution(PLANES, channels, 2), Block(channels)
        self.each_round = nn.Sequential(*(Block(channels) for _ in range(architecture.blocks)))
        self.last, self.norm = Block(channels), nn.LayerNorm(channels)
        self.safety = nn.Linear(channels, 1)
        self.from_cell = nn.Linear(PLANES, channels, bias=False)
        self.from_board = nn.Linear(channels + TOTALS, channels)
        self.cell_stream = spec.stream([channels], spec.per_action)
        self.state_stream = spec.state_stream([channels, channels])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def estimates(self, frames: Tensor, context: Tensor | None = None) -> Estimates:
        """`context` is each board's number of mines."""
        cells, logits = self._cell_features(frames, context)
        per_state = self.state_stream(cells.mean(dim=1)) if self.state_stream else None
        return Estimates(logits, SCORE_SCALE * self.cell_stream(cells), per_state)

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        cells, _ = self._cell_features(frames, None)
        return cells.mean(dim=1)

    def estimates_until_sure(self, frames: Tensor, sure_logit: float) -> Estimates:
        """Stop after one round on each board where that finds a cell above `sure_logit`."""
        boards = self._boards(frames, None)
        cells, logits = self._round(*self._before_rounds(boards), boards)
        per_action = logits.new_zeros(*logits.shape, self.per_action)
        unsure = logits.amax(dim=1) <= sure_logit
        if unsure.any():
            boards = Boards._make(each[unsure] for each in boards)
            cells, refined = cells[unsure], logits[unsure]
            for _ in range(self.rounds - 1):
                cells, refined = self._round(cells, refined, boards)
            cells = self._after_rounds(cells, refined, boards)
            logits[unsure], per_action[unsure] = refined, SCORE_SCALE * self.cell_stream(cells)
        return Estimates([logits], per_action, None)

    def _cell_features(self, frames: Tensor, mines: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """The final features as (batch, cells, channels), and each round's logits of safety."""
        boards = self._boards(frames, mines)
        cells, logits = self._before_rounds(boards)
        all_logits = [logits]
        for _ in range(self.rounds):
            cells, logits = self._round(cells, logits, boards)
            all_logits.append(logits)
        return self._after_rounds(cells, logits, boards), all_logits

    def _boards(self, frames: Tensor, mines: Tensor | None) -> Boards:
        kinds, clues = one_hot_cells(frames), frames[:, -1, :, :, None].clamp(min=0)
        hidden = kinds[..., :1].contiguous()
        counts = torch.full_like(hidden[:, 0, 0], self.mines) if mines is None else mines
        return Boards(kinds, hidden, clues.float(), counts.view(-1, 1, 1, 1))

    def _before_rounds(self, boards: Boards) -> tuple[Tensor, Tensor]:
        """The cells' features and logits of safety, before any round."""
        kinds, hidden, clues, mines = boards
        density = mines / hidden.sum(dim=(1, 2), keepdim=True).clamp(min=1)
        around = _neighbourhood_sums(hidden)
        # This marks each clue whose hidden neighbours are all mines.
        all_mined = (1 - hidden) * (clues == around)
        planes = [kinds, hidden * density, torch.ones_like(hidden)]
        planes += [around / 4, clues / 4, all_mined, hidden]
        cells = self.stem(torch.cat(planes, dim=3).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        cells = self.norm(self.first(cells))
        return cells, self._safety_logits(cells, boards)

    def _round(self, cells: Tensor, logits: Tensor, boards: Boards) -> tuple[Tensor, Tensor]:
        """The features and logits after one more round."""
        cells = self.norm(self.each_round(self._with_feedback(cells, logits, boards)))
        return cells, self._safety_logits(cells, boards)

    def _after_rounds(self, cells: Tensor, logits: Tensor, boards: Boards) -> Tensor:
        """The features from which a guess is chosen, as (batch, cells, channels)."""
        return self.last(self._with_feedback(cells, logits, boards)).relu().flatten(1, 2)

    def _safety_logits(self, cells: Tensor, boards: Boards) -> Tensor:
        """The shape is (batch, cells). This layer stays in float32, to tell 99.9% from 100%."""
        with torch.autocast(cells.device.type, enabled=False):
            safety = LOGIT_SCALE * self.safety(cells.float())
        return safety.where(boards.hidden > 0, OPEN_LOGIT).flatten(1)

    def _with_feedback(self, cells: Tensor, logits: Tensor, boards: Boards) -> Tensor:
        """Tell the cells how far the estimated mines are from the clues and from the total."""
        kinds, hidden, clues, mines = boards
        logits = logits.detach().view_as(hidden)
        chances = hidden * torch.sigmoid(-logits)
        variances = chances * (1 - chances)
        variance = variances.sum(dim=(1, 2), keepdim=True)
        unplaced = mines - chances.sum(dim=(1, 2), keepdim=True)
        shift = torch.tanh(4 * unplaced / (1 + variance))
        totals = [shift, torch.tanh(unplaced / 2), 2 / (1 + variance), torch.log1p(variance) / 2]
        # This is how many more mines each clue shows than the estimates put around it.
        unmet = (1 - hidden) * (clues - _neighbourhood_sums(chances))
        planes = [kinds, 2 * chances, 4 * variances, 2 * unmet, _neighbourhood_sums(variances)]
        planes += [4 * variances * shift, hidden * logits.clamp(-8, 8) / 4]
        # The board is summed up by the features of its cells, each weighted by its uncertainty.
        uncertain_cells = (variances / (variance + 0.5)).flatten(1)[:, None] @ cells.flatten(1, 2)
        summary = torch.cat([uncertain_cells[:, None].float(), *totals], dim=3)
        return self.from_cell(torch.cat(planes, dim=3)).add_(self.from_board(summary)).add_(cells)


def _neighbourhood_sums(values: Tensor) -> Tensor:
    """The sum over the 3x3 square around each cell."""
    values = functional.pad(values, (0, 0, 1, 1, 1, 1))
    values = values[:, :-2] + values[:, 1:-1] + values[:, 2:]
    return values[:, :, :-2] + values[:, :, 1:-1] + values[:, :, 2:]
