"""Raw observations as a network's inputs, by statistics that are saved with its weights."""

import numpy as np
import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    """Input i reads entry `sources[i]`: whether it equals `categories[i]`, or else its z-score."""

    sources: Tensor
    categorical: Tensor
    running_mean: Tensor  # named as batch norm's are, so that a checkpoint has them
    running_scale: Tensor

    def __init__(self, sources: np.ndarray, categories: np.ndarray) -> None:
        """`categories` is NaN for an input that is a number."""
        super().__init__()
        self.size = len(sources)
        self.register_buffer("sources", torch.tensor(sources), persistent=False)
        self.register_buffer("categorical", torch.tensor(~np.isnan(categories)), persistent=False)
        self.register_buffer("running_mean", torch.tensor(np.nan_to_num(categories)).float())
        self.register_buffer("running_scale", torch.ones(self.size))

    def calibrate(self, frames: Tensor) -> None:
        """From (samples, 1, entries). A rare flag stays within 10, and a constant near 0."""
        numeric = ~self.categorical
        values = frames[:, 0, self.sources[numeric]].double()
        mean, span = values.mean(0), values.amax(0) - values.amin(0)
        spread = torch.maximum((values - mean).square().mean(0).sqrt(), span / 10)
        self.running_mean[numeric] = mean.float()
        self.running_scale[numeric] = 1 / spread.where(span > 0, mean.abs().clamp(min=1)).float()

    def forward(self, frames: Tensor) -> Tensor:
        """From (batch, history, *observation shape) to (batch, history, inputs)."""
        centred = frames.flatten(2).float().index_select(2, self.sources) - self.running_mean
        return torch.where(self.categorical, (centred == 0).float(), centred * self.running_scale)
