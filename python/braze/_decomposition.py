"""PyTorch's decomposition of one node, as a graph of its own that Braze traces in the node's place."""

from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx

from braze._composites import DECOMPOSITIONS
from braze._nodes import example, resolve
from braze._subgraph import Subgraph
from braze._tracer import Recipe


def exists(operator: OpOverload) -> bool:
    return operator in DECOMPOSITIONS or operator in decomposition_table or bool(operator._can_decompose())


def trace(node: Node) -> GraphModule:
    inputs = node.all_input_nodes
    decompose = DECOMPOSITIONS.get(node.target) or decomposition_table.get(node.target) or node.target

    def decomposed(*values: Any) -> Any:
        given = dict(zip(inputs, values, strict=True))
        result = decompose(*resolve(node.args, given.get), **resolve(node.kwargs, given.get))
        if result is NotImplemented:
            raise NotImplementedError("not for these arguments")
        return tuple(result) if isinstance(result, tuple) else result

    # A fresh tensor for each input, since two nodes can share one example.
    examples = [each.detach() if isinstance(each, torch.Tensor) else each for each in map(example, inputs)]
    fake_mode = torch._guards.detect_fake_mode([examples, example(node)])
    with fake_mode, enable_python_dispatcher(), torch.no_grad(), torch.autocast("cpu", enabled=False):
        module = make_fx(dispatch_functionalize(decomposed))(*examples)
    module.graph.eliminate_dead_code()
    return module


def recipe(parts: Subgraph) -> Recipe:
    return Recipe(
        lambda tracer, node: parts.trace(tracer.generator, *map(tracer.value, node.all_input_nodes)),
        parts.draws_random_numbers,
        calls_back=parts.calls_back,
    )
