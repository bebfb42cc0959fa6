"""Tensors whose memory is not their values: negated, conjugated, and known to be zero."""

import pytest
import torch
from helpers import strict

LAZY = {
    "negated": lambda x: torch._neg_view(-x),
    "the imaginary part of a conjugate": lambda x: torch.complex(x, -x).conj().imag,
    "zero": lambda x: torch._efficientzerotensor(x.shape),
}


@torch.library.custom_op("lazy_bits::hide", mutates_args=())
def hide(x: torch.Tensor, kind: str) -> torch.Tensor:
    return LAZY[kind](x)


@torch.library.custom_op("lazy_bits::hide_beside_a_number", mutates_args=())
def hide_beside_a_number(x: torch.Tensor, kind: str) -> tuple[torch.Tensor, int]:
    return LAZY[kind](x), 1


hide.register_fake(lambda x, kind: torch.empty_like(x))
hide_beside_a_number.register_fake(lambda x, kind: (torch.empty_like(x), torch.library.get_ctx().new_dynamic_size()))


def values_of(tensor):
    return tensor.clone().tolist()


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("shape", [(), (5,)])
@pytest.mark.parametrize("kind", LAZY)
def test_a_gradient(kind, shape, dynamic):
    x, gradient = torch.ones(shape, requires_grad=True), LAZY[kind](torch.ones(shape))
    strict(lambda x: x * 2, dynamic=dynamic)(x).backward(gradient)
    assert values_of(x.grad) == values_of(torch.full(shape, 0 if kind == "zero" else 2))


@pytest.mark.parametrize("kind", LAZY)
def test_an_input(kind):
    def f(x):
        return x * 2, x.T @ x, x[1].clone(), x[0, 1], -x, x + x[1, 1].item()

    x, compiled = torch.arange(6.0).view(2, 3), strict(f)
    for each in (x, LAZY[kind](x), x):
        assert list(map(values_of, compiled(each))) == list(map(values_of, f(each.clone())))


@pytest.mark.parametrize("kind", LAZY)
def test_a_tensor_that_is_saved_for_the_backward_pass(kind):
    x = torch.ones(3, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x, LAZY[kind]):
        y = strict(lambda x: x * x)(x)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [0 if kind == "zero" else 2] * 3


@pytest.mark.parametrize("operator", [hide, lambda *given: hide_beside_a_number(*given)[0]], ids=["step", "fallback"])
@pytest.mark.parametrize("kind", LAZY)
def test_the_result_of_a_custom_operator(kind, operator):
    compiled = torch.compile(lambda x: operator(x + 1, kind) + 1, backend="braze", fullgraph=True)
    assert compiled(torch.ones(2)).tolist() == [1 if kind == "zero" else 3] * 2


def test_a_write_to_a_negated_input():
    memory = torch.tensor([1.0, 2.0])
    torch.compile(lambda x: x.add_(10), backend="braze")(torch._neg_view(memory))
    assert memory.tolist() == [-9, -8]


def test_a_conjugate_inside_the_graph():
    def f(x, z):
        return (z * x).conj().imag * 2 + z.conj().real

    x, z = torch.randn(4), torch.randn(4, dtype=torch.complex64).conj()
    torch.testing.assert_close(torch.compile(f, backend="braze", fullgraph=True)(x, z), f(x, z))


def test_a_negated_view_inside_the_graph():
    assert strict(lambda x: torch._neg_view(x + 1) + 1)(torch.ones(2)).tolist() == [-1, -1]
