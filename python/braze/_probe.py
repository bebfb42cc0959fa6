"""Finds out whether a recipe serves a node, by tracing that node alone."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from braze import _devices, ops
from braze._core import Error, Function, Generator, Tensor
from braze._nodes import example, inputs_of, is_integer, is_write, items_of
from braze._segment import export, in_calling_order
from braze._symbolic import has_hint, hint
from braze._tracer import Recipe, Tracer

_DTYPES = frozenset(
    {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
    | {torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128}
)

ITEM = Recipe(lambda tracer, node: tracer.value(node.args[0])[node.args[1]])


class _Traced(Exception):
    """Ends a trace before it is compiled."""


def object_to_values(node: Node) -> str | None:
    """Why Braze cannot hold what the node takes or gives, if so."""
    for value in tree_leaves([example(each) for each in (*node.all_input_nodes, *(items_of(node) or [node]))]):
        if not isinstance(value, torch.Tensor):
            continue
        if value.dtype not in _DTYPES:
            return f"Braze has no {value.dtype}"
        if not _devices.is_supported(value.device):
            return f"Braze does not run on {value.device.type}"
        if value.layout != torch.strided or value.is_nested:
            return "Braze has only strided tensors"
    if is_write(node) and _is_negated_or_conjugate(example(node)):
        return "Braze has no negated or conjugate views"
    return "its tensors are on several devices" if len(_devices.devices_of(node)) > 1 else None


def _is_negated_or_conjugate(value: Any) -> bool:
    """One that is only read crosses as a copy of its values."""
    return isinstance(value, torch.Tensor) and (value.is_neg() or value.is_conj())


def object_to_recipe(node: Node, recipe: Recipe, constants: dict[Node, Any], trusts_sizes: bool = False) -> str | None:
    """Why the recipe does not serve, if so. The inputs in `constants` have those values.

    Sizes that depend on values are guessed here, and need not agree. `trusts_sizes` lets errors pass if there are such.
    """
    inputs = in_calling_order([each for each in inputs_of(node) if each not in constants])
    items = items_of(node)

    def trace(values: list[Any]) -> list[Tensor]:
        generator = Generator(values.pop(0))
        given = {each: _own_copy(each, value) for each, value in zip(inputs, values, strict=True)}
        tracer = Tracer({node: recipe} | dict.fromkeys(items, ITEM), given | constants, generator)
        for each in (node, *items):
            _check_shape(tracer.value(each), example(each))
        raise _Traced

    try:
        with unset_fake_temporarily():
            state = torch.zeros(2, dtype=torch.int64, device="cpu")
            Function(trace, str(node.target), [], _devices.CPU)(list(map(export, (state, *map(_placeholder, inputs)))))
    except _Traced:
        pass
    except (Error, TypeError, NotImplementedError) as refusal:
        if (
            trusts_sizes
            and isinstance(refusal, Error)
            and any(has_free_unbacked_symbols(example(each)) for each in inputs)
        ):
            return None
        return str(refusal) or "its lowering does not take these arguments"
    return None


def _hinted_shape(value: torch.Tensor) -> list[int]:
    return [hint(size) for size in value.shape]


def _placeholder(node: Node) -> Any:
    value = example(node)
    if isinstance(value, torch.Tensor):
        return torch.zeros((), dtype=value.dtype, device="cpu").expand(_hinted_shape(value))
    if is_integer(node):
        return hint(value)
    if isinstance(value, torch.SymFloat | float):
        return 1.0
    if isinstance(value, torch.SymBool | bool):
        return True
    raise TypeError(f"Braze takes no {type(value).__name__} at run time")


def _own_copy(node: Node, value: Any) -> Any:
    """A placeholder repeats one element, and so cannot be written."""
    return ops.clone(value) if isinstance(example(node), torch.Tensor) else value


def _check_shape(result: Any, expected: Any) -> None:
    if not isinstance(expected, torch.Tensor) or not all(map(has_hint, expected.shape)):
        return
    if list(map(int, result.shape)) != _hinted_shape(expected):
        raise TypeError(f"its lowering gives the shape {result.shape} for {_hinted_shape(expected)}")
