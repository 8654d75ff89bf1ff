"""Fixed transformations that turn raw observations into a network's inputs."""

import numpy as np
import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    """Maps (batch, history, *observation shape) to (batch, history, size), and learns nothing."""

    size: int

    def precomputed(self, frames: np.ndarray) -> np.ndarray:
        """A faster way to the result, if there is one. `forward` passes such a result through."""
        return frames


class Standardizer(Encoder):
    """Standardises numbers, and turns categories into one-hot vectors.

    Output i comes from entry `sources[i]` of a frame. If `categories[i]` is NaN, it is that
    entry's z-score. Otherwise it is 1 where the entry equals `categories[i]`, and 0 elsewhere.
    """

    sources: Tensor
    categorical: Tensor
    running_mean: Tensor
    running_scale: Tensor

    def __init__(self, sources: np.ndarray, categories: np.ndarray) -> None:
        super().__init__()
        self.size, self.has_categories = len(sources), not np.isnan(categories).all()
        self.register_buffer("sources", torch.tensor(sources), persistent=False)
        self.register_buffer("categorical", torch.tensor(~np.isnan(categories)), persistent=False)
        self.register_buffer("running_mean", torch.tensor(np.nan_to_num(categories)).float())
        self.register_buffer("running_scale", torch.ones(self.size))

    def calibrate(self, frames: Tensor) -> None:
        """Take the means and spreads from sample frames of the shape (samples, 1, entries).

        A spread is at least a tenth of the range, so that a rare flag's z-score stays within 10.
        An entry that never varied is divided by its own size, so that it stays near 0.
        """
        numeric = ~self.categorical
        values = frames[:, 0, self.sources[numeric]].double()
        mean, span = values.mean(0), values.amax(0) - values.amin(0)
        spread = torch.maximum((values - mean).square().mean(0).sqrt(), span / 10)
        self.running_mean[numeric] = mean.float()
        self.running_scale[numeric] = 1 / spread.where(span > 0, mean.abs().clamp(min=1)).float()

    def forward(self, frames: Tensor) -> Tensor:
        centred = frames.flatten(2).float().index_select(2, self.sources) - self.running_mean
        if not self.has_categories:
            return centred * self.running_scale
        return torch.where(self.categorical, (centred == 0).float(), centred * self.running_scale)
