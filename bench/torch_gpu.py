"""The workloads of gpu.cpp, in PyTorch. On a GPU its attention is flash attention."""

from collections.abc import Callable
from typing import Any

import torch
from harness import Inputs
from torch import Tensor
from torch.nn import functional

WIDE, NARROW, CACHE, ROWS = (2, 16, 2048, 128), (2, 16, 2048, 64), (4, 32, 2048, 128), (8192, 1024)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(query, key, value, is_causal=query.shape[2] > 1)


def normalize(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], weight, bias)


def backward_of(function: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda cotangent, *operands: torch.func.vjp(function, *operands)[1](cotangent)


def on_normal(dtype: torch.dtype, body: Callable[..., Any], *shapes: tuple[int, ...]) -> Callable[[Inputs], Any]:
    return lambda inputs: (body, tuple(inputs.normal(*shape).to(dtype) for shape in shapes))


GPU = {
    "attention_64": on_normal(torch.bfloat16, attend, NARROW, NARROW, NARROW),
    "attention_128": on_normal(torch.bfloat16, attend, WIDE, WIDE, WIDE),
    "attention_backward": on_normal(torch.bfloat16, backward_of(attend), WIDE, WIDE, WIDE, WIDE),
    "attention_decoding": on_normal(torch.bfloat16, attend, (4, 32, 1, 128), CACHE, CACHE),
    "norm_backward": on_normal(torch.float32, backward_of(normalize), ROWS, ROWS, (1024,), (1024,)),
    "vocabulary_softmax": on_normal(torch.float32, lambda x: x.softmax(-1), (256, 50257)),
    "short_softmax": on_normal(torch.float32, lambda x: x.softmax(-1), (1 << 19, 16)),
    "batch_norm": on_normal(
        torch.float32, lambda x: functional.batch_norm(x, None, None, training=True), (32, 64, 56, 56)
    ),
}
