"""Convolution and resampling."""

import functools
from typing import Any

import torch

from braze import ops
from braze._core import Dim, Tensor
from braze._registry import register

aten = torch.ops.aten


@register(aten.convolution)
def convolution(x: Tensor, weight: Tensor, transposed: bool, output_padding: list[Dim], **settings: Any) -> Tensor:
    if transposed:
        transposes = {3: ops.conv_transpose1d, 4: ops.conv_transpose2d, 5: ops.conv_transpose3d}
        return transposes[weight.dim()](x, weight, output_padding=output_padding, **settings)
    return {3: ops.conv1d, 4: ops.conv2d, 5: ops.conv3d}[weight.dim()](x, weight, **settings)


def _upsample(
    mode: str, x: Tensor, output_size: list[Dim] | None, scale_factors: list[float] | None, align_corners: bool = False
) -> Tensor:
    if mode.startswith("nearest") and any(1 < each < 3 and 0 < each % 1 < 0.5 for each in scale_factors or []):
        raise NotImplementedError("PyTorch rounds this scale factor to 1 or 2 at some sizes. Give `size` in its place.")
    return ops.interpolate(x, size=output_size, scale_factor=scale_factors, mode=mode, align_corners=align_corners)


def antialiased(
    mode: str, x: Tensor, output_size: list[Dim], align_corners: bool, scales_h: float | None, scales_w: float | None
) -> Tensor:
    if scales_h is None and scales_w is None:
        return ops.interpolate(x, size=output_size, mode=mode, align_corners=align_corners, antialias=True)
    return ops.interpolate(x, scale_factor=[scales_h, scales_w], mode=mode, align_corners=align_corners, antialias=True)


@register(aten.grid_sampler_2d, aten.grid_sampler_3d)
def grid_sample(x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool) -> Tensor:
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    return ops.grid_sample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


for name in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d", "nearest1d", "nearest2d", "nearest3d"):
    register(getattr(aten, f"upsample_{name}").vec)(functools.partial(_upsample, name[:-2]))
for name in ("nearest_exact1d", "nearest_exact2d", "nearest_exact3d"):
    register(getattr(aten, f"_upsample_{name}").vec)(functools.partial(_upsample, name[:-2]))
for name in ("bilinear", "bicubic"):
    register(getattr(aten, f"_upsample_{name}2d_aa").default)(functools.partial(antialiased, name))
