"""The operators that address storage. Their meaning depends on strides, which inside a trace are not PyTorch's."""

from collections.abc import Container
from itertools import chain, dropwhile
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols, statically_known_true

from braze import ops
from braze._binding import name_arguments
from braze._layout import is_dense, laid_out_like
from braze._nodes import EXTRA_INPUTS, example, is_view, resolve, root_of
from braze._probe import object_to_recipe
from braze._symbolic import compute
from braze._tracer import Recipe, Tracer

aten = torch.ops.aten

OPERATORS = (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)
# Their results start where in its storage their first argument does.
_KEEP_OFFSET = (aten.as_strided_scatter, aten.slice_scatter, aten.select_scatter, aten.diagonal_scatter, aten.copy)


def choose(node: Node) -> Recipe | str | None:
    """PyTorch takes a view that may reach past its argument. That computes nothing, so it is no fallback."""
    source = node.args[0]
    if is_view(node) and (root_of(node).op == "placeholder" or (is_view(source) and has_free_symbols(example(source)))):
        return None
    if _scatters_with_margins(node):
        return None if is_view(node) else "its input has more storage than elements"
    if not is_dense(example(source)):
        return None if is_view(node) else "its input has gaps, or repeats elements"

    start = (
        _find_start(node) if name_arguments(node.target, node.args, node.kwargs)["storage_offset"] is not None else []
    )
    node.meta[EXTRA_INPUTS] = [each for each in start if isinstance(each, Node)]

    def run(tracer: Tracer, node: Node) -> Any:
        given = name_arguments(node.target, *tracer.arguments(node))
        whole = laid_out_like(given["self"], example(source))
        offset = given["storage_offset"] - sum(resolve(start, tracer.value)) if start else 0
        part = ops.as_strided(whole, given["size"], given["stride"], offset)
        if "src" not in given:
            return part
        part.copy_(given["src"])
        return whole

    objection = object_to_recipe(node, Recipe(run), {})
    if objection is None:
        return Recipe(run)
    return None if is_view(node) else objection


def needing_real_storage(graph: Graph, traced: Container[Node]) -> list[Node]:
    readers = [node for node in graph.nodes if node.target in OPERATORS]
    return [each for each in dict.fromkeys(chain(*map(_scatters_with_margins, readers))) if each in traced]


def _scatters_with_margins(reader: Node) -> list[Node]:
    """PyTorch's scatters copy all of a storage, where its fake ones and Braze's copy only the tensor."""
    scatters = [each for each in reversed(_sharers_before(reader)[:-1]) if not is_view(each)]
    return list(dropwhile(lambda each: _fills_its_storage(example(each.args[0])), scatters))


def _fills_its_storage(tensor: torch.Tensor) -> bool:
    return statically_known_true(tensor.untyped_storage().nbytes() == tensor.numel() * tensor.itemsize)  # type: ignore[no-any-return]


def _sharers_before(node: Node) -> list[Node]:
    """From its first argument back to the node that has laid out the storage."""
    sharers = [node.args[0]]
    while is_view(sharers[-1]) or getattr(sharers[-1].target, "overloadpacket", None) in _KEEP_OFFSET:
        sharers.append(sharers[-1].args[0])
    return sharers


def _find_start(node: Node) -> list[Node | int]:
    """The terms of the offset of its first argument in its storage."""
    origin = _sharers_before(node)[-1]
    terms = compute(node.graph, [example(node.args[0]).storage_offset() - example(origin).storage_offset()], node)
    with node.graph.inserting_before(node):
        if origin.op == "placeholder":  # Dynamo does not guard its offset
            terms.append(node.graph.call_function(aten.sym_storage_offset.default, (origin,)))
            terms[-1].meta["val"] = example(origin).storage_offset()
    return terms
