"""Where networks run, on how many threads, at what precision and in how much memory."""

import functools
import gc
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.core.frames import Inputs
from rlgames.core.learner import Task

Module = TypeVar("Module", bound=nn.Module)

_CORES = torch.get_num_threads()
# A forward pass of this many operations makes an update of about 4 ms on a CPU core. By our
# estimate, a GPU needs about as long merely to launch an update's kernels.
OPERATIONS_FOR_A_GPU = 5e7
LARGE_BYTES = 2e7

_log = logging.getLogger(__name__)

# glibc hands freed memory back to the system, and each pass of a network then faults it in again.
# It keeps twice the size of the largest block under 32 MiB that it has freed, so this frees one.
np.empty(31 * 2**20, np.uint8)


def use_threads(threads: int) -> None:
    """Let torch use this many threads, or every core for 0."""
    torch.set_num_threads(threads or _CORES)


def require_memory(size: int, what: str, setting: str) -> None:
    """Refuse to allocate `size` bytes for `what` if they are not free, and name the `setting`."""
    if size > LARGE_BYTES:
        gc.collect()  # A learner refers to itself, so an earlier one may still hold its memory.
    available = psutil.virtual_memory().available
    if size > available:
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB and {available / 1e9:.1f} GB are free; "
            f"lower {setting}"
        )


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Within it, denormal numbers count as 0.

    Adam's averages decay into such numbers, on which processors are many times slower.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def on_best_device(network: Module, task: Task, history: int, batch_size: int) -> Module:
    """Move a learner's network to the device on which its updates will be fastest."""
    space = task.observation_space

    def forward_pass() -> Tensor:
        frames = np.zeros((batch_size, history, *space.shape), space.dtype)
        inputs = Inputs(frames, np.zeros((batch_size, history), int), masks=None)
        return network(*tensors_for(network, inputs))

    return network.eval().to(choose_device(task.device, forward_pass))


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
    """Why the GPU cannot be used, if it cannot.

    `torch.cuda.is_available` is true even for a GPU that is full, or too old for this torch.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns of the same fault at length.
            _try_gpu()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def _try_gpu() -> None:
    """Use torch's own kernels, cuDNN and cuBLAS, since each supports its own range of GPUs."""
    ones = torch.ones(1, 1, 4, 4, device="cuda")
    (torch.conv2d(ones, ones[..., :1, :1]) @ ones).sum().item()


@torch.no_grad()
def _operations(work: Callable[[], object]) -> int:
    from torch.utils.flop_counter import FlopCounterMode  # This is slow to import.

    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def tensors_for(network: nn.Module, arrays: Any) -> Any:
    """An array as a tensor on the network's device, or a tuple with each of its arrays so."""
    return _as_tensors(arrays, next(network.parameters()).device)


def _as_tensors(arrays: Any, device: torch.device) -> Any:
    if isinstance(arrays, tuple):
        tensors = [_as_tensors(each, device) for each in arrays]
        return arrays._make(tensors) if hasattr(arrays, "_make") else tuple(tensors)
    return to_device(arrays, device) if isinstance(arrays, np.ndarray) else arrays


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    tensor = torch.as_tensor(values)
    if device.type == "cuda":  # Only a copy from pinned memory does not wait for a busy GPU.
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 instructions. Emulating them is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    if not hasattr(torch.cpu, "get_capabilities"):  # Older releases of torch lack it.
        return torch.cpu._is_avx512_bf16_supported()
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def precision(device: torch.device, bfloat16: bool) -> AbstractContextManager[object]:
    """Within it, layers compute in bfloat16 if that is asked for and the processor has it."""
    if bfloat16 and has_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
    return nullcontext()
