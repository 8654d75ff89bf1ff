"""Means and spreads of observations that follow training.

A robot that has learned to run sees speeds that random play never reached. Under the statistics of
random play alone, a network's inputs would grow without limit.
"""

import numpy as np
import torch
from torch import nn

from rlgames.core.storage import Arrays
from rlgames.nn.encoder import Standardizer

FRAMES_AT_ONCE = 1024  # The statistics move after this many frames, since each move takes time.
FIRST_FRAMES = 1024  # The statistics of random play weigh as much as this many frames.
ASSUMED_FRAMES = 1_000_000  # Those that come with trained weights weigh as much as this many.


class ObservationStatistics:
    """Keeps each `Standardizer` in these networks at the statistics of all frames so far."""

    def __init__(self, *networks: nn.Module) -> None:
        modules = nn.ModuleList(networks).modules()
        self.standardizers = [each for each in modules if isinstance(each, Standardizer)]
        self.counted, self.waiting = FIRST_FRAMES, list[np.ndarray]()

    def observe(self, frames: np.ndarray) -> None:
        """Take a frame from each game. It has no effect until `apply`."""
        if self.standardizers:
            self.waiting.extend(frames[:, None])

    @property
    def is_due(self) -> bool:
        return len(self.waiting) >= FRAMES_AT_ONCE

    def apply(self) -> None:
        frames = torch.from_numpy(np.stack(self.waiting)).flatten(2)
        self.counted += len(frames)
        for standardizer in self.standardizers:
            standardizer.follow(frames, share=len(frames) / self.counted)
        self.waiting.clear()

    def assume(self) -> None:
        """Keep the statistics of the trained weights that the networks have just been given."""
        self.counted = ASSUMED_FRAMES

    def state(self) -> Arrays:
        return {"counted": np.array(self.counted), "waiting": np.array(self.waiting)}

    def restore(self, state: Arrays) -> None:
        self.counted, self.waiting = int(state["counted"]), list(state["waiting"])
