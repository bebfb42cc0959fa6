"""The programs that the compiler is tuned on, in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from harness import GPT_BATCH, GPT_HEADS, GPT_LENGTH, GPT_SHAPES, GPT_TOKENS, GPT_WIDTH, MLP_SHAPES, SCALE, Inputs
from torch._higher_order_ops import scan, while_loop
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

Workload = tuple[Callable[..., Any], tuple[Any, ...]]


def one_hot(labels: torch.Tensor) -> torch.Tensor:
    index = labels.unsqueeze(-1)
    return torch.zeros(32768 * SCALE, 128, dtype=torch.int64).scatter_add(-1, index, torch.ones_like(index))


def histogram(index: torch.Tensor) -> torch.Tensor:
    return torch.zeros(1024).scatter_add(0, index, torch.ones_like(index, dtype=torch.float32))


def one_hot_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return -(functional.one_hot(labels, 1000) * logits.log_softmax(-1)).sum(-1).mean()


def adam(weights: torch.Tensor, gradient: torch.Tensor, mean: torch.Tensor, square: torch.Tensor) -> torch.Tensor:
    mean.mul_(0.9).add_(gradient, alpha=0.1)
    square.mul_(0.999).add_(gradient * gradient, alpha=0.001)
    return weights.sub_(1e-3 * mean / (square.sqrt() + 1e-8))


def training(loss: Callable[..., torch.Tensor], weights: list[torch.Tensor], *batch: torch.Tensor) -> Workload:
    def step(weights: list[torch.Tensor], moments: list[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
        gradients, value = torch.func.grad_and_value(loss)(weights, *batch)
        for each, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
            adam(each, gradient, mean, square)
        return value

    return step, (weights, [(torch.zeros_like(each), torch.zeros_like(each)) for each in weights])


def mlp_loss(weights: list[torch.Tensor], x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    for layer in (0, 2):
        x = (x @ weights[layer] + weights[layer + 1]).relu()
    return functional.cross_entropy(x @ weights[4] + weights[5], labels)


def gpt_loss(weights: list[torch.Tensor], tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    def normalized(x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (GPT_WIDTH,))

    words, positions, head, *blocks = weights
    x = functional.embedding(tokens, words) + positions
    for into_heads, from_heads, widen, narrow in (blocks[:4], blocks[4:]):
        heads = (normalized(x) @ into_heads).unflatten(-1, (3, GPT_HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2) @ from_heads
        x = x + functional.gelu(normalized(x) @ widen, approximate="tanh") @ narrow
    return functional.cross_entropy((normalized(x) @ head).flatten(0, 1), labels.flatten())


def flex_causal(inputs: Inputs) -> Workload:
    mask = create_block_mask(lambda _b, _h, i, j: i >= j, None, None, 1024, 1024, device=torch.get_default_device())

    def attend(*tensors: torch.Tensor) -> Any:
        return flex_attention(*tensors, lambda score, _b, head, i, j: score + (j - i) * (head + 1) / 64, mask)

    return attend, tuple(inputs.normal(2 * SCALE, 8, 1024, 64) for _ in range(3))


def scan_rnn(first: torch.Tensor, xs: torch.Tensor, w: torch.Tensor) -> Any:
    def cell(h: torch.Tensor, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        h = torch.tanh(h @ w + x)
        return h, h.clone()

    return scan(cell, first, xs)[1]


def while_cos(count: torch.Tensor, first: torch.Tensor) -> Any:
    return while_loop(lambda n, _x: n > 0, lambda n, x: (n - 1, x.cos()), (count, first))[1]


def convolution_gradients(inputs: Inputs, outputs: int, side: int, stride: int) -> Workload:
    def backward(*tensors: torch.Tensor) -> Any:
        settings = None, [stride] * 2, [1, 1], [1, 1], False, [0, 0], 1, [True, True, False]
        return torch.ops.aten.convolution_backward(*tensors, *settings)[:2]

    gradient = inputs.normal(8 * SCALE, outputs, side // stride, side // stride)
    return backward, (gradient, inputs.normal(8 * SCALE, 64, side, side), inputs.normal(outputs, 64, 3, 3))


def pretrained(kind: str, name: str, tokens: torch.Tensor) -> Workload:
    import transformers

    model = getattr(transformers, kind).from_pretrained(name).eval().requires_grad_(False)
    return lambda tokens, mask: model(input_ids=tokens, attention_mask=mask)[0], (tokens, torch.ones_like(tokens))


CORE: dict[str, Callable[[Inputs], Workload]] = {
    "bias_gelu": lambda i: (
        lambda x, b: functional.gelu(x + b, approximate="tanh"),
        (i.normal(4096 * SCALE, 1024), i.normal(1024)),
    ),
    "swiglu": lambda i: (
        lambda a, b: functional.silu(a) * b,
        (i.normal(2048 * SCALE, 2048), i.normal(2048 * SCALE, 2048)),
    ),
    "transpose_add": lambda i: (
        lambda x, y: (x.T + y).contiguous(),
        (i.normal(2048, 2048 * SCALE), i.normal(2048 * SCALE, 2048)),
    ),
    "softmax": lambda i: (lambda x: torch.softmax(x, -1), (i.normal(4096 * SCALE, 1024),)),
    "add_layer_norm": lambda i: (
        lambda x, r, w, b: functional.layer_norm(x + r, (768,), w, b),
        (i.normal(4096 * SCALE, 768), i.normal(4096 * SCALE, 768), i.normal(768), i.normal(768)),
    ),
    "column_variance": lambda i: (lambda x: x.var(0), (i.normal(4096 * SCALE, 1024),)),
    "one_hot": lambda i: (one_hot, (i.integers(128, 32768 * SCALE),)),
    "histogram": lambda i: (histogram, (i.integers(1024, SCALE << 22),)),
    "adam": lambda i: (
        adam,
        (i.normal(SCALE << 22), i.normal(SCALE << 22), torch.zeros(SCALE << 22), torch.zeros(SCALE << 22)),
    ),
    "cross_entropy": lambda i: (
        functional.cross_entropy,
        (i.normal(4096 * SCALE, 1000), i.integers(1000, 4096 * SCALE)),
    ),
    "cumsum": lambda i: (lambda x: x.cumsum(0), (i.normal(4096 * SCALE, 1024),)),
    "sort": lambda i: (lambda x: x.sort().values, (i.normal(1024 * SCALE, 1024),)),
    "linear_relu": lambda i: (
        lambda x, w, b: (x @ w + b).relu(),
        (i.normal(1024 * SCALE, 1024), i.normal(1024, 1024), i.normal(1024)),
    ),
    "conv_relu": lambda i: (
        lambda x, w: functional.conv2d(x, w, padding=1).relu(),
        (i.normal(8 * SCALE, 64, 56, 56), i.normal(64, 64, 3, 3)),
    ),
    "attention": lambda i: (
        functional.scaled_dot_product_attention,
        tuple(i.normal(4 * SCALE, 8, 512, 64) for _ in range(3)),
    ),
    "flex_causal": flex_causal,
    "scan_rnn": lambda i: (scan_rnn, (i.normal(16, 64), i.normal(1000 * SCALE, 16, 64), i.normal(64, 64) / 8)),
    "while_cos": lambda i: (while_cos, (torch.tensor(1000 * SCALE), i.normal(2, 3, 4))),
    "tiny_call": lambda i: (
        lambda a, b, c: a * b + c,
        (i.normal(16 * SCALE), i.normal(16 * SCALE), i.normal(16 * SCALE)),
    ),
    "one_hot_loss": lambda i: (
        torch.func.grad_and_value(one_hot_loss),
        (i.normal(4096 * SCALE, 1000), i.integers(1000, 4096 * SCALE)),
    ),
    "mlp_step": lambda i: training(
        mlp_loss,
        [i.normal(*shape) * 0.05 for shape in MLP_SHAPES],
        i.normal(128 * SCALE, 784),
        i.integers(10, 128 * SCALE),
    ),
    "gpt_step": lambda i: training(
        gpt_loss,
        [i.normal(*shape) * 0.02 for shape in GPT_SHAPES],
        *(i.integers(GPT_TOKENS, GPT_BATCH, GPT_LENGTH) for _ in range(2)),
    ),
    "skinny_product": lambda i: (functional.linear, (i.normal(8 * SCALE, 2048), i.normal(2048, 2048))),
    "deep_product": lambda i: (torch.matmul, (i.normal(64, 50000 * SCALE), i.normal(50000 * SCALE, 64))),
    "odd_product": lambda i: (torch.matmul, (i.normal(257 * SCALE, 513), i.normal(513, 129))),
    "small_products": lambda i: (torch.matmul, (i.normal(10000 * SCALE, 8, 8), i.normal(10000 * SCALE, 8, 8))),
    "conv_gradients": lambda i: convolution_gradients(i, 64, 56, 1),
    "strided_gradients": lambda i: convolution_gradients(i, 128, 28, 2),
    "distilgpt2": lambda i: pretrained("AutoModelForCausalLM", "distilbert/distilgpt2", i.integers(30000, SCALE, 128)),
    "minilm": lambda i: pretrained(
        "AutoModel", "sentence-transformers/all-MiniLM-L6-v2", i.integers(30000, 8 * SCALE, 128)
    ),
}
# They need a download, which a machine with a GPU may not be able to make.
PRETRAINED = ("distilgpt2", "minilm")
