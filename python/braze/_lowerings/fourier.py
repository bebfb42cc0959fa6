"""The three transforms that PyTorch's others are made of."""

from typing import Any

import torch

from braze import ops
from braze._core import Tensor
from braze._registry import register

aten = torch.ops.aten

# By ATen's number, which divides by 1, by the root of the length, or by the length.
_FORWARD_NORMS = ("backward", "ortho", "forward")
_INVERSE_NORMS = _FORWARD_NORMS[::-1]


@register(aten._fft_c2c)
def complex_to_complex(x: Tensor, dim: list[Any], normalization: int, forward: bool) -> Any:
    if forward:
        return ops.fft_fftn(x, dim=dim, norm=_FORWARD_NORMS[normalization])
    return ops.fft_ifftn(x, dim=dim, norm=_INVERSE_NORMS[normalization])


@register(aten._fft_r2c)
def real_to_complex(x: Tensor, dim: list[int], normalization: int, onesided: bool) -> Any:
    return (ops.fft_rfftn if onesided else ops.fft_fftn)(x, dim=dim, norm=_FORWARD_NORMS[normalization])


@register(aten._fft_c2r)
def complex_to_real(x: Tensor, dim: list[int], normalization: int, last_dim_size: Any) -> Any:
    return ops.fft_irfftn(x, s=[-1] * (len(dim) - 1) + [last_dim_size], dim=dim, norm=_INVERSE_NORMS[normalization])


@register(aten.view_as_complex, aten.view_as_complex_copy)
def view_as_complex(x: Tensor) -> Any:
    """A traced tensor has other strides than PyTorch's."""
    return ops.view_as_complex(ops.contiguous(x))
