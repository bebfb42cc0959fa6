"""PyTorch's symbolic integers: their likely values, and nodes that compute them."""

import contextlib
import itertools
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node, Proxy, map_arg
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from braze._nodes import SYMBOLIC_NUMBERS, example

# A size that depends on values is taken to be large, as Inductor takes it.
_GUESSED_SIZE = 8192


def has_hint(number: Any) -> bool:
    """Whether its value in the call that is being traced is known."""
    return not isinstance(number, SYMBOLIC_NUMBERS) or number.node.has_hint()


def hint(number: torch.SymInt | int) -> int:
    """Its value in the call that is being traced, or else a guess. It adds no guard."""
    if not isinstance(number, torch.SymInt):
        return number
    if number.node.has_hint():
        return int(number.node.hint)
    shapes = number.node.shape_env
    expr = number.node.expr.xreplace(shapes.backed_var_to_val)
    bounds = {symbol: shapes.var_to_range[symbol] for symbol in expr.free_symbols}
    return int(expr.subs({symbol: min(max(_GUESSED_SIZE, each.lower), each.upper) for symbol, each in bounds.items()}))


def compute(graph: Graph, numbers: Iterable[torch.SymInt | int], before: Node | None = None) -> list[Any]:
    """A constant or a node for each. New nodes go in front of `before`, or else at the end."""

    def value_of(number: torch.SymInt | int) -> Any:
        if not isinstance(number, torch.SymInt):
            return number
        expr = number.node.expr
        result = sympy_interp(PythonReferenceAnalysis, {each: _read(each, earlier) for each in expr.free_symbols}, expr)
        if not isinstance(result, Proxy):
            return int(result)
        _fill_example(result.node)
        return result.node

    earlier = list(itertools.takewhile(lambda node: node is not before, graph.nodes))
    with contextlib.nullcontext() if before is None else graph.inserting_before(before):
        return list(map(value_of, numbers))


def _read(symbol: Any, nodes: list[Node]) -> Any:
    """From the first node that has it, as its value or in a size such as `2 * symbol + 1`."""
    for node in nodes:
        value = example(node)
        for dim, size in enumerate(value.shape if isinstance(value, torch.Tensor) else [value]):
            if not isinstance(size, torch.SymInt) or size.node.expr.free_symbols != {symbol}:
                continue
            offset, term = size.node.expr.as_coeff_Add()
            factor, rest = term.as_coeff_Mul()
            if rest != symbol:
                continue
            source = node if size is value else node.graph.call_function(torch.ops.aten.sym_size.int, (node, dim))
            source.meta["val"] = size
            whole = Proxy(source, GraphAppendingTracer(node.graph))
            return whole if size.node.expr == symbol else (whole - int(offset)) // int(factor)
    raise LookupError(f"no earlier value of the graph has the size {symbol}")


def _fill_example(node: Node) -> Any:
    if "val" not in node.meta:
        node.meta["val"] = node.target(*map_arg(node.args, _fill_example))
    return example(node)
