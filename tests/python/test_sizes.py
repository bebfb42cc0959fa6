"""Symbolic sizes and numbers."""

import math

import pytest
import torch
from helpers import check, strict
from torch.nn import functional

import braze

PROGRAMS = {
    "softmax": lambda x: (x * 2).softmax(-1),
    "reshape": lambda x: x.view(-1).cumsum(0).view(x.size(1), x.size(0)) + 1,
    "slices": lambda x: torch.cat([x[1:], x[: x.size(0) // 2]]).mean(0),
    "sizes as numbers": lambda x: x * x.size(0) + torch.arange(x.size(1)) / math.sqrt(x.size(0)),
    "product": lambda x: functional.layer_norm(x @ x.T, [x.size(0)]),
    "convolution": lambda x: functional.conv2d(x[None, None], torch.ones(2, 1, 2, 2), stride=2).flatten(1).sum(1),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_trace_serves_all_sizes(name):
    compiled = strict(PROGRAMS[name], dynamic=True)
    check(PROGRAMS[name], torch.randn(6, 9), compiled=compiled)
    traces = braze._core.count_traces()
    with torch.compiler.set_stance("fail_on_recompile"):
        for shape in [(7, 5), (33, 17), (8, 70)]:
            check(PROGRAMS[name], torch.randn(shape), compiled=compiled, atol=1e-4, rtol=1e-5)
    assert braze._core.count_traces() == traces


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("settings", [{}, {"ignore_index": 1, "weight": torch.rand(5)}, {"label_smoothing": 0.1}])
def test_a_loss_at_its_second_batch_size(reduction, settings):
    def f(x, y):
        losses = functional.cross_entropy(x, y, reduction=reduction, **settings)
        return losses, losses.mean()

    compiled = strict(f)
    for batch in (8, 6, 7):
        check(f, torch.randn(batch, 5), torch.randint(5, (batch,)), compiled=compiled)


@pytest.mark.filterwarnings("ignore:Using a target size", "ignore:reduction")
@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("name", ["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div"])
def test_a_loss_broadcasts_both_sides(name, reduction):
    def f(x, y):
        direct = getattr(torch.ops.aten, name)(x, y, ["none", "mean"].index(reduction))
        return getattr(functional, name)(x, y, reduction=reduction), direct

    check(f, torch.randn(2, 1), torch.rand(2))


def test_no_elements_and_no_dimensions():
    compiled = strict(lambda x: (x.sum(), x.mean(), x * 2), dynamic=True)
    for shape in [(3, 2), (0, 2), (1, 2), ()]:
        check(lambda x: (x.sum(), x.mean(), x * 2), torch.randn(shape), compiled=compiled)


def test_numbers_that_vary():
    def f(x, count, factor):
        return functional.leaky_relu(x * factor, 1 / x.size(0))[:count] + (x.size(0) > 4) + -count // 2

    compiled = strict(f, dynamic=True)
    for size, count, factor in [(5, 3, 0.5), (5, 4, 0.25), (4, 2, 3.0)]:
        check(f, torch.randn(size), count, factor, compiled=compiled)


def test_sizes_that_depend_on_values():
    def f(x):
        positive = x[x > 0]
        return positive.exp() / positive.numel(), x.round().unique() * 2, x * x.argmax().item()

    compiled = strict(f)
    for x in (torch.randn(9), torch.randn(9), -torch.ones(9)):
        check(f, x, compiled=compiled)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[n[0].item()] * 2,
        lambda x, n: torch.cat([each.cumsum(0) for each in x.split(n.tolist())]),
        lambda x, n: x[x > 0].view(-1, 2).sum(1),
    ],
)
def test_sizes_that_are_read_from_a_tensor(function):
    check(function, torch.tensor([1.0, -2, 3, 4, -5, 6, -7]), torch.tensor([2, 5]))


def test_long_chains_of_views():
    def f(x):
        for _ in range(400):
            x = x[1:]
        return x, x * 2

    check(f, torch.randn(500))


def test_as_strided_past_the_end_of_a_slice():
    def f(x, count):
        return (x * 2)[:count].as_strided((4,), (1,)) + 1

    compiled = strict(f)
    for count in (5, 6, 3):
        check(f, torch.arange(8.0), count, compiled=compiled)
