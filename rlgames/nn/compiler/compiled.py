"""A function of tensors that runs in ONNX Runtime where it can, and in torch otherwise."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from rlgames.nn.compiler.purity import Assumptions
from rlgames.nn.hardware import tensors_for
from rlgames.nn.parameters import seeded

if TYPE_CHECKING:
    from rlgames.nn.compiler.session import Session

# Every so many calls of a graph, and in its first two, torch computes the results as well.
CHECK_EVERY = 1024
# Rounding can tip a ReLU or a tie the other way, which moves a gradient by far more than rounding.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 0.01, 1e-4

_log = logging.getLogger(__name__)


@dataclass
class _Program:
    """The function's graph for arguments of one shape."""

    session: "Session"
    arguments: list[np.ndarray]  # the memory from which the session reads each argument
    assumptions: Assumptions
    calls: int = 1
    is_in_doubt: bool = False  # whether its latest results differed from torch's


class Compiled:
    """Calls `function`, which takes tensors and returns a sequence of tensors.

    It is given NumPy arrays in place of the tensors, perhaps within named tuples. Any other
    argument must be hashable, and gets a graph for each of its values.

    `network` decides the device. Whenever torch runs the function, it does so within `context()`.
    If there is a `title`, such as "The update", the log says where the function runs.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        network: nn.Module,
        enabled: bool = True,
        context: Callable[[], AbstractContextManager[Any]] = nullcontext,
        threads: int = 1,
        title: str = "",
    ) -> None:
        self.function, self.network, self.context = function, network, context
        self.threads, self.title = threads, title
        self.programs: dict[tuple[Any, ...], _Program] = {}
        # This is true once a call is known to have read only tensors, and to have changed nothing.
        self.is_pure = False
        self.uses_torch = not enabled or not next(network.parameters()).is_cpu

    def __call__(self, *arguments: Any, key: np.uint64 | None = None) -> Sequence[Tensor]:
        """Layers such as dropout draw from `key`."""
        if self.uses_torch:
            return self._in_torch(arguments, key)
        arrays: list[np.ndarray] = []
        signature = _signature(arguments, arrays)
        program = self.programs.get(signature)
        if program is None:
            return self._compile(signature, arguments, key)
        if name := program.assumptions.broken():
            self._give_up(f"reads `{name}`, which changes", is_pure=False)
            return self._in_torch(arguments, key)

        for memory, array in zip(program.arguments, arrays, strict=True):
            memory[...] = array
        results = program.session.run()
        program.calls += 1
        if program.calls == 2 or program.is_in_doubt:
            program.is_in_doubt = False
            return self._checked(results, self._in_torch(arguments, key))
        if program.calls % CHECK_EVERY == 2:
            # Among a long run's checks, one may meet an unlucky tie. A real fault shows again.
            program.is_in_doubt = not all(map(_agree, results, self._in_torch(arguments, key)))
        return results

    def _in_torch(self, arguments: tuple[Any, ...], key: np.uint64 | None) -> Sequence[Tensor]:
        with self._surroundings(key):
            results = self.function(*tensors_for(self.network, arguments))
        return [each.detach() for each in results]

    @contextmanager
    def _surroundings(self, key: np.uint64 | None) -> Iterator[None]:
        # A pure function may be running in the background, and must leave torch's generator alone.
        with self.context(), nullcontext() if key is None or self.is_pure else seeded(key):
            yield

    def _compile(
        self, signature: tuple[Any, ...], arguments: tuple[Any, ...], key: np.uint64 | None
    ) -> Sequence[Tensor]:
        """Call the function in torch while recording it, and try to run the graph of that call."""
        from rlgames.nn.compiler.recorder import Recorder  # These are slow to import.
        from rlgames.nn.compiler.session import Session

        arguments = tree_map_only(np.ndarray, lambda array: array.copy(), arguments)
        tensors = tensors_for(self.network, arguments)
        recorder, assumptions = Recorder(), Assumptions()
        with self._surroundings(key), recorder.recording():
            results = assumptions.watch(self.function, *tensors)
        results = [each.detach() for each in results]

        if name := assumptions.unknowable or assumptions.broken():
            self._give_up(f"reads `{name}`, which may change", is_pure=False)
        elif reason := recorder.impurity or recorder.obstacle:
            self._give_up(reason, is_pure=not recorder.impurity)
        else:
            try:
                session = Session([recorder.node_of(each) for each in results], self.threads)
                found = session.run()
            except Exception:  # ONNX Runtime's errors have no base class of their own.
                self._give_up("has an operation that ONNX Runtime lacks", is_pure=True)
                return results
            arrays: list[np.ndarray] = []
            _signature(arguments, arrays)
            self.programs[signature], self.is_pure = _Program(session, arrays, assumptions), True
            results = self._checked(found, results)
            if self.title and len(self.programs) == 1:
                _log.info(f"{self.title} runs in ONNX Runtime, and is checked against torch.")
        return results

    def _checked(self, found: Sequence[Tensor], expected: Sequence[Tensor]) -> Sequence[Tensor]:
        """The graph's results if they agree with torch's, so that a check never changes a run."""
        if all(map(_agree, found, expected)):
            return found
        self._give_up("gave other results in ONNX Runtime", is_pure=False)
        return expected

    def _give_up(self, reason: str, is_pure: bool) -> None:
        self.uses_torch, self.is_pure = True, is_pure
        self.programs.clear()
        if self.title:
            _log.info(f"{self.title} runs in torch, because it {reason}.")


def _signature(values: tuple[Any, ...], arrays: list[np.ndarray]) -> tuple[Any, ...]:
    """All that a graph depends on in these arguments. Their arrays are appended to `arrays`."""
    parts = []
    for each in values:
        if isinstance(each, np.ndarray):
            arrays.append(each)
            parts.append((each.shape, each.dtype))
        else:
            parts.append(_signature(each, arrays) if isinstance(each, tuple) else each)
    return tuple(parts)


def _agree(found: Tensor, expected: Tensor) -> bool:
    found, expected = found.double(), expected.double()
    finite = expected.isfinite()
    if not torch.equal(found.isfinite(), finite):
        return False
    error, size = (found - expected)[finite].norm(), expected[finite].norm()
    return bool(error <= RELATIVE_TOLERANCE * size + ABSOLUTE_TOLERANCE)
