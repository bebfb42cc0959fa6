"""Which results are copied into memory of PyTorch's. It can neither resize the memory of Braze's, nor track its use."""

from collections.abc import Callable
from types import CodeType

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._nodes import example

_RESIZING_METHODS = frozenset({"resize_", "resize_as_"})


def choose(module: GraphModule) -> Callable[[Node], bool]:
    """For a graph of Dynamo's, which ends before an operator that would resize a result."""
    ends_early = getattr(getattr(module, "compile_subgraph_reason", None), "graph_break", False)
    may_resize = ends_early and any(map(_may_resize, torch._guards.TracingContext.get_traced_code() or ()))

    def is_copied(node: Node) -> bool:
        result = example(node)
        # An empty tensor is what `out=` is given. On a GPU, `record_stream` must be able to hold a result back.
        return may_resize or statically_known_true(result.numel() == 0) or result.device.type != "cpu"

    return is_copied


def _may_resize(code: CodeType) -> bool:
    keywords = [name for each in code.co_consts if isinstance(each, tuple) for name in each]
    return "out" in keywords or not _RESIZING_METHODS.isdisjoint(code.co_names)
