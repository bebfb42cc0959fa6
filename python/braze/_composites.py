"""Keeps whole the operators that Braze has and that PyTorch would take apart before a backend sees them.

Such an operator, `einsum` for one, is no more than calls of others, and has no gradient of its own. While AOTAutograd
traces, a call that needs no gradient goes to an opaque twin, which `restore` turns back.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._export.utils import _get_decomp_for_cia
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx import Graph
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from braze import _devices, _recurrent
from braze._binding import name_arguments

aten = torch.ops.aten

# Those that end in the same operator of Braze anyway, such as `conv2d` and `layer_norm`, need no twin.
_NAMES = """
    adaptive_avg_pool1d avg_pool1d conv1d.padding conv2d.padding conv3d.padding cosine_similarity cross_entropy_loss
    diag diff einsum instance_norm isclose isfinite kl_div l1_loss linear matmul max_pool1d max_pool1d_with_indices
    nanmean one_hot outer pad relu6 repeat_interleave.self_int rms_norm scaled_dot_product_attention selu square
    take_along_dim tensordot tile upsample_bicubic2d.vec upsample_bilinear2d.vec upsample_linear1d.vec
    upsample_trilinear3d.vec upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec
    _upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec
"""
# A twin is a pure function with a result of its own. Such calls are not.
_IS_IMPURE: dict[OpOverload, Callable[[dict[str, Any]], bool]] = {
    aten.einsum.default: lambda given: len(given["tensors"]) == 1,
    aten.instance_norm.default: lambda given: given["running_mean"] is not None,
    aten.scaled_dot_product_attention.default: lambda given: given["dropout_p"] != 0,
}
_COMPOSITE_KEY = torch._C.DispatchKey.CompositeImplicitAutograd
_library = torch.library.Library("braze", "FRAGMENT")


def _find(name: str) -> OpOverload:
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


class _InParts(TorchDispatchMode):  # type: ignore[misc]
    """Takes composite operators apart, as happens before a fake tensor meets one anywhere but in a fake kernel.

    Left whole, one with symbolic sizes gets a namesake from `torch._refs`, whose arguments can mean something else.
    """

    def __torch_dispatch__(self, operator: OpOverload, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch._C._dispatch_has_kernel(operator.name()) or not operator._can_decompose():
            return operator(*args, **(kwargs or {}))
        with self:
            result = operator.decompose(*args, **(kwargs or {}))
        return operator(*args, **(kwargs or {})) if result is NotImplemented else result


def _fake(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    with _InParts():
        return operator(*args, **kwargs)


def _define_twin(operator: OpOverload) -> OpOverload:
    name = operator.__name__.replace(".", "_")
    _library.define(name + "(" + str(operator._schema).partition("(")[2])
    _library.impl(name, operator, "CompositeExplicitAutograd")
    torch.library.register_fake(f"braze::{name}", functools.partial(_fake, operator), lib=_library)
    return getattr(torch.ops.braze, name).default


def _decompose(into_parts: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():  # a mode would call the operator anew, and that would find its twin
        return into_parts(*args, **kwargs)


DECOMPOSITIONS: dict[OpOverload, Callable[..., Any]] = {
    operator: functools.partial(_decompose, _get_decomp_for_cia(operator)) for operator in map(_find, _NAMES.split())
}
_TWINS = {operator: _define_twin(operator) for operator in DECOMPOSITIONS}


def _is_plain(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether nothing between here and the backend depends on the operator's parts."""
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    return (
        all(isinstance(each, FunctionalTensor) and _devices.is_supported(each.device) for each in tensors)
        and not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors))
        and not any(torch.is_autocast_enabled(each.device.type) for each in tensors)
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and not (operator in _IS_IMPURE and _IS_IMPURE[operator](name_arguments(operator, args, kwargs)))
    )


def _route(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    return (_TWINS if _is_plain(operator, args, kwargs) else DECOMPOSITIONS)[operator](*args, **kwargs)


def _route_attention(may_fall_back: bool, /, *args: Any, **kwargs: Any) -> Any:
    operator = aten.scaled_dot_product_attention.default
    if not _devices.attends_faster_in_pytorch(name_arguments(operator, args, kwargs)["query"].device):
        return _route(operator, *args, **kwargs)
    if may_fall_back:
        return DECOMPOSITIONS[operator](*args, **kwargs)
    with sdpa_kernel(SDPBackend.MATH):  # the fused operators of a GPU have no lowering
        return _route(operator, *args, **kwargs)


@contextlib.contextmanager
def kept_whole(may_fall_back: bool) -> Iterator[None]:
    """Only the Python dispatcher reads these tables, so eager code in other threads is not touched."""
    routes = {operator: functools.partial(_route, operator) for operator in _TWINS} | _recurrent.DECOMPOSITIONS
    routes[aten.scaled_dot_product_attention.default] = functools.partial(_route_attention, may_fall_back)
    saved = {operator: dict(operator.py_kernels) for operator in routes}
    try:
        for operator, route in routes.items():
            # PyTorch gives some of them their decomposition under Autograd's key as well.
            for key in {_COMPOSITE_KEY} | ({torch._C.DispatchKey.Autograd} & operator.py_kernels.keys()):
                operator.py_kernels[key] = route
            operator._dispatch_cache.clear()
        yield
    finally:
        for operator, kernels in saved.items():
            operator.py_kernels.clear()
            operator.py_kernels.update(kernels)
            operator._dispatch_cache.clear()


def restore(graph: Graph) -> None:
    originals = {twin: operator for operator, twin in _TWINS.items()}
    for node in list(graph.nodes):
        if node.op == "call_function" and node.target in originals:
            node.target = originals[node.target]
