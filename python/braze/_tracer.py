"""Runs nodes of an FX graph on Braze's traced tensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from braze import ops
from braze._core import Generator, Tensor
from braze._nodes import example, is_subgraph, is_view, is_write, resolve, with_missing_inputs


@dataclass(frozen=True)
class Recipe:
    """How Braze traces one node."""

    run: Callable[["Tracer", Node], Any]
    draws_random_numbers: bool = False
    reads_values: bool = False  # so it runs outside `jit`, in a segment of its own
    calls_back: bool = False  # into Python, with any effect
    is_seeded: bool = False  # another graph draws the same numbers, so PyTorch cannot stand in for it


class Tracer:
    def __init__(self, recipes: Mapping[Node, Recipe], values: dict[Node, Any], generator: Generator | None) -> None:
        self._recipes = recipes
        self._values = values
        self.generator = generator

    def value(self, node: Node) -> Any:
        if is_subgraph(node):
            return node
        for each in () if node in self._values else with_missing_inputs(node, self._values):
            self._values[each] = _conform(self._recipes[each].run(self, each), each)
        return self._values[node]

    def assuming(self, constants: dict[Node, Any]) -> "Tracer":
        return Tracer(self._recipes, self._values | constants, self.generator)

    def drawing_from(self, generator: Generator) -> "Tracer":
        return Tracer(self._recipes, self._values, generator)

    def arguments(self, node: Node) -> tuple[list[Any], dict[str, Any]]:
        return resolve(node.args, self.value), resolve(node.kwargs, self.value)


def _conform(result: Any, node: Node) -> Any:
    """Holds a lowering to what PyTorch promised of the node: its dtype, and storage of its own."""
    expected = example(node)
    if not isinstance(expected, torch.Tensor):
        return result
    if result is None:
        raise TypeError("its lowering gives None for a result that is needed")
    if not isinstance(result, Tensor):
        raise TypeError(f"its lowering gives {result!r} for a tensor")
    if is_view(node) or is_write(node):
        return result
    is_wider = result.dtype.is_floating_point and result.dtype.itemsize > expected.dtype.itemsize
    if result.dtype != expected.dtype and not (is_wider and expected.dtype.is_floating_point):
        raise TypeError(f"its lowering gives {result.dtype} for {expected.dtype}")
    return ops.clone(result.to(expected.dtype))
