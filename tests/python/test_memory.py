"""Strides, aliases and writes."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import check, strict

import braze

LAYOUTS = {
    "transposed": lambda: torch.randn(7, 5).T,
    "with gaps": lambda: torch.randn(11, 16)[1::2, 2::2],
    "repeating": lambda: torch.randn(7).expand(5, 7),
    "overlapping": lambda: torch.randn(11).unfold(0, 7, 1),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_inputs_of_any_layout(layout, dynamic):
    def f(x):
        return x * 2, x.softmax(0), x.reshape(-1).cumsum(0), x.T.contiguous() + 1

    check(f, LAYOUTS[layout](), compiled=strict(f, dynamic=dynamic))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_results_have_the_strides_of_eager(order):
    check(lambda x: (x.sin(), x.clone(), torch.zeros_like(x), x.double()), torch.randn(2, 3, 4).permute(order))


def test_channels_last():
    x, weight = torch.randn(2, 3, 8, 8).to(memory_format=torch.channels_last), torch.randn(5, 3, 3, 3)
    check(lambda x, w: (torch.conv2d(x, w).relu(), x.contiguous(), torch.max_pool2d(x, 2)), x, weight)


def test_a_view_that_only_the_strides_of_eager_allow():
    check(lambda x: (x + 1).T.view(-1) * 2, torch.randn(3, 4).T)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_result_with_gaps(dynamic):
    def f(x, y):
        return torch.slice_scatter(x, y, 0, 1, 3)

    x, y = torch.randn(5, 14)[:, ::2], torch.randn(2, 7)
    check(f, x, y, compiled=strict(f, dynamic=dynamic))


def test_results_alias_what_they_do_in_eager():
    def f(x):
        y = x + 1
        return x[1], y, y.T[1:], x * 1, x + 0, x.clone(), x.clone()

    x = torch.zeros(3, 3)
    row, y, part, *copies = strict(f)(x)
    for number, each in enumerate(copies):
        each.fill_(number)
    assert [each.unique().tolist() for each in (x, *copies)] == [[0], [0], [1], [2], [3]]
    row.fill_(5)
    part.fill_(7)
    assert x[:, 0].tolist() == [0, 5, 0]
    assert y[0].tolist() == [1, 7, 7]


@pytest.mark.parametrize("length", [4, 67, 1 << 18])
def test_a_write_reads_the_old_values(length):
    def shift(x):
        x[1:] = x[:-1].clone()

    x = torch.arange(length)
    strict(shift)(x)
    assert x.tolist() == [0, *range(length - 1)]


def test_inputs_that_are_swapped():
    def swap(x, y):
        old = x.clone()
        x.copy_(y)
        y.copy_(old)
        return old

    check(swap, torch.randn(50), torch.randn(50))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", ["transposed", "with gaps"])
def test_writes_to_views_of_inputs(layout, dynamic):
    def f(x, index):
        x[0].mul_(2)
        x.diagonal().zero_()
        x[index] += 1
        return x.T, x.sum(0)

    check(f, LAYOUTS[layout](), torch.tensor([1, 3]), compiled=strict(f, dynamic=dynamic))


def test_a_write_is_seen_by_autograd():
    x = torch.ones(3)
    strict(lambda x: x.add_(1))(x)
    assert x._version > 0


def test_overlapping_arguments():
    def f(x, y):
        x *= 2
        return x + y

    def on_windows(compiled, start):
        ones = torch.ones(12)
        return compiled(ones[:4], ones[start : start + 4]).tolist()

    compiled = strict(f)
    assert on_windows(compiled, 2) == on_windows(compiled, 2) == [4, 4, 3, 3]
    with pytest.raises(braze.Error, match="overlaps"):
        on_windows(compiled, 1)

    torch.compiler.reset()
    compiled = torch.compile(f, backend="braze")
    assert compiled(torch.ones(4), torch.ones(4)).tolist() == [3, 3, 3, 3]
    assert [on_windows(compiled, start) for start in (2, 1)] == [[4, 4, 3, 3], [4, 4, 4, 3]]

    torch.compiler.reset()
    compiled = strict(f)
    assert on_windows(compiled, 4) == on_windows(compiled, 7) == [3, 3, 3, 3]


def test_as_strided_counts_from_where_the_storage_starts():
    def f(x):
        computed = (x + 1).T.contiguous().T
        return (
            x.as_strided([2], [3], 4) * 1,
            torch.as_strided_copy(x, [2], [3], 4),
            computed.as_strided([4], [1], 1) * 1,
        )

    compiled, storage = strict(f), torch.arange(20.0)
    for start in (2, 3):
        check(f, storage[start : start + 6].view(2, 3), compiled=compiled)


def test_threads_share_a_function():
    f = strict(lambda x: (x * x).sum(0))
    inputs = [torch.randn(300, 40) for _ in range(32)]
    f(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(f, inputs)), [(x * x).sum(0) for x in inputs])


def test_as_strided_reads_the_storage_before_a_slice_that_was_written():
    def f(x):
        x.as_strided([2], [2], 1).mul_(3)
        return x.as_strided([3], [1], 0) + 1

    def g(x):
        return torch.slice_scatter(x, x[:2] * 2, 0, 1, 3).as_strided([2], [1], 2)

    for each in (f, g):
        check(each, torch.arange(1.0, 8.0)[1:], compiled=torch.compile(each, backend="braze", fullgraph=True))


def grown_by_resize(x):
    y = x + 1
    y.resize_(8)[4:] = 0
    return y


def grown_by_out(x):
    buffer = x[:2] * 0
    return torch.add(x, 1, out=buffer) * 2


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("function", [grown_by_resize, grown_by_out])
def test_a_function_can_grow_what_it_has_computed(function):
    check(function, torch.randn(4), compiled=torch.compile(function, backend="braze"))


def test_an_empty_result_can_grow():
    buffer = strict(lambda x: x.new_empty(0))(torch.ones(1))
    assert torch.add(torch.ones(3), 1, out=buffer).tolist() == [2, 2, 2]
