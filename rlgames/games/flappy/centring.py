"""A coarse view of the masks that moves up and down with the bird, which it finds in the pixels.

What is learned at one height then holds at every other.
"""

import numpy as np
import torch
from torch import Tensor

from rlgames.core.kernels import kernel
from rlgames.games.flappy.vision import SIDE
from rlgames.nn.encoder import Encoder

# These are columns of the mask. A pipe is too wide to cover the bird's and neither of the others.
BEHIND, BIRD, AHEAD = 15, 21, 27
# The view has this many bands of rows. Each fades into the next, so no small movement is lost.
BANDS, BAND_ROWS = 14, 4
CELL_COLUMNS = 7
CELLS = SIDE // CELL_COLUMNS
BRIGHTEST = 255 * BAND_ROWS * CELL_COLUMNS


class CentredView(Encoder):
    """Every frame of a stack is centred on the newest one's bird, so its speed still shows."""

    size = BANDS * CELLS

    def forward(self, frames: Tensor) -> Tensor:
        if frames.shape[2:] == (self.size,):
            return frames
        frames = frames.float()
        rows, newest = torch.arange(SIDE, device=frames.device), frames[:, -1]
        bird = (newest[..., BIRD] - torch.maximum(newest[..., BEHIND], newest[..., AHEAD])).relu()
        centre = (bird * rows).sum(dim=1) / bird.sum(dim=1).clamp(min=1)
        places = (rows - centre[:, None, None, None]) / BAND_ROWS + (BANDS - 1) / 2
        shares = (1 - (places - rows[:BANDS, None]).abs()).relu()
        cells = frames.unflatten(3, (CELLS, CELL_COLUMNS)).sum(dim=4)
        return (shares @ cells).flatten(2) / BRIGHTEST

    def precomputed(self, frames: np.ndarray) -> np.ndarray:
        if frames.shape[2:] == (self.size,):
            return frames
        return _centred(np.ascontiguousarray(frames, np.uint8))


@kernel
def bird_row(mask: np.ndarray) -> float:
    """The centre of whatever is in the bird's column and not beside it; 0 if nothing is."""
    mass = moment = 0
    for row, line in enumerate(mask):
        bird = max(0, np.int64(line[BIRD]) - max(line[BEHIND], line[AHEAD]))
        mass, moment = mass + bird, moment + bird * row
    return moment / max(1, mass)


@kernel
def _centred(frames: np.ndarray) -> np.ndarray:
    batch, history = frames.shape[:2]
    views = np.empty((batch, history, BANDS * CELLS), np.float32)
    band = np.empty(SIDE, np.float32)
    for sample in range(batch):
        centre = bird_row(frames[sample, -1])
        for frame in range(history):
            for index in range(BANDS):
                middle = centre + BAND_ROWS * (index - (BANDS - 1) / 2)
                first = int(np.ceil(middle)) - BAND_ROWS
                band[:] = 0
                for row in range(max(0, first), min(SIDE, first + 2 * BAND_ROWS)):
                    share = np.float32((1 - abs(row - middle) / BAND_ROWS) / BRIGHTEST)
                    line = frames[sample, frame, row]
                    for column in range(SIDE):
                        band[column] += share * np.float32(line[column])
                cells = views[sample, frame, index * CELLS :]
                for cell in range(CELLS):
                    total = np.float32(0)
                    for column in range(CELL_COLUMNS):
                        total += band[cell * CELL_COLUMNS + column]
                    cells[cell] = total
    return views
