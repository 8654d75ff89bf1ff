"""A graph in ONNX Runtime, which reads and writes the memory of torch's tensors."""

import os
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from rlgames.nn.compiler.graph import Node, needed_by, node
from rlgames.nn.compiler.onnx_file import serialize

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this as it is imported.

import onnxruntime

ONLY_FATAL_ERRORS = 4


class Session:
    """Each `run` computes the outputs anew, from what the graph's memory then holds."""

    def __init__(self, outputs: Sequence[Node], threads: int) -> None:
        results = [torch.empty(each.shape, dtype=each.dtype) for each in outputs]
        written = [
            (node("Identity", [part], part.shape), place)
            for output, result in zip(outputs, results, strict=True)
            for part, place in _parts(output, result)
        ]
        outputs = [part for part, _ in written]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, ONLY_FATAL_ERRORS
        # Between runs, its threads would otherwise keep the cores from stepping the games.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if threads > 1:
            torch.set_num_threads(1)  # torch's idle threads would spin, and slow these down.
        self.session = onnxruntime.InferenceSession(
            serialize(outputs), options, ["CPUExecutionProvider"]
        )
        self.binding = self.session.io_binding()
        # ONNX Runtime gets only addresses, so the tensors are kept alive here.
        self.sources = {
            each.name: each.tensor for each in needed_by(outputs) if each.operator == "Memory"
        }
        for name, tensor in self.sources.items():
            assert tensor is not None
            self.binding.bind_input(name, *_place(tensor))
        for each, tensor in written:
            self.binding.bind_output(each.name, *_place(tensor))

        self.results = [each.numpy() for each in results]

    def run(self) -> list[Tensor]:
        self.session.run_with_iobinding(self.binding)
        # NumPy copies them, since torch would give up Python's lock and have to wait for it again.
        return [torch.from_numpy(each.copy()) for each in self.results]


def _parts(output: Node, result: Tensor) -> Iterator[tuple[Node, Tensor]]:
    """Nodes to compute straight into their parts of the result, which saves joining them."""
    if output.operator == "Reshape":
        yield from _parts(output.inputs[0], result.view(output.inputs[0].shape))
    elif output.operator == "Concat" and result.dim() == 1:
        places = result.split([part.shape[0] for part in output.inputs])
        for part, place in zip(output.inputs, places, strict=True):
            yield from _parts(part, place)
    else:
        yield output, result


def _place(tensor: Tensor) -> tuple[object, ...]:
    return "cpu", 0, tensor.numpy().dtype, tuple(tensor.shape), tensor.data_ptr()
