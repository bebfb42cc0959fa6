"""AOTAutograd's wrappers take longer than a small kernel, and most graphs for inference need none of them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.schemas import OutputType, PlainTensorMeta
from torch.fx import GraphModule


def is_plain_mode(example_inputs: Sequence[Any]) -> bool:
    """The wrappers turn autocast and autograd off for what runs in PyTorch. Dynamo guards all of this."""
    tracks = torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in example_inputs)
    return not tracks and not torch._C._is_any_autocast_enabled()


def needs_no_wrappers(traced: GraphModule, example_inputs: Sequence[Any], aten_module: GraphModule) -> bool:
    """Whether the graph that AOTAutograd is compiling takes and gives just what Dynamo's does, with no other effect."""
    facts = torch._guards.TracingContext.get().fw_metadata
    tensors = [each for each in example_inputs if isinstance(each, torch.Tensor)]
    return (
        not [*traced.parameters(), *traced.buffers()]
        and len(aten_module.graph.find_nodes(op="placeholder")) == len(example_inputs)
        and len(aten_module.graph.output_node().args[0]) == len(traced.graph.output_node().args[0])
        and all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in tensors)
        and not any(
            each.mutates_data or each.mutates_metadata or each.mutates_storage_metadata for each in facts.input_info
        )
        and all(each.output_type == OutputType.non_alias and not each.dynamic_dims for each in facts.output_info)
        and all(isinstance(each, PlainTensorMeta) for each in facts.subclass_fw_graph_out_meta)
        and facts.grad_enabled_mutation is None
        and not facts.tokens
    )
