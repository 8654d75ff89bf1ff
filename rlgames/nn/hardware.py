"""Where, on how many threads and at what precision networks run."""

import functools
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from rlgames.core.errors import UserError

_CORES = torch.get_num_threads()
# A forward pass of this many operations makes an update of about 4 ms on a CPU core. By our
# estimate, a GPU needs about as long merely to launch an update's kernels.
OPERATIONS_FOR_A_GPU = 5e7

_log = logging.getLogger(__name__)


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
    """`auto` takes a GPU if one works, and `forward_pass` is enough work for it."""
    if choice == "cuda":
        if not torch.cuda.is_available():
            raise UserError(
                "device cuda needs a CUDA GPU and a CUDA build of torch; try --device cpu"
            )
        if fault := _gpu_fault():
            raise UserError(f"torch cannot use this GPU ({fault}); try --device cpu")
    if choice != "auto":
        return torch.device(choice)
    worthwhile = torch.cuda.is_available() and _operations(forward_pass) >= OPERATIONS_FOR_A_GPU
    if worthwhile and (fault := _gpu_fault()):
        _log.info(f"Using the CPU, because torch cannot use this GPU ({fault}).")
        return torch.device("cpu")
    return torch.device("cuda" if worthwhile else "cpu")


def _gpu_fault() -> str | None:
    """`is_available` holds even for a GPU that is full, or too old for this build of torch."""
    try:
        with warnings.catch_warnings(action="ignore"):  # a page on the same fault
            _try_gpu()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def _try_gpu() -> None:
    """torch's own kernels, cuDNN and cuBLAS each support their own range of GPUs."""
    ones = torch.ones(1, 1, 4, 4, device="cuda")
    (torch.conv2d(ones, ones[..., :1, :1]) @ ones).sum().item()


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


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions for it. Emulated, bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    if not hasattr(torch.cpu, "get_capabilities"):  # an older torch
        return torch.cpu._is_avx512_bf16_supported()
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def precision(device: torch.device, bfloat16: bool) -> AbstractContextManager[object]:
    """Within it, layers compute in bfloat16 if that is asked for and the processor has it."""
    if bfloat16 and has_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
    return nullcontext()
