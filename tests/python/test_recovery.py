"""With the fallback on, a failure of Braze's at any stage leaves the work to PyTorch."""

import pytest
import torch
from helpers import check, strict
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import braze
from braze import _backend, _statistics, ops

aten = torch.ops.aten
calls = []


@torch.library.custom_op("recovery::count", mutates_args=("counter",))
def count(counter: torch.Tensor) -> None:
    calls.append(None)
    counter += 1


def lenient(function, **settings):
    return torch.compile(function, backend="braze", fullgraph=True, **settings)


def fail(*_args, **_kwargs):
    raise ZeroDivisionError("a fault")


def fail_at_five(operator, lowering):
    braze.register(operator)(lambda x: fail() if x.size(0) == 5 else lowering(x))


def test_a_lowering_that_fails_in_any_way():
    braze.register(aten.sin)(lambda x: fail())
    check(torch.sin, torch.randn(3), compiled=lenient(torch.sin))
    assert braze.explain(torch.sin, torch.randn(3)).fallbacks[0].reason == "ZeroDivisionError: a fault"


def test_a_graph_that_cannot_be_traced_with_braze_s_operators(monkeypatch):
    monkeypatch.setitem(_statistics.DECOMPOSITIONS, aten.sin.default, fail)
    check(torch.sin, torch.randn(3), compiled=lenient(torch.sin))
    with pytest.raises(Exception, match="a fault"):
        strict(torch.sin)(torch.randn(3))


def test_a_graph_that_cannot_be_partitioned(monkeypatch):
    def f(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x.add_(1),))[1:], x.size(0) * 2

    monkeypatch.setattr(_backend, "partition", fail)
    check(f, torch.randn(3), compiled=lenient(f, dynamic=True))


def test_a_size_that_fails_late_runs_in_pytorch_and_writes_once(caplog):
    def f(x, total):
        count(total)
        x.add_(1)
        return x[1:].cos(), x.sin().view(-1, 1) * x.size(0)

    fail_at_five(aten.sin, ops.sin)
    compiled = lenient(f, dynamic=True)
    calls.clear()
    for size in (4, 5, 5, 6, 5):
        check(f, torch.randn(size), torch.zeros(()), compiled=compiled)
    assert len(calls) == 2 * 5
    assert [each.message for each in caplog.records if each.name == "braze"] == [
        "Braze failed to compile a piece, which runs in PyTorch: ZeroDivisionError: a fault"
    ]


def test_with_the_fallback_off_a_late_failure_is_raised():
    fail_at_five(aten.sin, ops.sin)
    compiled = strict(lambda x: x.sin(), dynamic=True)
    compiled(torch.ones(4))
    with pytest.raises(ZeroDivisionError):
        compiled(torch.ones(5))


@pytest.mark.parametrize("failing", [(aten.sin, ops.sin), (aten.cos, ops.cos)], ids=["forward", "backward"])
def test_a_pass_that_fails_late_draws_what_the_other_does(failing):
    def f(x):
        return checkpoint(lambda x: functional.dropout(x.sin() * torch.rand_like(x)), x, use_reentrant=False)

    fail_at_five(*failing)
    compiled = lenient(f, dynamic=True)
    for size in (4, 5):
        x = torch.ones(size, 100, requires_grad=True)
        y = compiled(x)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y / x.tan())


def test_values_that_only_braze_refuses():
    def f(x, index):
        x.add_(1)
        return x.take(index)

    braze.register(aten.take)(lambda x, index: ops.gather(x, 0, index))
    check(f, torch.randn(3), torch.tensor([-1]), compiled=lenient(f))


@pytest.mark.parametrize("has_effect", [False, True])
def test_values_that_both_refuse_are_an_error_and_nothing_happens_twice(has_effect):
    def f(x, index, counter):
        if has_effect:
            count(counter)
        x.add_(1)
        return x[index + counter]

    x = torch.zeros(3)
    calls.clear()
    with pytest.raises(braze.Error, match="out of bounds"):
        lenient(f)(x, torch.tensor([7]), torch.zeros(1, dtype=torch.int64))
    assert (x.tolist(), len(calls)) == ([0, 0, 0], has_effect)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int16, torch.complex64])
def test_a_write_to_memory_that_is_read_as_another_dtype(dtype):
    def f(x):
        y = x.view(dtype) + 1
        x.add_(1)
        return y

    check(f, torch.randn(4), compiled=lenient(f))
    assert "a piece" not in str(braze.explain(f, torch.randn(4)))


DRAWS = {
    "rand_like": torch.rand_like,
    "randn": lambda x: torch.randn(x.shape),
    "randint": lambda x: torch.randint(9, x.shape),
    "bernoulli": lambda x: torch.bernoulli(x.detach() / 2),
    "uniform_": lambda x: torch.empty_like(x).uniform_(1, 2),
    "normal": lambda x: torch.normal(x.detach(), 2.0),
    "exponential_": lambda x: torch.empty_like(x).exponential_(),
    "randperm": lambda x: torch.randperm(x.size(0)),
    "multinomial": lambda x: torch.multinomial(x.detach(), x.size(0), replacement=True),
    "poisson, which falls back": lambda x: torch.poisson(x.detach()),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", DRAWS)
def test_a_checkpoint_repeats_its_draws(name, dynamic):
    def f(x):
        return checkpoint(lambda x: x * DRAWS[name](x), x, use_reentrant=False)

    compiled = (lenient if "falls back" in name else strict)(f, dynamic=dynamic)
    x = torch.ones(50, requires_grad=True)
    first, second = compiled(x), compiled(x)
    assert not torch.equal(first, second)
    for y in (first, second):
        assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_a_checkpoint_repeats_its_draws_for_batched_gradients():
    x = torch.ones(20, requires_grad=True)
    y = lenient(lambda x: checkpoint(functional.dropout, x, use_reentrant=False))(x)
    assert torch.equal(torch.autograd.grad(y, x, torch.eye(20), is_grads_batched=True)[0], y.diag())
