"""Where, on how many threads and at what precision networks run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from rlgames.core.errors import UserError

_CORES = torch.get_num_threads()
# A forward pass of this many operations makes an update of about 4 ms on a CPU core. By our
# estimate, a GPU needs about as long merely to launch an update's kernels.
OPERATIONS_FOR_A_GPU = 5e7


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


def choose_device(choice: str, forward_pass: Callable[[], object]) -> torch.device:
    """`auto` takes a GPU if there is one, and `forward_pass` is enough work for it."""
    if choice == "cuda" and not torch.cuda.is_available():
        raise UserError("device cuda needs a CUDA GPU and a CUDA build of torch; try --device cpu")
    if choice != "auto":
        return torch.device(choice)
    worthwhile = torch.cuda.is_available() and _operations(forward_pass) >= OPERATIONS_FOR_A_GPU
    return torch.device("cuda" if worthwhile else "cpu")


@torch.no_grad()
def _operations(work: Callable[[], object]) -> int:
    from torch.utils.flop_counter import FlopCounterMode  # slow to import

    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Only a copy from pinned memory lets the host go on while a GPU is still busy."""
    tensor = torch.as_tensor(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions for it. Emulated, bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
