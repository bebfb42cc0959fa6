"""ATen's backward operators, each as Braze's `vjp` of the forward one, whose unused results are dropped."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from braze import ops
from braze._core import Dim, Tensor, vjp
from braze._lowerings.convolution import antialiased, convolution, grid_sample
from braze._lowerings.normalization import widened
from braze._registry import Lowering, Results, register

aten = torch.ops.aten


def _pull(cotangent: Tensor, forward: Callable[..., Tensor], *primals: Tensor) -> list[Tensor]:
    return vjp(lambda *each: [forward(*each)], list(primals), [cotangent])


@register(aten.convolution_backward)
def convolution_backward(
    grad_output: Tensor, x: Tensor, weight: Tensor, bias_sizes: object, output_mask: object, **settings: Any
) -> Results:
    of_bias = ops.sum(grad_output, [0, *range(2, x.dim())])
    return *_pull(grad_output, functools.partial(convolution, **settings), x, weight), of_bias


@register(aten.embedding_dense_backward)
def embedding_backward(
    grad_output: Tensor, indices: Tensor, num_weights: Dim, padding_idx: int, scale_grad_by_freq: bool
) -> Tensor:
    table = ops.zeros([num_weights, grad_output.size(-1)], dtype=grad_output.dtype)
    lookup = functools.partial(ops.embedding, indices, padding_idx=None if padding_idx < 0 else padding_idx)
    (gradient,) = _pull(grad_output, lookup, table)
    return (
        gradient / ops.clamp_min(_pull(ops.ones_like(grad_output), lookup, table)[0], 1)
        if scale_grad_by_freq
        else gradient
    )


def _standardize_backward(gradient: Tensor, x: Tensor, mean: Tensor, scale: Tensor, dims: list[int]) -> Tensor:
    """The statistics are given, and their `eps` is not. So it goes back to them, and from each of them to `x`."""
    direct, of_mean, of_scale = _pull(gradient, lambda x, mean, scale: (x - mean) * scale, x, mean, scale)
    average = functools.partial(ops.mean, dims=dims, keepdim=True)
    (through_scale,) = _pull(of_scale * scale * -0.5, lambda x: average(ops.square((x - mean) * scale)), x)
    return direct + _pull(of_mean, average, x)[0] + through_scale


def _affine_backward(gradient: Tensor, standardized: Tensor, weight: Tensor | None, shape: list[Any]) -> list[Tensor]:
    factor = ops.ones(shape, dtype=standardized.dtype) if weight is None else ops.reshape(widened(weight), shape)
    return _pull(widened(gradient), lambda x, weight, bias: x * weight + bias, standardized, factor, factor)


@register(aten.native_layer_norm_backward)
def layer_norm_backward(
    grad_out: Tensor,
    x: Tensor,
    normalized_shape: list[Dim],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    **_: object,
) -> Results:
    x, mean, rstd = map(widened, (x, mean, rstd))
    inner, *of_parameters = _affine_backward(grad_out, (x - mean) * rstd, weight, normalized_shape)
    return _standardize_backward(inner, x, mean, rstd, list(range(-len(normalized_shape), 0))), *of_parameters


@register(aten.native_group_norm_backward)
def group_norm_backward(
    grad_out: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    N: Dim,
    C: Dim,
    HxW: Dim,
    group: int,
    **_: object,
) -> Results:
    gradient, groups = (ops.reshape(widened(each), [N, group, C // group, HxW]) for each in (grad_out, x))
    mean, rstd = (ops.reshape(widened(each), [N, group, 1, 1]) for each in (mean, rstd))
    inner, *of_parameters = _affine_backward(gradient, (groups - mean) * rstd, weight, [group, C // group, 1])
    return ops.reshape(_standardize_backward(inner, groups, mean, rstd, [2, 3]), x.shape), *map(
        ops.flatten, of_parameters
    )


def share_of_attention(own: Tensor, whole: Tensor, weight: Tensor) -> Tensor:
    """What moves a result that was taken over more keys than these, as in ring attention. These hold `weight` of it."""
    return (widened(own) - widened(whole)) * ops.unsqueeze(weight, -1)


@register(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def attention_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    **settings: Any,
) -> Results:
    if dropout_p != 0:
        raise NotImplementedError("it has dropout")

    def share(*inputs: Tensor) -> Tensor:
        own, own_logsumexp = ops.attention_with_logsumexp(*inputs, enable_gqa=True, **settings)
        return share_of_attention(own, out, ops.exp(own_logsumexp - logsumexp))

    return tuple(_pull(widened(grad_out), share, query, key, value))


@register(aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward)
def grid_sample_backward(grad_output: Tensor, x: Tensor, grid: Tensor, output_mask: object, **settings: Any) -> Results:
    return tuple(_pull(grad_output, functools.partial(grid_sample, **settings), x, grid))


@register(aten.threshold_backward)
def threshold_backward(grad_output: Tensor, x: Tensor, threshold: Tensor | float) -> Tensor:
    """PyTorch's decomposition rounds the threshold to 16 bits, which its forward operator does not."""
    return _pull(grad_output, lambda x: ops.threshold(x, threshold, 0), x)[0]


@register(aten.hardshrink_backward)
def hardshrink_backward(grad_out: Tensor, x: Tensor, lambd: float) -> Tensor:
    return _pull(grad_out, lambda x: ops.hardshrink(x, lambd), x)[0]


@register(aten.softshrink_backward)
def softshrink_backward(grad_output: Tensor, x: Tensor, lambd: float) -> Tensor:
    return _pull(grad_output, lambda x: ops.softshrink(x, lambd), x)[0]


@register(aten._cdist_backward)
def cdist_backward(grad: Tensor, x1: Tensor, x2: Tensor, p: float, cdist: Tensor) -> Tensor:
    batch = ops.expand(x1, [*grad.shape[:-2], *x1.shape[-2:]])
    return _pull(grad, lambda x: ops.cdist(x, x2, p), batch)[0]


@register(aten._pdist_backward)
def pdist_backward(grad: Tensor, x: Tensor, p: float, pdist: Tensor) -> Tensor:
    return _pull(grad, lambda x: ops.pdist(x, p), x)[0]


@register(aten.masked_scatter_backward)
def masked_scatter_backward(grad_output: Tensor, mask: Tensor, sizes: list[Dim]) -> Tensor:
    source = ops.zeros(sizes, dtype=grad_output.dtype)
    return _pull(grad_output, lambda x: ops.masked_scatter(ops.zeros_like(grad_output), mask, x), source)[0]


@register(aten._weight_norm_interface_backward)
def weight_norm_backward(grad_w: Tensor, saved_v: Tensor, saved_g: Tensor, saved_norms: Tensor, dim: int) -> Results:
    direction, others = widened(saved_v) / saved_norms, [each for each in range(saved_v.dim()) if each != dim]
    of_g = ops.sum(grad_w * direction, others, keepdim=True) if others else grad_w * direction
    return (grad_w - direction * of_g) * (saved_g / saved_norms), ops.reshape(of_g, saved_g.shape)


def _antialiased_backward(mode: str, grad_output: Tensor, input_size: list[Dim], **settings: Any) -> Tensor:
    x = ops.zeros(input_size, dtype=grad_output.dtype)
    return _pull(grad_output, functools.partial(antialiased, mode, **settings), x)[0]


def _pad_backward(mode: str, grad_output: Tensor, x: Tensor, padding: list[Dim]) -> Tensor:
    return _pull(grad_output, lambda x: ops.pad(x, padding, mode=mode), x)[0]


def _max_pool_backward(rank: int, grad_output: Tensor, x: Tensor, indices: Tensor, **_windows: object) -> Tensor:
    def chosen(x: Tensor) -> Tensor:
        return ops.gather(ops.flatten(x, -rank), -1, ops.flatten(indices, -rank))

    return _pull(ops.flatten(grad_output, -rank), chosen, x)[0]


def _adaptive_avg_pool_backward(rank: int, grad_output: Tensor, x: Tensor) -> Tensor:
    pool = getattr(ops, f"adaptive_avg_pool{rank}d")
    return _pull(grad_output, lambda x: pool(x, grad_output.shape[-rank:]), x)[0]


def _avg_pool_backward(rank: int, grad_output: Tensor, x: Tensor, **settings: Any) -> Tensor:
    return _pull(grad_output, functools.partial(getattr(ops, f"avg_pool{rank}d"), **settings), x)[0]


for rank in (1, 2, 3):
    register(getattr(aten, f"reflection_pad{rank}d_backward"))(functools.partial(_pad_backward, "reflect"))
    register(getattr(aten, f"replication_pad{rank}d_backward"))(functools.partial(_pad_backward, "replicate"))
for rank in (2, 3):
    pools: dict[str, Lowering] = {
        f"avg_pool{rank}d": _avg_pool_backward,
        f"_adaptive_avg_pool{rank}d": _adaptive_avg_pool_backward,
        f"max_pool{rank}d_with_indices": _max_pool_backward,
        f"adaptive_max_pool{rank}d": _max_pool_backward,
        f"fractional_max_pool{rank}d": _max_pool_backward,
    }
    for name, lowering in pools.items():
        register(getattr(aten, f"{name}_backward"))(functools.partial(lowering, rank))
for name in ("bilinear", "bicubic"):
    register(getattr(aten, f"_upsample_{name}2d_aa_backward"))(functools.partial(_antialiased_backward, name))
