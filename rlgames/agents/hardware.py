"""Where and on how many threads networks run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from rlgames.errors import UserError

_CORES = torch.get_num_threads()


def use_threads(threads: int) -> None:
    torch.set_num_threads(threads or _CORES)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Adam's averages decay into denormal numbers, on which processors are many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def choose_device(choice: str, network: nn.Module) -> torch.device:
    """`auto` takes a GPU for convolutions only: a small dense update is all launch overhead."""
    if choice == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda needs a CUDA GPU and a CUDA build of torch")
    convolutional = any(isinstance(module, nn.Conv2d) for module in network.modules())
    on_gpu = choice == "cuda" or (choice == "auto" and convolutional and torch.cuda.is_available())
    return torch.device("cuda" if on_gpu else "cpu")
