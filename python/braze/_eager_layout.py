"""Corrects the layouts that PyTorch's fake tensors get wrong, such as that of `group_norm` of a channels-last input.

A call whose inputs are not all contiguous is tried on real tensors. The correction goes into Dynamo's graph, so that
AOTAutograd sees it, and traces a later `contiguous` or `reshape` as eager PyTorch runs it.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch._prims_common import make_contiguous_strides_for, suggest_memory_format
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.fx.node import map_aggregate, map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from braze._layout import is_dense, memory_order
from braze._nodes import SYMBOLIC_NUMBERS
from braze._symbolic import hint

# A function from these modules has no effect beyond its arguments and the random state.
_MODULES = frozenset(
    {"_operator", "torch", "torch._ops.aten", "torch.functional", "torch.nn.functional"}
    | {"torch._C._fft", "torch._C._linalg", "torch._C._nn", "torch._C._special"}
)
_CONSTANTS = (int, float, complex, str, torch.dtype, torch.device, torch.layout, torch.memory_format)
# A call with a larger tensor could take longer than its compile, so it is first tried on small ones.
_MOST_ELEMENTS = 1 << 18

Orders = dict[int, list[int]]  # by the position of a result, its dimensions from the outermost to the innermost


@dataclass(frozen=True)
class _Described:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    requires_grad: bool

    @staticmethod
    def of(fake: torch.Tensor) -> "_Described":
        shape, strides = (tuple(map(hint, each)) for each in (fake.shape, fake.stride()))
        return _Described(shape, strides, fake.dtype, fake.requires_grad)

    def shrunk(self) -> "_Described":
        """With at most two elements along each dimension, and the same order, gaps and repetitions."""
        strides, span, full_span = list(self.strides), 1, 1
        for dim in sorted(range(len(strides)), key=lambda dim: (strides[dim], self.shape[dim] > 1)):
            if strides[dim] > 0:
                strides[dim] = span if strides[dim] == full_span else 2 * span
                span, full_span = strides[dim] * min(self.shape[dim], 2), self.strides[dim] * self.shape[dim]
        return replace(self, shape=tuple(min(size, 2) for size in self.shape), strides=tuple(strides))

    def make(self) -> torch.Tensor:
        """Zero is a position in any tensor, and one is in the domain of most functions."""
        extent = 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        storage = torch.full([extent], self.dtype.is_floating_point, dtype=self.dtype, device="cpu")
        return storage.as_strided(self.shape, self.strides).detach().requires_grad_(self.requires_grad)


@contextlib.contextmanager
def corrected(module: GraphModule) -> Iterator[None]:
    modules = [each for each in module.modules() if isinstance(each, GraphModule)]
    nodes = [node for each in modules for node in each.graph.nodes]
    trials = _Trials()
    calls = {node: _Call(function, trials) for node in nodes if (function := _function_of(node))}
    # Dynamo has made constants of the fake strides that a program reads, and `as_strided` would take them for true.
    if not any(call.is_wrong_at(node) for node, call in calls.items()) or any("as_strided" in n.name for n in nodes):
        yield
        return

    def retarget(targets: dict[Node, tuple[str, Any]]) -> None:
        for node, (op, target) in targets.items():
            node.graph._find_nodes_lookup_table.remove(node)
            node.op, node.target = op, target
            node.graph._find_nodes_lookup_table.insert(node)
        for each in modules:
            each.recompile()

    originals = {node: (node.op, node.target) for node in calls}
    # One correction changes the inputs of the calls after it, so all are asked again.
    retarget({node: ("call_function", call) for node, call in calls.items()})
    try:
        yield
    finally:
        retarget(originals)


def _function_of(node: Node) -> Callable[..., Any] | None:
    if node.op == "call_method" and hasattr(torch.Tensor, node.target):
        name = node.target
        return lambda self, /, *args, **kwargs: getattr(self, name)(*args, **kwargs)
    is_pytorchs = node.op == "call_function" and getattr(node.target, "__module__", None) in _MODULES
    return node.target if is_pytorchs else None


class _Call:
    def __init__(self, function: Callable[..., Any], trials: "_Trials") -> None:
        self.__name__ = "laid_out_as_in_eager"
        self._function = function
        self._trials = trials

    def is_wrong_at(self, node: Node) -> bool:
        arguments = map_arg((node.args, node.kwargs), lambda each: each.meta.get("example_value", each))
        return bool(self._trials.corrections(self._function, arguments, node.meta.get("example_value")))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._function(*args, **kwargs)
        leaves, structure = tree_flatten(result)
        if not all(isinstance(each, FunctionalTensor) for each in leaves):
            return result
        orders = self._trials.corrections(self._function, (args, kwargs), result)
        for position, order in orders.items():
            fake = leaves[position]
            leaves[position] = torch.empty_permuted(fake.shape, order, dtype=fake.dtype, device="cpu").copy_(fake)
        return tree_unflatten(leaves, structure) if orders else result


class _Trials:
    def __init__(self) -> None:
        self._known: dict[Any, Orders] = {}

    def corrections(self, function: Callable[..., Any], arguments: Any, result: Any) -> Orders:
        leaves: list[Any] = []
        map_aggregate(arguments, leaves.append)
        inputs, results = [each for each in leaves if not _is_constant(each)], tree_leaves(result)
        if not all(map(_can_be_made, (*inputs, *results))) or not any(each.dim() > 1 for each in results):
            return {}
        if any(torch._C._is_alias_of(each, other) for each in results for other in inputs):
            return {}
        described = list(map(_Described.of, inputs))
        if all(each.strides == make_contiguous_strides_for(each.shape) for each in described):
            return {}
        arguments, expected = map_aggregate(arguments, _describe), list(map(_Described.of, results))
        key = function, repr(arguments), tuple(expected)
        if key not in self._known:
            is_large = any(math.prod(each.shape) > _MOST_ELEMENTS for each in (*described, *expected))
            is_right = is_large and _try(function, arguments, expected, _Described.shrunk) == {}
            self._known[key] = {} if is_right else _try(function, arguments, expected, lambda each: each) or {}
        return self._known[key]


def _is_constant(value: Any) -> bool:
    if isinstance(value, SYMBOLIC_NUMBERS):
        return value.node.has_hint()  # type: ignore[no-any-return]
    return value is None or value is Ellipsis or isinstance(value, _CONSTANTS)


def _can_be_made(value: Any) -> bool:
    return (
        isinstance(value, FunctionalTensor | torch._subclasses.FakeTensor)
        and (value.device.type, value.layout, value.is_nested) == ("cpu", torch.strided, False)
        and not has_free_unbacked_symbols(value)
        and hint(value.numel()) > 0
    )


def _describe(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _Described.of(value)
    return value.node.hint if isinstance(value, SYMBOLIC_NUMBERS) else value


def _try(
    function: Callable[..., Any], arguments: Any, expected: list[_Described], resize: Callable[[_Described], _Described]
) -> Orders | None:
    """For the results whose strides are not the expected ones, or None if the trial does not tell."""
    with _disable_current_modes(), no_python_dispatcher(), torch.random.fork_rng(devices=[]):
        try:
            args, kwargs = map_aggregate(arguments, lambda x: resize(x).make() if isinstance(x, _Described) else x)
            pairs = list(zip(tree_leaves(function(*args, **kwargs)), map(resize, expected), strict=True))
        except Exception:  # it may refuse these values or sizes in any way
            return None
    if any(real.shape != fake.shape for real, fake in pairs):
        return None
    return {position: memory_order(real) for position, (real, fake) in enumerate(pairs) if _lies_otherwise(real, fake)}


def _lies_otherwise(real: torch.Tensor, fake: _Described) -> bool:
    if not is_dense(real):
        return False
    if any(size > 1 and real.stride(d) != fake.strides[d] for d, size in enumerate(fake.shape)):
        return True
    # The stride of a dimension of size 1 moves no element, but can tell a convolution to work channels-last.
    if not 3 <= real.dim() <= 5 or _looks(real.shape, real.stride()) == _looks(fake.shape, fake.strides):
        return False
    return bool(torch.empty_permuted(real.shape, memory_order(real), device="meta").stride() == real.stride())


def _looks(shape: Sequence[int], strides: Sequence[int]) -> Any:
    """The memory format that a convolution takes it to have. One with a single spatial dimension adds another."""
    probe = torch.empty_strided(shape, strides, device="meta")
    return suggest_memory_format(probe.unsqueeze(2) if probe.dim() == 3 else probe)
