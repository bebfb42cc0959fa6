"""PyTorch's operators that take graphs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from braze import _core, _flex
from braze._core import Dim, Generator, Tensor
from braze._nodes import SUBGRAPH, example, is_integer, is_subgraph, items_of, resolve
from braze._subgraph import Subgraph
from braze._symbolic import compute
from braze._tracer import Recipe, Tracer

higher_order = torch.ops.higher_order

Body = Callable[..., Any]


def _cond(predicate: Any, if_true: Body, if_false: Body, operands: list[Any]) -> list[Any]:
    return _core.cond(predicate, partial(if_true, *operands), partial(if_false, *operands))


def _switch(index: Any, branches: list[Body], operands: list[Any]) -> list[Any]:
    return _core.switch(index, [partial(each, *operands) for each in branches])


def _while_loop(test: Body, body: Body, first: list[Tensor], fixed: list[Any]) -> list[Any]:
    return _core.while_loop(lambda *carry: test(*carry, *fixed), lambda *carry: body(*carry, *fixed), first)


def _scan(body: Body, first: list[Tensor], xs: list[Tensor], fixed: list[Any]) -> list[Any]:
    return _core.scan(lambda *given: body(*given, *fixed), first, xs)


def _map(body: Body, xs: list[Tensor], fixed: list[Any]) -> list[Any]:
    return _scan(body, [], xs, fixed)


def _invoke(region: _core.Region, body: Body, _identifier: str | None, *operands: Any) -> list[Any]:
    is_size = [isinstance(each, Dim | int) for each in operands]

    def trace(tensors: list[Any], sizes: list[Dim]) -> Any:
        return body(*[(sizes if takes_size else tensors).pop(0) for takes_size in is_size])

    tensors, sizes = (
        [each for each, kind in zip(operands, is_size, strict=True) if kind == wanted] for wanted in (0, 1)
    )
    return region(trace, tensors, sizes)


# By name, since older versions of PyTorch lack some.
_LOWERINGS: dict[str, Body] = {
    "cond": _cond,
    "switch": _switch,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": _map,
    "invoke_subgraph": _invoke,
    "flex_attention": _flex.attend,
    "flex_attention_backward": _flex.pull_back,
}


def exists(operator: Any) -> bool:
    return isinstance(operator, HigherOrderOperator) and operator.name() in _LOWERINGS


def wraps_one(node: Node) -> bool:
    return node.target is higher_order.auto_functionalized_v2 and exists(node.args[0])


def choose(node: Node, support: Callable[[GraphModule], Subgraph | str]) -> Recipe | str:
    if any(node.kwargs.values()):
        return "it writes to its arguments"
    if any(has_free_unbacked_symbols(example(each)) for each in items_of(node) if example(each) is not None):
        return "a size or a number that it gives depends on values"
    subgraphs: dict[Node, Subgraph] = {}
    for each, module in _modules_of(node).items():
        subgraph = support(module)
        if isinstance(subgraph, str):
            return subgraph
        subgraphs[each] = subgraph
    _compute_sizes_outside(node)
    lowering = _LOWERINGS[node.target.name()]
    if lowering is _invoke:
        lowering = partial(_invoke, _core.Region())

    def run(tracer: Tracer, node: Node) -> Any:
        bodies = {each.target: partial(_tensors_of, subgraph, tracer.generator) for each, subgraph in subgraphs.items()}
        return lowering(
            *resolve(node.args, lambda each: bodies.get(each.target) if is_subgraph(each) else tracer.value(each))
        )

    parts = subgraphs.values()
    return Recipe(
        run, any(each.draws_random_numbers for each in parts), calls_back=any(each.calls_back for each in parts)
    )


def repeats(node: Node) -> Any:
    """Calls of one region with equal values here can share a recipe."""
    if node.target is not higher_order.invoke_subgraph:
        return node
    _compute_sizes_outside(node)
    return node.args[0].target, node.args[1]


def _modules_of(node: Node) -> dict[Node, GraphModule]:
    if node.target in (higher_order.flex_attention, higher_order.flex_attention_backward):
        return _flex.modules_of(node)
    return {each: each.meta[SUBGRAPH] for each in node.all_input_nodes if is_subgraph(each)}


def _tensors_of(subgraph: Subgraph, generator: Generator | None, *arguments: Any) -> Any:
    results = subgraph.trace(generator, *arguments)
    return [each if isinstance(each, Tensor) else None for each in results] if isinstance(results, list) else results


def _compute_sizes_outside(node: Node) -> None:
    """A size among its results follows from the sizes of the inputs."""
    for item in filter(is_integer, items_of(node)):
        if has_free_unbacked_symbols(example(item)):
            continue
        (size,) = compute(node.graph, [example(item)], node)
        for user in list(item.users):
            user.args, user.kwargs = torch.fx.map_arg((user.args, user.kwargs), partial(_replaced, item, size))
        node.graph.erase_node(item)


def _replaced(old: Node, new: Any, node: Node) -> Any:
    return new if node is old else node
