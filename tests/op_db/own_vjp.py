"""The gradients of a sample by Braze's own `vjp`. PyTorch gives only the graph of the forward pass."""

import torch
from torch._functorch.aot_autograd import aot_function
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from braze import _callbacks, _composites, _core, _statistics
from braze._nodes import example
from braze._segment import draw_state, export, take_over
from braze._support import Support, is_known
from braze._tracer import Tracer


class UnsupportedError(Exception):
    pass


class UntraceableError(Exception):
    pass


def capture(function, tensors):
    """With no gradient asked of PyTorch, so that it leaves whole the operators that Braze has."""
    modules = []

    def keep(module, _inputs):
        modules.append(module)
        raise StopIteration

    try:
        with _composites.kept_whole(may_fall_back=False):
            aot_function(function, keep, decompositions=_statistics.DECOMPOSITIONS)(*tensors)
    except Exception as error:
        if not modules:
            raise UntraceableError(str(error).strip().partition("\n")[0]) from error
    return modules[0]


def gradients(call, arguments, ends, weights, dynamic):
    """Of the results at the positions `ends`, for each tensor of the arguments that requires one."""
    leaves, structure = tree_flatten(arguments)
    places = [place for place, each in enumerate(leaves) if isinstance(each, torch.Tensor)]
    tensors = [leaves[place].detach() for place in places]

    def forward(*given):
        replaced = dict(enumerate(leaves)) | dict(zip(places, given, strict=True))
        results = tree_leaves(call(*tree_unflatten(replaced.values(), structure)))
        return [results[end].clone() for end in ends]

    module = capture(forward, tensors)
    graph = module.graph
    support = Support(module, graph)
    for node in graph.nodes:
        if node.op == "call_function" and (node not in support.recipes or support.recipes[node].reads_values):
            raise UnsupportedError(f"{node.target}: {support.refusals.get(node, 'it runs outside a trace')}")
        if _callbacks.exists(node) and not is_known(node.target):
            raise UnsupportedError(f"{node.target}: its kernel and its derivative are PyTorch's")
    inputs = graph.find_nodes(op="placeholder")
    inputs = inputs[len(inputs) - len(tensors) :]  # the tokens of effects come first
    if any(example(node).layout != torch.strided for node in inputs):
        raise UnsupportedError("Braze has only strided tensors")
    starts = [node for node, place in zip(inputs, places, strict=True) if leaves[place].requires_grad]
    constants = {node: getattr(module, node.target) for node in graph.nodes if node.op == "get_attr"}
    known = dict(zip(inputs, tensors, strict=True)) | constants
    outputs = graph.output_node().args[0][-len(ends) :]  # inputs that it writes come first

    def trace(values):
        def results(*primals):
            given = dict(zip(known, values[1:], strict=False)) | dict(zip(starts, primals, strict=True))
            return list(map(Tracer(support.recipes, given, _core.Generator(values[0])).value, outputs))

        return _core.vjp(results, [values[1 + inputs.index(node)] for node in starts], values[-len(ends) :])

    values = [draw_state(), *known.values(), *weights]
    symbolic = [[], *(list(range(each.dim() * dynamic)) for each in values[1:])]
    found = _core.Function(trace, "vjp", symbolic, torch.device("cpu"))(list(map(export, values)))
    return list(map(take_over, found))
