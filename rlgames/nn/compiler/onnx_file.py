"""A graph as the bytes of an ONNX model, which is a protocol buffer laid out by `onnx.proto`.

The package `onnx` could write it. But it takes half a second to import, and needs a newer protobuf
than Unity's client allows.
"""

import struct
from collections.abc import Sequence
from typing import Any

import torch

from rlgames.nn.compiler.graph import ONNX_TYPES, Node, needed_by

OPSET, IR_VERSION = 18, 9


def serialize(outputs: Sequence[Node]) -> bytes:
    """The model that computes the outputs. Its inputs are the "Memory" nodes."""
    nodes = needed_by(outputs)
    extras = [each for each in nodes if each.operator == "Extra"]
    steps = [each for each in nodes if each.inputs and each.operator != "Extra"]
    graph = _message(
        node=(1, *(_step(each, extras) for each in steps)),
        name=(2, "traced"),
        initializer=(5, *(_constant(each) for each in nodes if each.operator == "Constant")),
        input=(11, *(_declaration(each) for each in nodes if each.operator == "Memory")),
        output=(12, *map(_declaration, outputs)),
    )
    opset = _message(version=(2, OPSET))
    return _message(ir_version=(1, IR_VERSION), graph=(7, graph), opset_import=(8, opset))


def _step(node: Node, extras: list[Node]) -> bytes:
    further = {each.attributes["place"]: each.name for each in extras if each.inputs[0] is node}
    results = [further.get(place + 1, "") for place in range(max(further, default=0))]
    return _message(
        input=(1, *(each.name for each in node.inputs)),
        output=(2, node.name, *results),
        op_type=(4, node.operator),
        attribute=(5, *(_attribute(*each) for each in node.attributes.items())),
    )


def _attribute(name: str, value: str | int | float | list[int]) -> bytes:
    number, kind = {float: (2, 1), int: (3, 2), str: (4, 3), list: (8, 7)}[type(value)]
    values = value if isinstance(value, list) else [value]
    return _message(name=(1, name), value=(number, *values), type=(20, kind))


def _constant(node: Node) -> bytes:
    assert isinstance(node.tensor, torch.Tensor)
    return _message(
        dims=(1, *node.shape),
        data_type=(2, ONNX_TYPES[node.dtype]),
        name=(8, node.name),
        raw_data=(9, node.tensor.numpy().tobytes()),
    )


def _declaration(node: Node) -> bytes:
    shape = _message(dim=(1, *(_message(dim_value=(1, size)) for size in node.shape)))
    tensor_type = _message(elem_type=(1, ONNX_TYPES[node.dtype]), shape=(2, shape))
    return _message(name=(1, node.name), type=(2, _message(tensor_type=(1, tensor_type))))


def _message(**fields: tuple[Any, ...]) -> bytes:
    """Each field is given as its number, followed by its values. Its name is for the reader."""
    return b"".join(_field(number, each) for number, *values in fields.values() for each in values)


def _field(number: int, value: bytes | str | int | float) -> bytes:
    """The field's number and kind of encoding, and then its value."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    """Seven bits in each byte, from the lowest. The eighth bit says that more follow."""
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)
