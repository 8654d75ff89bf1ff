"""A row of floats that a kernel holds in vector registers, on any processor that LLVM knows.

numba makes no fused multiply-adds without fastmath, and does not keep a tile of sums in registers.
These functions work only inside kernels, on C-contiguous float32 rows, and check no index.
"""

from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16  # This fills two registers.
intrinsic: Any = extending.intrinsic  # A kernel calls an intrinsic without its first parameter.
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("vector")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, (array, *index) = signature.args[0], arguments[:3]
    matrix = context.make_array(kind)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, kind, matrix, index)
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + WIDTH]`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _vector(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any, floor: Any) -> Any:
    """`matrix[row, column : column + WIDTH] = maximum(vector, floor)`, which keeps NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, lowest = arguments[3], _spread(builder, arguments[4])
        values = builder.select(builder.fcmp_ordered("<", values, lowest), lowest, values)
        builder.store(values, _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _vector, types.float32), emit


@intrinsic
def multiply_add(_: Any, factor: Any, vector: Any, total: Any) -> Any:
    """`factor * vector + total`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32")
        return builder.call(fused, [_spread(builder, arguments[0]), *arguments[1:]])

    return _vector(types.float32, _vector, _vector), emit
