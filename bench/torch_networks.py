"""The steps of networks.py, in PyTorch. Those that start with `bf16_` run under autocast."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from harness import Inputs
from networks import BATCH, MOMENTUM, NAMES, RATE, WIDTH, Networks
from torch.nn import functional
from torch_workloads import Workload

Compile = Callable[[Callable[..., Any]], Callable[..., Any]]


def two_lstms(x: torch.Tensor, weights: list[torch.Tensor]) -> Any:
    """What `nn.LSTM` calls."""
    zeros = x.new_zeros(2, BATCH, WIDTH)
    return torch.lstm(x, (zeros, zeros), weights, True, 2, 0.0, True, False, False)[0]


_IN_PYTORCH = Networks(
    conv=lambda x, w, stride, groups: functional.conv2d(x, w, None, stride, w.shape[-1] // 2, groups=groups),
    conv_transpose=lambda x, w: functional.conv_transpose2d(x, w, stride=2),
    batch_norm=lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
    relu=functional.relu,
    relu6=functional.relu6,
    max_pool=lambda x: functional.max_pool2d(x, 2),
    join=lambda a, b: torch.cat([a, b], 1),
    two_lstms=two_lstms,
    cross_entropy=functional.cross_entropy,
)


def training_step(name: str, inputs: Inputs, compile: Compile = lambda function: function) -> Workload:
    """As users write it: the loss and the update are compiled, and autograd runs between them."""
    loss, weights, batch = _IN_PYTORCH.workload(name.removeprefix("bf16_"), inputs)
    velocities = [torch.zeros_like(each.requires_grad_()) for each in weights]

    @compile
    def forward() -> Any:
        with torch.autocast(weights[0].device.type, torch.bfloat16, enabled=name.startswith("bf16_")):
            return loss(weights, *batch)

    @compile
    def update(gradients: list[torch.Tensor]) -> None:
        for each, velocity, gradient in zip(weights, velocities, gradients, strict=True):
            each.sub_(velocity.mul_(MOMENTUM).add_(gradient), alpha=RATE)

    def step() -> torch.Tensor:
        value = forward()
        gradients = torch.autograd.grad(value, weights)
        with torch.no_grad():
            update(list(gradients))
        return value.detach()

    return step, ()


NETWORKS = {name: functools.partial(training_step, name) for name in NAMES}
MIXED = {f"bf16_{name}": functools.partial(training_step, f"bf16_{name}") for name in NAMES}
