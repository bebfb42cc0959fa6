"""PyTorch's symbolic numbers as Braze's sizes, where no Python will run to compute or check them."""

import math
import operator
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._sympy.functions import (
    CeilToInt,
    FloatTrueDiv,
    FloorDiv,
    FloorToInt,
    IntTrueDiv,
    Max,
    Min,
    ToFloat,
    TruncToInt,
)
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from braze._core import Error, exact_value, larger, smaller
from braze._nodes import SYMBOLIC_NUMBERS, example, is_number

# Floats with larger denominators, such as 0.1, do not give what exact fractions do.
_LARGEST_DENOMINATOR = 1 << 16
_ROUNDINGS = (CeilToInt, FloorToInt, TruncToInt)


class _OnDims(PythonReferenceAnalysis):  # type: ignore[misc]
    minimum = staticmethod(smaller)
    maximum = staticmethod(larger)

    @staticmethod
    def pow_by_natural(base: Any, exponent: Any) -> Any:
        return math.prod([base] * operator.index(exponent))


def _leaves_floats(expr: Any) -> bool:
    return bool(expr.func in _ROUNDINGS or (expr.is_Relational and expr.has(ToFloat, IntTrueDiv)))


def _in_integers(expr: Any) -> Any:
    """PyTorch divides sizes as floats, and a size that becomes a float is no longer symbolic."""
    fraction = expr.lhs - expr.rhs if expr.is_Relational else expr.args[0]
    fraction = fraction.replace(ToFloat, lambda x: x).replace(lambda x: x.is_Float, sympy.Rational)
    fraction = fraction.replace(FloatTrueDiv, operator.truediv).replace(IntTrueDiv, operator.truediv)
    above, below = fraction.as_numer_denom()
    if not (above.is_integer and below.is_positive) or below.as_coeff_Mul()[0] > _LARGEST_DENOMINATOR:
        return expr
    if expr.is_Relational:
        return expr.func(above, 0)
    down, up = FloorDiv(above, below), -FloorDiv(-above, below)
    return {FloorToInt: down, CeilToInt: up}.get(expr.func, Max(down, 0) + Min(up, 0))


def _named_by_slice(node: Node) -> dict[Any, int]:
    """PyTorch gives a slice's size a new symbol if it cannot tell whether the slice ends within the tensor."""
    if node.target is not torch.ops.aten.slice.Tensor or any(
        map(free_unbacked_symbols, map(example, node.all_input_nodes))
    ):
        return {}
    sizes = enumerate(example(node).shape)
    return {size.node.expr: dim for dim, size in sizes if free_unbacked_symbols(size) and size.node.expr.is_symbol}


class Sizes:
    """Holds a trace to all that PyTorch has assumed of the sizes. Each comparison becomes a guard."""

    def __init__(self, arguments: dict[Node, Any]) -> None:
        self._arguments = arguments
        pairs = [pair for node, value in arguments.items() for pair in paired_sizes(example(node), value)]
        self._values: dict[Any, Any] = {}
        for size, dim in sorted(pairs, key=lambda pair: not pair[0].node.expr.is_symbol):
            expr = size.node.expr
            for symbol in expr.free_symbols - self._values.keys():  # a derived size, which is linear
                self._values[symbol] = (dim - int(expr.subs(symbol, 0))) // int(expr.coeff(symbol))
            self._require(self._evaluate(expr) == dim, expr)
        for shapes in {size.node.shape_env for size, _ in pairs}:
            for symbol, value in self._values.items():
                bounds = shapes.var_to_range[symbol]
                self._require(not isinstance(bounds.lower, sympy.Integer) or value >= int(bounds.lower), bounds)
                self._require(not isinstance(bounds.upper, sympy.Integer) or value <= int(bounds.upper), bounds)
            for guard in shapes.guards:
                condition = shapes.replace(guard.expr)
                if condition.free_symbols <= self._values.keys():
                    self._require(self._evaluate(condition), condition)

    def require_symbolic(self) -> None:
        """At the end of a trace, since a program cannot trace again for another size."""
        for node, value in self._arguments.items():
            for size, dim in paired_sizes(example(node), value):
                if exact_value(dim) is not None and not size.node.expr.is_number:
                    raise Error(
                        f"an operator needs the size {dim} of `{node.name}` to be exact, so it cannot be dynamic"
                    )

    @staticmethod
    def answers(node: Node) -> bool:
        """Whether the node computes or asserts a number that follows from the arguments' sizes."""
        number = node.args[0] if node.target is torch.ops.aten._assert_scalar.default else node
        if node.op != "call_function" or not is_number(number):
            return False
        unknown = set(free_unbacked_symbols(example(number)))
        return not unknown or unknown <= {symbol for each in node.graph.nodes for symbol in _named_by_slice(each)}

    def learn(self, node: Node, value: Any) -> None:
        for symbol, dim in _named_by_slice(node).items():
            self._values[symbol] = value.size(dim)

    def answer(self, node: Node) -> Any:
        if not is_number(node):
            return self._require(self.answer(node.args[0]), node.args[1])
        number = example(node)
        return self._evaluate(number.node.expr) if isinstance(number, SYMBOLIC_NUMBERS) else number

    def _evaluate(self, expr: Any) -> Any:
        return sympy_interp(_OnDims, self._values, expr.replace(_leaves_floats, _in_integers))

    @staticmethod
    def _require(holds: Any, what: Any) -> None:
        if not holds:
            raise Error(f"the example arguments do not fit what PyTorch assumes of their sizes: {what}")


def paired_sizes(fake: Any, value: Any) -> list[tuple[torch.SymInt, Any]]:
    """Each symbolic size of a tensor or an integer of PyTorch's, with Braze's."""
    pairs = zip(fake.shape, value.shape, strict=True) if isinstance(fake, torch.Tensor) else [(fake, value)]
    return [(size, dim) for size, dim in pairs if isinstance(size, torch.SymInt)]
