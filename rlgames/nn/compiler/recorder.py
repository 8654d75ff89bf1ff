"""Watches torch compute a function, and builds the graph that computes the same."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rlgames.nn.compiler.decompositions import decomposition
from rlgames.nn.compiler.graph import ONNX_TYPES, Node, constant, memory
from rlgames.nn.compiler.operators import OPERATORS

# These take numbers out of torch, where a graph could not follow what is done with them.
EXITS = (Tensor.numpy, Tensor.__array__, Tensor.tolist, Tensor.__dlpack__, Tensor.data_ptr)
SHAPE_OR_VALUE_FROM_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


class Recorder(TorchDispatchMode):
    """While it is `recording`, each operator runs as usual, and its result also gets a node.

    `impurity` says how the function may do more than compute its results in one fixed way, if it
    may. `obstacle` says what else could not be put in the graph. Neither stops the function.
    """

    def __init__(self) -> None:
        super().__init__()
        self.impurity = self.obstacle = ""
        # The nodes are listed by the memory that their tensors lie in, and by the view of it.
        self.nodes: dict[int, dict[tuple[Any, ...], Node]] = defaultdict(dict)
        # This keeps all results alive, so that no two of them lie in the same memory by chance.
        self.results: dict[int, Tensor] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch would spend seconds on importing its own compiler.

    @contextmanager
    def recording(self) -> Iterator[None]:
        with _Exits(self), self:
            yield

    def node_of(self, tensor: Tensor) -> Node:
        """The node of a result. Any other tensor, such as a weight, is read from its memory."""
        if not tensor.numel():
            return constant(tensor)
        known = self.nodes[_storage(tensor)]
        if _view(tensor) not in known:
            if _storage(tensor) in self.results or not tensor.is_contiguous():
                raise NotImplementedError
            known[_view(tensor)] = memory(tensor)
        return known[_view(tensor)]

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunction():  # What we do here is no part of the function.
            return self._run(operator, args, kwargs or {})

    def _run(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name, given = operator.overloadpacket.__name__, _tensors((args, kwargs))
        changed = _changed_by(operator, args, kwargs)
        if torch.Tag.nondeterministic_seeded in operator.tags:
            self.impurity = "draws random numbers"
        elif any(_storage(each) not in self.results for each in changed):
            self.impurity = "changes a tensor that it did not make"
        elif name == "convolution":
            self.obstacle = "has convolutions, which are faster there"
        elif SHAPE_OR_VALUE_FROM_DATA & set(operator.tags):
            self.impurity = "lets a tensor's values decide what it computes"

        result = operator(*args, **kwargs)
        if not (self.impurity or self.obstacle):
            try:
                self._translate(operator, args, kwargs, result, changed)
            except Exception:  # Whatever stops the translation, torch's own result is still good.
                self.obstacle = self.obstacle or f"uses {name} in a way that is not translated"
        inherited = set() if name == "lift_fresh" else {_storage(each) for each in given}
        for each in _tensors(result):
            if _storage(each) not in inherited:
                self.results[_storage(each)] = each
        return result

    def _translate(
        self, operator: Any, args: Any, kwargs: Any, result: Any, changed: list[Tensor]
    ) -> None:
        """Give each tensor of the result its node."""
        name, results = operator.overloadpacket.__name__, tree_leaves(result)
        if unknown := {each.dtype for each in _tensors(result)} - set(ONNX_TYPES):
            self.obstacle = f"computes in {str(unknown.pop()).removeprefix('torch.')}"
            return
        nodes: Any
        if name == "lift_fresh" or all(
            self.node_of(each).operator == "Constant" for each in _tensors((args, kwargs))
        ):
            nodes = [constant(each) for each in results]
        elif translation := OPERATORS.get(name.removesuffix("_")):
            node_args, node_kwargs = tree_map_only(Tensor, self.node_of, (args, kwargs))
            nodes = tree_leaves(translation(result, *node_args, **node_kwargs))
        else:
            if changed:  # An operator such as `lerp_` is decomposed as `lerp` is.
                operator = getattr(getattr(torch.ops.aten, name[:-1]), operator._overloadname)
            with self:
                parts = tree_leaves(decomposition(operator)(*args, **kwargs))
            nodes = [self.node_of(part) for part in parts]

        for each in changed:  # Any other view of its memory no longer holds what its node does.
            self.nodes[_storage(each)].clear()
        for each, node in zip(results, nodes, strict=True):
            if each is not None:
                if (node.shape, node.dtype) != (each.shape, each.dtype):
                    raise NotImplementedError
                self.nodes[_storage(each)].setdefault(_view(each), node)


class _Exits(TorchFunctionMode):
    """Tells the recorder of calls that read a tensor without any operator."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in EXITS:
            self.recorder.obstacle = self.recorder.obstacle or "computes outside torch"
        return function(*args, **(kwargs or {}))


def _changed_by(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    """The arguments that an operator writes to."""
    schema = operator._schema
    given = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
    if schema.name == "aten::native_batch_norm" and given["training"]:  # Its schema omits these.
        return _tensors([given["running_mean"], given["running_var"]])
    return _tensors([given.get(each.name) for each in schema.arguments if each.is_write])


def _tensors(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _view(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
