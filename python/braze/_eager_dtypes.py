"""A few operators give the dtype of their first tensor in eager PyTorch, where its fake tensors promote.

The conversion goes into Dynamo's graph, so that AOTAutograd traces what follows, and the gradients, in the right dtype.
"""

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.nn import functional

_LOSSES = ("huber_loss", "soft_margin_loss", "binary_cross_entropy")
_HOMES = (functional, torch._C._nn, torch.ops.aten)
_OPERATORS = [getattr(home, name) for home in _HOMES for name in _LOSSES] + [torch.normal, torch.ops.aten.normal]


def correct(module: GraphModule) -> None:
    for each in module.modules():
        if not isinstance(each, GraphModule):
            continue
        wrong = [(node, first) for node in each.graph.nodes if (first := _decider_of(node))]
        for node, first in wrong:
            users = list(node.users)
            with each.graph.inserting_after(node):
                converted = each.graph.call_function(_convert, (node, first, "normal" not in node.target.__name__))
            converted.meta = dict(node.meta)
            for user in users:
                user.replace_input_with(node, converted)
        if wrong:
            each.recompile()


def _decider_of(node: Node) -> Node | None:
    """The tensor whose dtype the result should have, if it may have another."""
    operator = getattr(node.target, "overloadpacket", node.target)
    if node.op != "call_function" or not any(operator is each for each in _OPERATORS) or "out" in node.kwargs:
        return None
    if operator is functional.huber_loss and _argument(node, 4, "weight") is not None:
        return None  # the product with it promotes in eager too
    given = (_argument(node, 0, "input", "self", "mean"), _argument(node, 1, "std"))
    first = next((each for each in given if _dtype_of(each)), None)
    is_mixed = len({_dtype_of(each) for each in node.all_input_nodes} - {None}) > 1
    return first if first and is_mixed and _dtype_of(first).is_floating_point else None


def _argument(node: Node, position: int, *names: str) -> Any:
    named = (node.kwargs[name] for name in names if name in node.kwargs)
    return node.args[position] if position < len(node.args) else next(named, None)


def _dtype_of(argument: Any) -> Any:
    return getattr(argument.meta.get("example_value"), "dtype", None) if isinstance(argument, Node) else None


def _convert(result: torch.Tensor, first: torch.Tensor, is_loss: bool) -> torch.Tensor:
    is_widened = is_loss and torch.is_autocast_enabled(first.device.type)
    return result.to(torch.promote_types(first.dtype, torch.float32) if is_widened else first.dtype)
