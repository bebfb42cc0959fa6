"""Programs from many fields and at awkward sizes, as users write them in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from harness import Inputs
from torch import Tensor
from torch.nn import functional
from torch_workloads import Workload


def gravity(positions: Tensor, masses: Tensor) -> Tensor:
    apart = positions[None] - positions[:, None]
    softened = (apart * apart).sum(-1, keepdim=True) + 0.5
    return (apart * masses[:, None] * softened.rsqrt() ** 3).sum(1)


def bounce(positions: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
    speed = velocities.norm(dim=-1, keepdim=True)
    velocities = velocities - 0.01 * (positions + 0.1 * speed * velocities)
    positions = positions + 0.01 * velocities
    return positions.clamp(-2, 2), torch.where(positions.abs() > 2, -velocities, velocities)


def springs(positions: Tensor, first: Tensor, second: Tensor) -> Tensor:
    apart = positions[second] - positions[first]
    pull = apart * (1 - (apart.square().sum(-1, keepdim=True) + 1).rsqrt())
    return torch.zeros_like(positions).index_add(0, first, pull).index_add(0, second, -pull)


def heat(u: Tensor) -> Tensor:
    inner = u[1:-1, 1:-1, 1:-1]
    around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return inner + 0.1 * (around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * inner)


def reaction_diffusion(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    def laplacian(x: Tensor) -> Tensor:
        return x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1) - 4 * x

    reacted = u * v * v
    return u + 0.16 * laplacian(u) - reacted + 0.04 * (1 - u), v + 0.08 * laplacian(v) + reacted - 0.1 * v


def rotate(quaternions: Tensor, vectors: Tensor) -> Tensor:
    unit = functional.normalize(quaternions, dim=-1)
    twice = 2 * torch.linalg.cross(unit[:, 1:], vectors)
    return vectors + unit[:, :1] * twice + torch.linalg.cross(unit[:, 1:], twice)


def graph_convolution(x: Tensor, weight: Tensor, source: Tensor, target: Tensor) -> Tensor:
    degree = torch.ones(len(x)).index_add(0, target, torch.ones(len(target)))
    messages = (x @ weight)[source] * (degree[source] * degree[target]).rsqrt()[:, None]
    return messages.new_zeros(len(x), weight.shape[1]).index_add(0, target, messages).relu()


def edge_softmax(scores: Tensor, source: Tensor, target: Tensor) -> Tensor:
    logits = functional.leaky_relu(scores[source] + scores[target], 0.2)
    index = target[:, None].expand_as(logits)
    weights = (logits - torch.full_like(scores, -1e9).scatter_reduce(0, index, logits, "amax")[target]).exp()
    return weights / torch.zeros_like(scores).index_add(0, target, weights)[target]


def lstm_cell(x: Tensor, h: Tensor, c: Tensor, w: Tensor, u: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    keep, forget, fresh, show = (functional.linear(x, w, b) + functional.linear(h, u)).chunk(4, 1)
    c = forget.sigmoid() * c + keep.sigmoid() * fresh.tanh()
    return show.sigmoid() * c.tanh(), c


def gru_cell(x: Tensor, h: Tensor, w: Tensor, u: Tensor) -> Tensor:
    ours, theirs = (x @ w).chunk(3, 1), (h @ u).chunk(3, 1)
    reset, update = (ours[0] + theirs[0]).sigmoid(), (ours[1] + theirs[1]).sigmoid()
    return torch.lerp((ours[2] + reset * theirs[2]).tanh(), h, update)


def edges(image: Tensor) -> Tensor:
    gray = (image.float() * torch.tensor([0.299, 0.587, 0.114])).sum(-1) / 255
    across = gray[:, 2:] - gray[:, :-2]
    down = gray[2:] - gray[:-2]
    dx = across[:-2] + 2 * across[1:-1] + across[2:]
    dy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return (dx * dx + dy * dy).sqrt()


def resize(images: Tensor) -> Tensor:
    planes = images.permute(0, 3, 1, 2).float() / 255
    small = functional.interpolate(planes, (224, 224), mode="bilinear")
    return ((small - torch.tensor([0.485, 0.456, 0.406])[:, None, None]) / 0.225).contiguous()


def unsharp_mask(image: Tensor, taps: Tensor) -> Tensor:
    blurred = functional.conv2d(image, taps.expand(3, 1, 1, 5), padding=(0, 2), groups=3)
    blurred = functional.conv2d(blurred, taps[:, None].expand(3, 1, 5, 1), padding=(2, 0), groups=3)
    return (image + 1.5 * (image - blurred)).clamp(-4, 4)


def pulled_back(forward: Callable[..., Tensor]) -> Callable[..., Any]:
    """Takes the gradient of the result, and then the arguments."""
    return lambda gradient, *arguments: torch.func.vjp(forward, *arguments)[1](gradient)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True).relu()


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype) * weight


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    return (points[:, None] - centres).square().sum(-1).argmin(1)


def black_scholes(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
    spread = 0.3 * years.sqrt()
    high = ((spot / strike).log() + 0.065 * years) / spread
    return spot * torch.special.ndtr(high) - strike * (-0.02 * years).exp() * torch.special.ndtr(high - spread)


def rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = x[..., 0::2], x[..., 1::2]
    return torch.stack((even * cos - odd * sin, even * sin + odd * cos), -1).flatten(-2)


def pendulums(angle: Tensor, speed: Tensor) -> tuple[Tensor, Tensor]:
    for _ in range(4):
        speed = speed - 0.01 * (angle.sin() + 0.1 * speed)
        angle = angle + 0.01 * speed
    return angle, speed


def feed_forward(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return x + functional.linear(functional.gelu(functional.linear(x, up)), down)


def halves(*tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(each.bfloat16() for each in tensors)


def links(inputs: Inputs, nodes: int, count: int) -> tuple[Tensor, Tensor]:
    return inputs.integers(nodes, count), inputs.integers(nodes, count)


def normals(inputs: Inputs, *shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
    return tuple(inputs.normal(*shape) for shape in shapes)


def weights(inputs: Inputs, *shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
    return tuple(each * 0.05 for each in normals(inputs, *shapes))


# One whose name starts with "symbolic_" is compiled with dynamic sizes, at another batch size than is timed.
APPLICATIONS: dict[str, Callable[[Inputs], Workload]] = {
    "gravity": lambda i: (gravity, (i.normal(1500, 3), i.normal(1500).abs())),
    "bounce": lambda i: (bounce, normals(i, (300_001, 2), (300_001, 2))),
    "springs": lambda i: (springs, (i.normal(20_000, 3), *links(i, 20_000, 150_000))),
    "rotate": lambda i: (rotate, normals(i, (100_003, 4), (100_003, 3))),
    "heat": lambda i: (heat, (i.normal(131, 130, 129),)),
    "reaction_diffusion": lambda i: (reaction_diffusion, normals(i, (701, 703), (701, 703))),
    "graph_convolution": lambda i: (graph_convolution, (*normals(i, (9001, 50), (50, 40)), *links(i, 9001, 80_000))),
    "edge_softmax": lambda i: (edge_softmax, (i.normal(9001, 4), *links(i, 9001, 120_000))),
    "lstm_cell": lambda i: (
        lstm_cell,
        (*normals(i, (33, 200), (33, 300), (33, 300)), *weights(i, (1200, 200), (1200, 300), (1200,))),
    ),
    "gru_cell": lambda i: (gru_cell, (*normals(i, (3, 250), (3, 250)), *weights(i, (250, 750), (250, 750)))),
    "edges": lambda i: (edges, (i.integers(256, 721, 1283, 3).byte(),)),
    "resize": lambda i: (resize, (i.integers(256, 4, 375, 500, 3).byte(),)),
    "unsharp_mask": lambda i: (unsharp_mask, (i.normal(1, 3, 601, 801), torch.tensor([1, 4, 6, 4, 1]) / 16)),
    "batch_norm": lambda i: (batch_norm, normals(i, (24, 48, 29, 29), (48,), (48,))),
    "group_norm_gradients": lambda i: (
        pulled_back(lambda x, w, b: functional.silu(functional.group_norm(x, 8, w, b))),
        normals(i, (6, 96, 31, 31), (6, 96, 31, 31), (96,), (96,)),
    ),
    "layer_norm_gradients": lambda i: (pulled_back(layer_norm), normals(i, (3001, 333), (3001, 333), (333,), (333,))),
    "short_softmax": lambda i: (lambda x: x.softmax(-1), (i.normal(200_003, 5),)),
    "long_log_softmax": lambda i: (lambda x: x.log_softmax(-1), (i.normal(3, 700_001),)),
    "nearest_centre": lambda i: (nearest_centre, normals(i, (50_001, 5), (17, 5))),
    "black_scholes": lambda i: (black_scholes, tuple(i.normal(250_007).double().abs() + 1 for _ in range(3))),
    "rotary": lambda i: (rotary, normals(i, (3, 12, 257, 80), (257, 40), (257, 40))),
    "matrix_vector": lambda i: (lambda a, x: (a @ x).tanh(), (i.normal(3001, 1201), i.normal(1201) * 0.05)),
    "thin_product": lambda i: (torch.matmul, normals(i, (40_001, 67), (67, 5))),
    "batched_product": lambda i: (lambda a, b: a @ b.mT, normals(i, (96, 49, 35), (96, 49, 35))),
    "transforms": lambda i: (torch.matmul, normals(i, (60_001, 3, 3), (60_001, 3, 3))),
    "stem_convolution": lambda i: (
        lambda x, w: functional.max_pool2d(functional.conv2d(x, w, stride=2, padding=3).relu(), 3, 2, 1),
        normals(i, (2, 3, 225, 225), (48, 3, 7, 7)),
    ),
    "separable_convolution": lambda i: (
        lambda x, d, p: functional.conv2d(functional.relu6(functional.conv2d(x, d, padding=1, groups=72)), p),
        normals(i, (4, 72, 37, 37), (72, 1, 3, 3), (40, 72, 1, 1)),
    ),
    "dilated_convolution": lambda i: (
        lambda x, w: functional.glu(functional.conv1d(x, w, dilation=4), 1),
        (i.normal(2, 40, 4001), *weights(i, (80, 40, 3))),
    ),
    "bf16_rms_norm": lambda i: (rms_norm, halves(*normals(i, (1001, 1536), (1536,)))),
    "bf16_feed_forward": lambda i: (feed_forward, halves(i.normal(197, 384), *weights(i, (1536, 384), (384, 1536)))),
    "symbolic_layer_norm": lambda i: (layer_norm, normals(i, (2003, 520), (520,), (520,))),
    "symbolic_feed_forward": lambda i: (feed_forward, (i.normal(301, 200), *weights(i, (800, 200), (200, 800)))),
    "pendulums_in_l1": lambda i: (pendulums, normals(i, (1501,), (1501,))),
    "layer_norm_in_l2": lambda i: (layer_norm, normals(i, (197, 192), (192,), (192,))),
}
