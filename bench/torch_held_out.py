"""Programs that the compiler is never tuned on. One that guides a change moves to torch_applications.py."""

from collections.abc import Callable

import torch
from harness import Inputs
from torch import Tensor
from torch.nn import functional
from torch_applications import halves, links, normals, pulled_back, weights
from torch_workloads import Workload


def flocking(positions: Tensor, velocities: Tensor) -> Tensor:
    is_near = (positions[:, None] - positions).square().sum(-1, keepdim=True) < 0.25
    return 0.9 * velocities + 0.1 * (is_near * velocities).sum(1) / is_near.sum(1)


def shallow_water(height: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    u = u - 0.1 * functional.pad(height.diff(dim=0), (0, 0, 1, 1))
    v = v - 0.1 * functional.pad(height.diff(dim=1), (1, 1))
    return height - 0.1 * (u.diff(dim=0) + v.diff(dim=1)), u, v


def face_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    a, b, c = vertices[faces].unbind(1)
    normal = torch.linalg.cross(b - a, c - a)
    return normal * (normal.square().sum(-1, keepdim=True) + 1).rsqrt()


def neighbour_mean(x: Tensor, own: Tensor, other: Tensor, source: Tensor, target: Tensor) -> Tensor:
    counts = torch.zeros(len(x)).index_add(0, target, torch.ones(len(target))).clamp(min=1)
    mean = torch.zeros_like(x).index_add(0, target, x[source]) / counts[:, None]
    return functional.normalize((x @ own + mean @ other).relu(), dim=1)


def state_space_step(state: Tensor, x: Tensor, rate: Tensor, decay: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    step = functional.softplus(rate)[..., None]
    state = state * (-step * decay.abs()).exp() + step * x[..., None] * b[:, None]
    return (state * b[:, None]).sum(-1), state


def gated_cell(x: Tensor, h: Tensor, gate: Tensor, fresh: Tensor) -> Tensor:
    forget = functional.linear(torch.cat((x, h), 1), gate).sigmoid()
    return h + forget * (functional.linear(torch.cat((x, forget * h), 1), fresh).tanh() - h)


def tone_map(image: Tensor) -> Tensor:
    light = image.float() / 255
    luminance = (light * torch.tensor([0.2126, 0.7152, 0.0722])).sum(-1, keepdim=True)
    return (light * (1 + luminance / 4) / (1 + luminance)).sqrt()


def pyramid_level(images: Tensor) -> Tensor:
    return images - functional.interpolate(functional.avg_pool2d(images, 2), scale_factor=2)


def box_overlaps(first: Tensor, second: Tensor) -> Tensor:
    def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
        return boxes[..., :2], boxes[..., :2] + boxes[..., 2:].abs() + 0.1

    (low, high), (other_low, other_high) = corners(first[:, None]), corners(second)
    shared = (high.minimum(other_high) - low.maximum(other_low)).clamp(min=0).prod(-1)
    return shared / ((high - low).prod(-1) + (other_high - other_low).prod(-1) - shared)


def mixture_likelihood(points: Tensor, means: Tensor, log_scales: Tensor) -> Tensor:
    return (-0.5 * ((points[:, None] - means) * (-log_scales).exp()).square() - log_scales).sum(-1).logsumexp(1)


def squeeze_excite(x: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return x * ((x.mean((2, 3)) @ down).relu() @ up).sigmoid()[..., None, None]


def cosine_scores(queries: Tensor, keys: Tensor) -> Tensor:
    return functional.normalize(queries, dim=1) @ functional.normalize(keys, dim=1).T


def oscillators(phases: Tensor, rates: Tensor) -> Tensor:
    return phases + 0.01 * (rates + phases.sin().mean() * phases.cos() - phases.cos().mean() * phases.sin())


HELD_OUT: dict[str, Callable[[Inputs], Workload]] = {
    "flocking": lambda i: (flocking, normals(i, (1201, 2), (1201, 2))),
    "shallow_water": lambda i: (shallow_water, normals(i, (613, 811), (614, 811), (613, 812))),
    "face_normals": lambda i: (face_normals, (i.normal(35_947, 3), i.integers(35_947, 69_451, 3))),
    "neighbour_mean": lambda i: (
        neighbour_mean,
        (i.normal(7001, 36), *weights(i, (36, 52), (36, 52)), *links(i, 7001, 61_000)),
    ),
    "state_space_step": lambda i: (
        state_space_step,
        normals(i, (7, 1100, 12), (7, 1100), (7, 1100), (1100, 12), (7, 12)),
    ),
    "gated_cell": lambda i: (gated_cell, (*normals(i, (21, 130), (21, 410)), *weights(i, (410, 540), (410, 540)))),
    "tone_map": lambda i: (tone_map, (i.integers(256, 683, 1025, 3).byte(),)),
    "pyramid_level": lambda i: (pyramid_level, (i.normal(5, 3, 322, 486),)),
    "box_overlaps": lambda i: (box_overlaps, normals(i, (901, 4), (703, 4))),
    "mixture_likelihood": lambda i: (mixture_likelihood, (*normals(i, (30_011, 3), (11, 3)), *weights(i, (11, 3)))),
    "rms_norm_gradients": lambda i: (
        pulled_back(lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6)),
        normals(i, (1403, 900), (1403, 900), (900,)),
    ),
    "instance_norm": lambda i: (
        lambda x: functional.leaky_relu(functional.instance_norm(x)),
        (i.normal(3, 37, 97, 101),),
    ),
    "long_standardize": lambda i: (
        lambda x: (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True),
        (i.normal(2, 1_200_007),),
    ),
    "low_rank_update": lambda i: (
        lambda x, a, b: x + x @ a @ b,
        (i.normal(1203, 700), *weights(i, (700, 6), (6, 700))),
    ),
    "covariances": lambda i: (lambda x: x.mT @ x / 210, (i.normal(150, 210, 22),)),
    "grouped_convolution": lambda i: (
        lambda x, w: functional.silu(functional.conv2d(x, w, padding=1, groups=4)),
        (i.normal(3, 88, 27, 27), *weights(i, (88, 22, 3, 3))),
    ),
    "squeeze_excite": lambda i: (squeeze_excite, normals(i, (9, 120, 27, 27), (120, 30), (30, 120))),
    "bf16_gated_residual": lambda i: (
        lambda x, gate, up: x + functional.gelu(gate) * up,
        halves(*normals(i, (601, 1400), (601, 1400), (601, 1400))),
    ),
    "symbolic_cosine_scores": lambda i: (cosine_scores, normals(i, (171, 300), (1009, 300))),
    "oscillators_in_l1": lambda i: (oscillators, normals(i, (2003,), (2003,))),
    "smoothed_labels_in_l2": lambda i: (
        lambda x, labels: functional.cross_entropy(x, labels, reduction="none", label_smoothing=0.1),
        (i.normal(411, 101), i.integers(101, 411)),
    ),
}
