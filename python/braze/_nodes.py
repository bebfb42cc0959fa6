"""What the nodes of AOTAutograd's graphs are."""

import operator
from collections.abc import Callable, Container
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node

SYMBOLIC_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)
# The key in a node's `meta` for further nodes whose values its recipe needs.
EXTRA_INPUTS = "braze_inputs"
# The key for the module that a `get_attr` node names.
SUBGRAPH = "braze_subgraph"


def example(node: Node) -> Any:
    """The fake tensor, symbolic number or list of them that the node gave while PyTorch traced it."""
    return node.meta.get("val")


def inputs_of(node: Node) -> list[Node]:
    inputs = dict.fromkeys([*node.all_input_nodes, *node.meta.get(EXTRA_INPUTS, ())])
    return [each for each in inputs if not is_subgraph(each)]


def is_subgraph(node: Node) -> bool:
    return SUBGRAPH in node.meta


def with_missing_inputs(node: Node, done: Container[Node]) -> list[Node]:
    """The node after all that it needs and that is not done. A chain can be too long for recursion."""
    ordered: dict[Node, None] = {}
    stack = [node]
    while stack:
        missing = [each for each in inputs_of(stack[-1]) if each not in done and each not in ordered]
        stack.extend(missing)
        if not missing:
            ordered[stack.pop()] = None
    return list(ordered)


def resolve(argument: Any, value_of: Callable[[Node], Any]) -> Any:
    """The argument with values in the place of nodes. Unlike FX's, its lists can be changed."""
    if isinstance(argument, list | tuple):
        return [resolve(each, value_of) for each in argument]
    if isinstance(argument, dict):
        return {name: resolve(each, value_of) for name, each in argument.items()}
    return value_of(argument) if isinstance(argument, Node) else argument


def is_integer(node: Node) -> bool:
    return type(example(node)) in (int, torch.SymInt)


def is_number(node: Node) -> bool:
    return isinstance(example(node), (int, float, *SYMBOLIC_NUMBERS))


def is_item(node: Node) -> bool:
    """Whether it picks one of several results."""
    return node.target is operator.getitem


def items_of(node: Node) -> list[Node]:
    """With the items of each, where that is a list in turn."""
    return [each for user in node.users if is_item(user) for each in (user, *items_of(user))]


# Views to PyTorch, and arithmetic to Braze.
_LAZY_BITS = (torch.ops.aten._conj.default, torch.ops.aten._neg_view.default)


def is_view(node: Node) -> bool:
    if is_item(node):
        return is_view(node.all_input_nodes[0])
    return isinstance(node.target, OpOverload) and node.target.is_view and node.target not in _LAZY_BITS


def is_write(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def is_free(node: Node) -> bool:
    """Views and numbers compute no elements, so they are repeated wherever they are needed."""
    return is_number(node) or is_view(node)


def root_of(node: Node) -> Node:
    """The node whose storage this one shares."""
    while is_view(node):
        node = node.all_input_nodes[0]
    return node
