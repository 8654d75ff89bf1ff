"""The ONNX form of torch's basic operators.

A translation is given the result that torch computed, for its shape and type, and then the
operator's own arguments with a `Node` in place of each tensor. An operator that is missing here is
first broken down into simpler ones, by `decompositions.py`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from rlgames.nn.compiler.graph import (
    Node,
    cast,
    constant,
    elementwise,
    expand,
    integers,
    matrix_product,
    node,
    permute,
    reshape,
    squeeze,
)

Translation = Callable[..., Node | Sequence[Node]]
Function = TypeVar("Function", bound=Translation)
Operand = Node | float
Axes = int | Sequence[int] | None

OPERATORS: dict[str, Translation] = {}


def translates(*names: str) -> Callable[[Function], Function]:
    def register(translation: Function) -> Function:
        OPERATORS.update(dict.fromkeys(names, translation))
        return translation

    return register


# These operators move entries about, or change their type.


@translates("view", "_unsafe_view", "squeeze", "unsqueeze", "alias", "detach", "clone", "_to_copy")
def _same_entries(result: Tensor, value: Node, *arguments: Any, **options: Any) -> Node:
    if any(isinstance(each, torch.dtype) for each in arguments):
        raise NotImplementedError  # This kind of `view` reads the same bits as another type.
    return reshape(cast(value, result.dtype), result.shape)


@translates("ones_like", "zeros_like", "full_like", "new_ones", "new_zeros", "new_full")
@translates("empty_like", "new_empty", "zero")
def _filled(result: Tensor, *arguments: Any, **options: Any) -> Node:
    return constant(result)


@translates("expand")
def _expand(result: Tensor, value: Node, size: Sequence[int], implicit: bool = False) -> Node:
    return expand(value, result.shape)


@translates("copy")
def _copy(result: Tensor, replaced: Node, source: Node, non_blocking: bool = False) -> Node:
    return expand(cast(source, result.dtype), result.shape)


@translates("flip")
def _flip(result: Tensor, value: Node, dims: Sequence[int]) -> Node:
    for dim in dims:
        value = _index_select(result, value, dim, integers(range(value.shape[dim])[::-1]))
    return value


@translates("permute")
def _permute(result: Tensor, value: Node, order: Sequence[int]) -> Node:
    return permute(value, order)


@translates("t", "transpose")
def _transpose(result: Tensor, value: Node, first: int = 0, second: int = -1) -> Node:
    order = list(range(result.dim()))
    order[first], order[second] = order[second], order[first]
    return permute(value, order)


@translates("slice")
def _slice(
    result: Tensor,
    value: Node,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Node:
    bounds = slice(start, end, step).indices(value.shape[dim])
    if (length := len(range(*bounds))) == value.shape[dim]:
        return value
    shape = list(value.shape)
    shape[dim] = length
    return node("Slice", [value, *(integers([n]) for n in (*bounds[:2], dim, step))], shape)


@translates("select")
def _select(result: Tensor, value: Node, dim: int, index: int) -> Node:
    index %= value.shape[dim]
    return reshape(_slice(result, value, dim, index, index + 1), result.shape)


@translates("cat")
def _concatenate(result: Tensor, values: Sequence[Node], dim: int = 0) -> Node:
    parts = [cast(each, result.dtype) for each in values if math.prod(each.shape)]
    return parts[0] if len(parts) == 1 else node("Concat", parts, result.shape, axis=dim)


@translates("index_select")
def _index_select(result: Tensor, value: Node, dim: int, index: Node) -> Node:
    return node("Gather", [value, index], result.shape, axis=dim)


def _squeezed_axis(value: Node, axis: int) -> int:
    """The place of an axis after those of length 1 have been dropped."""
    return len(squeeze(value.shape[: axis % len(value.shape)]))


def _by_index(
    operator: str, result: Tensor, dim: int, value: Node, *others: Node, **attributes: Any
) -> Node:
    """Gather from the value or scatter into it, along an axis."""
    dim %= len(value.shape)
    kept = [axis for axis, length in enumerate(value.shape) if length != 1 or axis == dim]
    inputs = [reshape(each, [each.shape[axis] for axis in kept]) for each in (value, *others)]
    shape = [result.shape[axis] for axis in kept]
    return reshape(node(operator, inputs, shape, axis=kept.index(dim), **attributes), result.shape)


@translates("gather")
def _gather(result: Tensor, value: Node, dim: int, index: Node, sparse_grad: bool = False) -> Node:
    return _by_index("GatherElements", result, dim, value, index)


def _scatter(
    reduction: str, result: Tensor, value: Node, dim: int, index: Node, source: Operand
) -> Node:
    source = expand(cast(source, value.dtype), index.shape)
    return _by_index("ScatterElements", result, dim, value, index, source, reduction=reduction)


OPERATORS |= {"scatter": partial(_scatter, "none"), "scatter_add": partial(_scatter, "add")}


# These work on each entry by itself.


def _in_type_of_result(operator: str, result: Tensor, *operands: Operand) -> Node:
    return elementwise(operator, *(cast(each, result.dtype) for each in operands))


OPERATORS |= {
    name: partial(_in_type_of_result, name.capitalize())
    for name in (
        *("abs", "ceil", "cos", "div", "erf", "exp", "floor", "log", "mul", "neg", "reciprocal"),
        *("relu", "round", "sigmoid", "sign", "sin", "sqrt", "tanh"),
    )
} | {
    name: partial(_in_type_of_result, operator)
    for name, operator in {
        "maximum": "Max",
        "minimum": "Min",
        "remainder": "Mod",
        # ONNX Runtime takes these only for booleans, and refuses a graph that has any others.
        "bitwise_and": "And",
        "bitwise_or": "Or",
        "bitwise_not": "Not",
        "logical_and": "And",
        "logical_or": "Or",
        "logical_not": "Not",
    }.items()
}


def _add(operator: str, result: Tensor, left: Operand, right: Operand, alpha: float = 1) -> Node:
    if alpha != 1:
        right = _in_type_of_result("Mul", result, right, alpha)
    return _in_type_of_result(operator, result, left, right)


OPERATORS |= {"add": partial(_add, "Add"), "sub": partial(_add, "Sub")}


@translates("pow")
def _power(result: Tensor, base: Operand, exponent: Operand) -> Node:
    if exponent == 1:
        return cast(base, result.dtype)
    if exponent == 2:
        return _in_type_of_result("Mul", result, base, base)
    return _in_type_of_result("Pow", result, base, exponent)


@translates("clamp")
def _clamp(
    result: Tensor, value: Node, min: Operand | None = None, max: Operand | None = None
) -> Node:
    for operator, bound in (("Max", min), ("Min", max)):
        if bound is not None:
            value = _in_type_of_result(operator, result, value, bound)
    return value


def _compare(operator: str, result: Tensor, left: Node, right: Operand) -> Node:
    operands = [
        torch.empty(each.shape, dtype=each.dtype) if isinstance(each, Node) else each
        for each in (left, right)
    ]
    dtype = torch.result_type(*operands)  # type: ignore[arg-type]
    if not dtype.is_floating_point:
        dtype = torch.int64  # ONNX Runtime cannot compare some of the smaller integers.
    return elementwise(operator, cast(left, dtype), cast(right, dtype), dtype=torch.bool)


OPERATORS |= {
    "eq": partial(_compare, "Equal"),
    "lt": partial(_compare, "Less"),
    "le": partial(_compare, "LessOrEqual"),
    "gt": partial(_compare, "Greater"),
    "ge": partial(_compare, "GreaterOrEqual"),
}


@translates("where")
def _where(result: Tensor, condition: Node, if_true: Operand, if_false: Operand) -> Node:
    if condition.operator == "Not":
        condition, if_true, if_false = condition.inputs[0], if_false, if_true
    choices = cast(if_true, result.dtype), cast(if_false, result.dtype)
    return expand(elementwise("Where", condition, *choices), result.shape)


@translates("masked_fill")
def _masked_fill(result: Tensor, value: Node, mask: Node, filling: Operand) -> Node:
    return _where(result, mask, filling, value)


@translates("threshold_backward")
def _relu_backward(result: Tensor, gradient: Node, value: Node, threshold: float) -> Node:
    """A hard sigmoid this steep is a step from 0 to 1, and is five times faster than `Where`."""
    if threshold:
        value = _in_type_of_result("Sub", result, value, threshold)
    return elementwise("Mul", gradient, elementwise("HardSigmoid", value, alpha=1e38, beta=0.0))


# These combine entries along some axes.


def _reduce(
    operator: str,
    result: Tensor,
    value: Node,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Node:
    rank = len(value.shape)
    given = {axis % rank for axis in ([dim] if isinstance(dim, int) else dim or range(rank))}
    axes = [_squeezed_axis(value, axis) for axis in sorted(given) if value.shape[axis] != 1]
    value = reshape(cast(value, result.dtype), squeeze(value.shape))
    count = math.prod(value.shape[axis] for axis in axes)
    if count == 1:
        return reshape(value, result.shape)
    is_over_batch = axes[-1] == len(axes) - 1 and result.numel() > 1
    if operator == "ReduceSum" and is_over_batch and result.dtype == torch.float32:
        # A product with ones does this six times faster. Each bias's gradient needs one.
        rows = reshape(value, (count, result.numel()))
        return reshape(matrix_product(constant(torch.ones(1, count)), rows), result.shape)
    shape = [1 if axis in axes else length for axis, length in enumerate(value.shape)]
    return reshape(node(operator, [value, integers(axes)], shape), result.shape)


OPERATORS |= {
    "sum": partial(_reduce, "ReduceSum"),
    "mean": partial(_reduce, "ReduceMean"),
    "amax": partial(_reduce, "ReduceMax"),
    "amin": partial(_reduce, "ReduceMin"),
}


def _find(operator: str, result: Tensor, value: Node, dim: int, keepdim: bool = False) -> Node:
    attributes = {"axis": dim, "keepdims": int(keepdim)}
    return Node(operator, [value], tuple(result.shape), torch.int64, attributes)


OPERATORS |= {"argmax": partial(_find, "ArgMax"), "argmin": partial(_find, "ArgMin")}


def _softmax(operator: str, result: Tensor, value: Node, dim: int, half_to_float: bool) -> Node:
    return node(operator, [value], result.shape, axis=dim)


OPERATORS |= {
    "_softmax": partial(_softmax, "Softmax"),
    "_log_softmax": partial(_softmax, "LogSoftmax"),
}


@translates("cumsum")
def _running_sum(result: Tensor, value: Node, dim: int, dtype: torch.dtype | None = None) -> Node:
    return node("CumSum", [cast(value, result.dtype), constant(dim)], result.shape)


@translates("mm")
def _matrix_product(result: Tensor, left: Node, right: Node) -> Node:
    return matrix_product(left, right)


@translates("addmm")
def _linear(
    result: Tensor, bias: Node, left: Node, right: Node, beta: float = 1, alpha: float = 1
) -> Node:
    product = matrix_product(left, right, bias)
    product.attributes |= {"alpha": float(alpha), "beta": float(beta)}
    return product


@translates("bmm")
def _batched_product(result: Tensor, left: Node, right: Node) -> Node:
    return node("MatMul", [left, right], result.shape)


@translates("native_layer_norm")
def _layer_norm(
    results: Sequence[Tensor],
    value: Node,
    shape: Sequence[int],
    weight: Node | None,
    bias: Node | None,
    epsilon: float,
) -> list[Node]:
    """The results are the output, each row's mean, and the inverse of its standard deviation."""
    inputs = [value, weight or constant(torch.ones(shape)), bias or constant(torch.zeros(shape))]
    output = node("LayerNormalization", inputs, value.shape, axis=-len(shape), epsilon=epsilon)
    return [output, *(node("Extra", [output], results[n].shape, place=n) for n in (1, 2))]
