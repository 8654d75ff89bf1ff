"""A computation as a graph of ONNX operators.

Every node costs time when the graph runs. So the functions that build nodes look at what they are
given, and leave out steps that would undo each other.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

# These are the codes of `TensorProto.DataType`. ONNX Runtime does not compute in bfloat16 on a CPU.
ONNX_TYPES = {
    torch.float32: 1,
    torch.uint8: 2,
    torch.int8: 3,
    torch.int16: 5,
    torch.int32: 6,
    torch.int64: 7,
    torch.bool: 9,
    torch.float16: 10,
    torch.float64: 11,
}

Shape = tuple[int, ...]


@dataclass(eq=False)
class Node:
    """An ONNX operator and its result, or one of three other things that have a value.

    A "Memory" reads `tensor` each time that the graph runs, and a "Constant" holds it for good.
    An "Extra" is a further result of its one input, for an operator that has several.
    """

    operator: str
    inputs: Sequence["Node"]
    shape: Shape
    dtype: torch.dtype
    attributes: dict[str, Any] = field(default_factory=dict)
    tensor: Tensor | None = None
    number: int = field(default_factory=itertools.count().__next__)  # in the order of creation

    @property
    def name(self) -> str:
        return f"{self.operator}{self.number}"


def node(operator: str, inputs: Sequence[Node], shape: Sequence[int], **attributes: Any) -> Node:
    """An operator whose result has the type of its first input."""
    return Node(operator, inputs, tuple(shape), inputs[0].dtype, attributes)


def memory(tensor: Tensor) -> Node:
    return Node("Memory", (), tuple(tensor.shape), tensor.dtype, tensor=tensor.detach())


def constant(value: Any, dtype: torch.dtype | None = None) -> Node:
    tensor = torch.as_tensor(value, dtype=dtype).detach().clone()
    return Node("Constant", (), tuple(tensor.shape), tensor.dtype, tensor=tensor)


def integers(values: Sequence[int]) -> Node:
    return constant(list(values), torch.int64)


def cast(value: Node | float, dtype: torch.dtype) -> Node:
    if not isinstance(value, Node):
        return constant(value, dtype)
    if value.dtype == dtype:
        return value
    if value.operator == "Reshape":
        return reshape(cast(value.inputs[0], dtype), value.shape)
    return Node("Cast", [value], value.shape, dtype, {"to": ONNX_TYPES[dtype]})


def reshape(value: Node, shape: Sequence[int]) -> Node:
    if value.operator == "Reshape":
        value = value.inputs[0]
    if value.shape == tuple(shape):
        return value
    return node("Reshape", [value, integers(shape)], shape)


def expand(value: Node, shape: Sequence[int]) -> Node:
    if math.prod(value.shape) == math.prod(shape):
        return reshape(value, shape)
    return node("Expand", [value, integers(shape)], shape)


def permute(value: Node, order: Sequence[int]) -> Node:
    order = [axis % len(order) for axis in order]
    if value.operator == "Transpose":
        value, order = value.inputs[0], [value.attributes["perm"][axis] for axis in order]
    shape = tuple(value.shape[axis] for axis in order)
    moved = [axis for axis in order if value.shape[axis] != 1]
    if moved == sorted(moved):
        return reshape(value, shape)
    order = [sorted(moved).index(axis) for axis in moved]
    moved_value = node(
        "Transpose", [reshape(value, squeeze(value.shape))], squeeze(shape), perm=order
    )
    return reshape(moved_value, shape)


def elementwise(
    operator: str, *inputs: Node, dtype: torch.dtype | None = None, **attributes: Any
) -> Node:
    """An operator that broadcasts its inputs itself, so that none has to be expanded first."""
    shape = np.broadcast_shapes(*(each.shape for each in inputs))
    compact = [each.inputs[0] if each.operator == "Expand" else each for each in inputs]
    compact_shape = np.broadcast_shapes(*(each.shape for each in compact))
    squeezed = [squeeze_like(each, compact_shape) for each in compact]
    result = Node(operator, squeezed, squeeze(compact_shape), dtype or inputs[-1].dtype, attributes)
    return expand(reshape(result, compact_shape), shape)


def squeeze(shape: Shape) -> Shape:
    """Operators work without axes of length 1. Most steps that add or drop one then cancel out."""
    return tuple(length for length in shape if length != 1)


def squeeze_like(value: Node, shape: Shape) -> Node:
    """Drop the axes that have length 1 in `shape`, to which the value broadcasts."""
    pairs = zip(value.shape, shape[len(shape) - len(value.shape) :], strict=True)
    return reshape(value, [length for length, full in pairs if full != 1])


def matrix_product(left: Node, right: Node, bias: Node | None = None) -> Node:
    """`left @ right + bias` for two matrices. It reads a transposed one without copying it."""
    inputs, attributes = [left, right], {}
    for place, flag in enumerate(("transA", "transB")):
        if inputs[place].operator == "Transpose":
            inputs[place], attributes[flag] = inputs[place].inputs[0], 1
    shape = left.shape[0], right.shape[1]
    return node("Gemm", [*inputs, bias] if bias else inputs, shape, **attributes)


def needed_by(outputs: Sequence[Node]) -> list[Node]:
    """The nodes on which the outputs depend, with each after its own inputs."""
    found, waiting = set[Node](), list(outputs)
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += each.inputs
    return sorted(found, key=lambda each: each.number)
