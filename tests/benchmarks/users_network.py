"""The network that docs/extending.md gives as a user's own."""

import numpy as np
import torch


def small_network(shape, outputs):
    return torch.nn.Sequential(
        torch.nn.Flatten(),
        torch.nn.Linear(int(np.prod(shape)), 64),
        torch.nn.Tanh(),
        torch.nn.Linear(64, outputs),
    )
