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
    The outputs of one entry must follow each other, with its categories rising by 1.
    """

    # These have a value for each entry that is read.
    entries: Tensor
    first_outputs: Tensor
    output_counts: Tensor
    categorical: Tensor
    # These have a value for each output. A category's mean is the category itself.
    running_mean: Tensor
    running_scale: Tensor

    def __init__(self, sources: np.ndarray, categories: np.ndarray) -> None:
        super().__init__()
        self.size, self.has_categories = len(sources), not np.isnan(categories).all()
        entries, firsts, counts = np.unique(sources, return_index=True, return_counts=True)
        fixed = {"entries": entries, "first_outputs": firsts, "output_counts": counts}
        for name, values in {**fixed, "categorical": ~np.isnan(categories[firsts])}.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.register_buffer("running_mean", torch.tensor(np.nan_to_num(categories)).float())
        self.register_buffer("running_scale", torch.ones(self.size))

    def calibrate(self, frames: Tensor) -> None:
        """Take the means and spreads from sample frames of the shape (samples, 1, entries).

        A spread is at least a tenth of the range, so that a rare flag's z-score stays within 10.
        An entry that never varied is divided by its own size, so that it stays near 0.
        """
        self.follow(frames, share=1)

    def follow(self, frames: Tensor, share: float) -> None:
        """As `calibrate`, but these frames are only that `share` of all so far."""
        numeric = self.first_outputs[~self.categorical]
        values = frames[:, 0, self.entries[~self.categorical]].double()
        old_mean, old_spread = self.running_mean[numeric], 1 / self.running_scale[numeric].double()
        new_mean, span = values.mean(0), values.amax(0) - values.amin(0)
        mean = (1 - share) * old_mean.double() + share * new_mean
        old_variance = old_spread.square() + (old_mean - mean).square()
        variance = (1 - share) * old_variance + share * (values - mean).square().mean(0)
        spread = torch.maximum(variance.sqrt(), span / 10)
        is_constant = (span == 0) & (share == 1)
        self.running_mean[numeric] = mean.float()
        self.running_scale[numeric] = (
            1 / spread.where(~is_constant, mean.abs().clamp(min=1)).float()
        )

    def forward(self, frames: Tensor) -> Tensor:
        values = frames.flatten(2).float().index_select(2, self.entries)
        if not self.has_categories:
            return (values - self.running_mean) * self.running_scale
        # Each entry sets one output. For a category, its distance from the first says which.
        centred = values - self.running_mean.index_select(0, self.first_outputs)
        offsets = centred.long().clamp(min=0).minimum(self.output_counts - 1)
        z_scores = centred * self.running_scale.index_select(0, self.first_outputs)
        outputs = torch.where(self.categorical, (centred == offsets).float(), z_scores)
        blank = values.new_zeros(*values.shape[:2], self.size)
        return blank.scatter(2, self.first_outputs + offsets, outputs)
