"""Operators from `torch.library`, as steps of a plan that call back into Python."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch._higher_order_ops import auto_functionalize
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from braze import _core, ops
from braze._core import Tensor
from braze._layout import inverse, is_dense, memory_order
from braze._nodes import EXTRA_INPUTS, example, is_integer, is_view, is_write, resolve
from braze._segment import take_over
from braze._symbolic import compute
from braze._tracer import Recipe, Tracer

# AOTAutograd wraps an operator that mutates. These run it, and with an empty second argument they copy nothing.
_WRAPPERS = {
    auto_functionalize.auto_functionalized: auto_functionalize.auto_functionalized_dense,
    auto_functionalize.auto_functionalized_v2: auto_functionalize.auto_functionalized_v2_dense,
}
# Without this, as in PyTorch 2.11, an operator could keep the plan's memory, and so it is given copies.
_CAN_MOVE_STORAGE = hasattr(torch.UntypedStorage, "_swap_data_ptr_")


def exists(node: Node) -> bool:
    operator = node.args[0] if node.target in _WRAPPERS else node.target
    return isinstance(operator, OpOverload) and operator._defined_in_python and not is_view(node) and not is_write(node)


def choose(node: Node) -> Recipe | str:
    results, structure = tree_flatten(example(node))
    if not all(each is None or isinstance(each, torch.Tensor) for each in results):
        return "it gives a number"
    if any(has_free_unbacked_symbols(each) for each in results if each is not None):
        return "a size that it gives depends on values"
    inputs = node.all_input_nodes
    mutated = _mutated_arguments(node)
    if any(not is_dense(example(each)) or example(each).storage_offset() != 0 for each in mutated):
        return "it writes to a tensor that is only a part of its storage"
    made = [each for each in results if each is not None]
    made = made[: len(made) - len(mutated)]
    shapes = [compute(node.graph, map(each.size, memory_order(each)), node) for each in made]
    node.meta[EXTRA_INPUTS] = [each for each in tree_leaves(shapes) if isinstance(each, Node)]
    name = str(node.args[0] if node.target in _WRAPPERS else node.target)
    kernel = _Kernel(node, made, mutated)

    def run(tracer: Tracer, _node: Node) -> Any:
        given = [_in_memory_order(tracer.value(each), each) for each in inputs]
        models = [
            ops.empty(resolve(shape, tracer.value), dtype=each.dtype) for shape, each in zip(shapes, made, strict=True)
        ]
        outputs = _core.call_back(name, kernel, given, list(map(inputs.index, mutated)), models)
        outputs += [given[inputs.index(each)] for each in mutated]
        leaves = [
            None if each is None else ops.permute(outputs.pop(0), inverse(memory_order(each))) for each in results
        ]
        return tree_unflatten(leaves, structure)

    return Recipe(run, calls_back=True)


def _mutated_arguments(node: Node) -> list[Node]:
    if node.target is auto_functionalize.auto_functionalized:
        written = [node.kwargs[name] for name in auto_functionalize.get_mutable_args(node.args[0])[0]]
    else:
        written = node.kwargs.get("_all_bases", [])
    return [each for each in tree_leaves(written) if each is not None]


def _in_memory_order(value: Any, node: Node) -> Tensor:
    """A dense copy, with its dimensions in the order that they had in memory. A number travels as a tensor."""
    if isinstance(example(node), torch.Tensor):
        return ops.clone(ops.permute(value, memory_order(example(node))))
    if isinstance(example(node), torch.SymBool | bool):
        return ops.full([], value, dtype=torch.bool)
    return ops.full([], value, dtype=torch.int64 if is_integer(node) else torch.float64)


class _Kernel:
    def __init__(self, node: Node, made: list[torch.Tensor], mutated: list[Node]) -> None:
        self._function: Callable[..., Any] = node.target
        self._args, self._kwargs = node.args, node.kwargs
        if node.target in _WRAPPERS:
            self._function, self._args = partial(_WRAPPERS[node.target], node.args[0], ()), ()
        self._inputs = {
            each: inverse(memory_order(example(each))) if isinstance(example(each), torch.Tensor) else None
            for each in node.all_input_nodes
        }
        self._output_orders = list(map(memory_order, made))
        self._mutated = list(map(node.all_input_nodes.index, mutated))

    def __call__(self, inputs: list[object], outputs: list[object]) -> None:
        if not _CAN_MOVE_STORAGE:
            return self._run_on_copies(list(map(take_over, inputs)), outputs)
        storages: list[torch.UntypedStorage] = []
        try:
            self._run(map(take_over, inputs), outputs, storages)
        finally:
            # The memory is the plan's, so a tensor that the operator has kept moves to memory of its own.
            for storage in storages:
                if torch._C._storage_Use_Count(storage._cdata) > 1:
                    storage._swap_data_ptr_(storage.clone())

    def _run_on_copies(self, inputs: list[torch.Tensor], outputs: list[object]) -> None:
        copies = [each.clone() for each in inputs]
        self._run(copies, outputs, [])
        for position in self._mutated:
            inputs[position].copy_(copies[position])

    def _run(self, inputs: Iterable[torch.Tensor], outputs: list[object], storages: list[torch.UntypedStorage]) -> None:
        values = {}
        for (node, order), tensor in zip(self._inputs.items(), inputs, strict=True):
            storages.append(tensor.untyped_storage())
            values[node] = tensor.item() if order is None else tensor.permute(order)
        results = self._function(*resolve(self._args, values.get), **resolve(self._kwargs, values.get))
        tensors = [each for each in tree_leaves(results) if each is not None]
        for output, order, result in zip(map(take_over, outputs), self._output_orders, tensors, strict=False):
            promised = output.permute(inverse(order))
            if (result.dtype, result.shape) != (promised.dtype, promised.shape):
                raise _core.Error(
                    f"an operator gives {result.dtype}{list(result.shape)}, "
                    f"and its fake implementation {promised.dtype}{list(promised.shape)}"
                )
            promised.copy_(result)
