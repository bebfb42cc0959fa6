"""Results have eager's strides, also where PyTorch's fake tensors give others."""

import pytest
import torch
from helpers import check, strict
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


def channels_last(*shape, dtype=torch.float32):
    return torch.randn(shape[0], *shape[2:], shape[1], dtype=dtype).movedim(-1, 1)


def reversed_order(*shape):
    return torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))


def group_norm(x):
    return functional.group_norm(x, 2)


CASES = {
    "group_norm in three dimensions": (group_norm, channels_last(2, 4, 3, 2, 3)),
    "group_norm in bfloat16": (group_norm, channels_last(2, 4, 3, 3, dtype=torch.bfloat16)),
    "group_norm of a large input": (group_norm, channels_last(2, 8, 160, 160)),
    "what follows group_norm": (lambda x: functional.silu(group_norm(x)) + 1, channels_last(2, 4, 3, 3)),
    "group_norm made contiguous": (lambda x: group_norm(x).contiguous(), channels_last(2, 4, 3, 3)),
    "group_norm reshaped": (lambda x: ((y := group_norm(x)), y.reshape(2, -1)), channels_last(2, 4, 3, 3)),
    "batch_norm": (lambda x: functional.batch_norm(x, None, None, training=True), reversed_order(3, 2, 3, 4)),
    "instance_norm": (functional.instance_norm, channels_last(2, 4, 3, 3)),
    "reflect": (lambda x: functional.pad(x, [1, 1, 2, 0], mode="reflect"), channels_last(2, 3, 4, 4)),
    "replicate": (lambda x: functional.pad(x, [1] * 6, mode="replicate"), channels_last(2, 3, 2, 3, 4)),
    "channel_shuffle": (lambda x: functional.channel_shuffle(x, 2), channels_last(2, 4, 3, 3)),
    "pixel_shuffle": (lambda x: functional.pixel_shuffle(x, 2), channels_last(2, 8, 3, 3)),
    "pixel_unshuffle": (lambda x: functional.pixel_unshuffle(x, 2), channels_last(2, 3, 4, 4)),
    "nearest": (lambda x: functional.interpolate(x, scale_factor=2), reversed_order(2, 3, 4)),
    "nll_loss": (
        lambda x, y: functional.nll_loss(x, y, reduction="none"),
        channels_last(2, 3, 2, 2),
        channels_last(2, 2, 2).gt(0).long(),
    ),
    "a method that broadcasts": (lambda x, y: x.copysign(y), reversed_order(10, 1, 5), reversed_order(10, 5)),
    "an operator that broadcasts": (lambda x, y: x // y, reversed_order(10, 1, 5), reversed_order(10, 5)),
    "a lone channel": (
        lambda x, weight: functional.conv1d(x, weight.transpose(1, 2).flip(2), groups=2),
        torch.randn(2, 32),
        torch.randn(24, 2, 1),
    ),
    "a lone image": (
        lambda x, weight: functional.conv2d(x.flip(2, 3), weight),
        torch.randn(6, 1, 5, 3).permute(1, 3, 0, 2),
        torch.randn(3, 3, 3, 3),
    ),
    "mixed layouts": (torch.xlogy, channels_last(5, 10, 5), torch.rand(5, 10, 5)),
}


def test_group_norm_keeps_channels_last():
    x = torch.randn(1, 2, 2, 2).to(memory_format=torch.channels_last)
    assert check(group_norm, x).stride() == (8, 1, 4, 2)


@pytest.mark.parametrize("name", CASES)
def test_as_eager(name):
    check(*CASES[name])


def test_at_symbolic_sizes():
    compiled = strict(group_norm, dynamic=True)
    check(group_norm, channels_last(2, 4, 3, 5), compiled=compiled)
    with torch.compiler.set_stance("fail_on_recompile"):
        check(group_norm, channels_last(3, 4, 6, 7), compiled=compiled)


@pytest.mark.parametrize("recomputed", [False, True])
def test_in_training(recomputed):
    def f(x):
        return checkpoint(group_norm, x, use_reentrant=False) if recomputed else group_norm(x)

    x, weights = channels_last(2, 4, 3, 3).requires_grad_(), channels_last(2, 4, 3, 3)
    ours, theirs = ((y := each(x), *torch.autograd.grad(y, x, weights)) for each in (strict(f), f))
    torch.testing.assert_close(ours, theirs, check_stride=True)


def test_strides_that_a_program_reads_fit_its_tensors():
    def f(x):
        y = group_norm(x)
        return y.as_strided(y.shape, y.stride()) * 2

    x = channels_last(2, 4, 3, 3)
    torch.testing.assert_close(strict(f)(x), f(x))
