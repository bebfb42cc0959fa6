"""Where a node runs, and the stream and the settings that PyTorch has for a GPU."""

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from braze._core import set_gpu_modes
from braze._nodes import example, items_of

aten = torch.ops.aten

CPU = torch.device("cpu")
_COPIES = frozenset({aten._to_copy, aten.copy, aten.copy_})


def is_supported(device: torch.device) -> bool:
    """A build for ROCm calls its devices `cuda` too."""
    return device.type == "cpu" or (device.type == "cuda" and torch.version.hip is None)


def attends_faster_in_pytorch(device: torch.device) -> bool:
    """Braze's attention has not been timed against the fused kernels that PyTorch has for a GPU."""
    return bool(device.type == "cuda")


def devices_of(node: Node) -> set[torch.device]:
    """An input on the CPU with no dimensions is a number to any device, and does not count."""

    def tensors(nodes: list[Node]) -> list[torch.Tensor]:
        return [each for each in tree_leaves(list(map(example, nodes))) if isinstance(each, torch.Tensor)]

    inputs = [each for each in tensors(node.all_input_nodes) if each.dim() > 0 or each.device != CPU]
    return {each.device for each in (*inputs, *tensors(items_of(node) or [node]))}


def device_of(node: Node) -> torch.device:
    return next(iter(devices_of(node)), CPU)


def is_transfer(node: Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in _COPIES and len(devices_of(node)) > 1


def follow_pytorch(gpu: torch.device) -> int:
    """Takes over PyTorch's settings, and gives the address of its current stream."""
    set_gpu_modes(torch.backends.cuda.matmul.fp32_precision == "tf32", torch.are_deterministic_algorithms_enabled())
    return int(torch.cuda.current_stream(gpu).cuda_stream)
