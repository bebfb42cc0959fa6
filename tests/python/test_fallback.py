import pytest
import torch
from helpers import check, strict

import braze
from braze import _registry


@pytest.fixture(autouse=True)
def lacking_operators(fresh_state):
    """These stand for operators that Braze lacks."""
    lacking = torch.ops.aten._linalg_det, torch.ops.aten.polygamma
    for operator in list(_registry._lowerings):
        if getattr(operator, "overloadpacket", operator) in lacking:
            del _registry._lowerings[operator]


def with_determinant(x):
    scaled = x.exp() / 2
    return torch.linalg.det(scaled).tanh() + scaled.sum()


def test_the_rest_of_the_graph_is_compiled():
    x = torch.randn(4, 4)
    check(with_determinant, x, compiled=torch.compile(with_determinant, backend="braze", fullgraph=True))
    explanation = braze.explain(with_determinant, x)
    assert [each.operator for each in explanation.fallbacks] == ["aten._linalg_det.default"]
    assert len(explanation.plans) == 2
    assert "exp" in explanation.plans[0]
    assert "tanh" in explanation.plans[1]
    assert "aten._linalg_det.default: Braze has no such operator" in str(explanation)
    assert "in with_determinant" in str(explanation)


def test_what_needs_no_result_of_braze_does_not_split_the_graph():
    explanation = braze.explain(
        lambda x, y: x.exp() + torch.linalg.det(y.T) * x.sin(), torch.randn(3), torch.randn(3, 3)
    )
    assert (len(explanation.fallbacks), len(explanation.plans), explanation.kernels) == (1, 1, 1)


def test_with_the_fallback_off_the_error_names_the_operator():
    with pytest.raises(Exception, match=r"aten\._linalg_det") as caught:
        strict(with_determinant)(torch.randn(4, 4))
    assert isinstance(caught.value.inner_exception, braze.Error)


def test_explain_covers_the_backward_pass_and_leaves_the_model_alone():
    x = torch.randn(4, 3, requires_grad=True)
    compiled = torch.compile(lambda x: torch.digamma(x), backend="braze")
    for _ in range(10):  # more often than Dynamo recompiles a function
        assert [each.operator for each in braze.explain(compiled, x).fallbacks] == ["aten.polygamma.default"]
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (compiled, torch.digamma)))


def test_explain_of_a_module_with_a_graph_break():
    class Model(torch.nn.Linear):
        def forward(self, x, *, times):
            y = super().forward(x)
            torch._dynamo.graph_break()
            return y * times

    explanation = braze.explain(torch.compile(Model(3, 3), backend="braze"), torch.ones(3), times=2)
    assert (explanation.graphs, explanation.fallbacks) == (2, [])
    assert "Nothing falls back" in str(explanation)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: (x + 1).to(torch.complex32).real.float() * 2, "complex32"),
        (lambda x: (x + 1).view(torch.int32) + 1, "dtype"),
        (lambda x: (x + 1).to(torch.float8_e5m2).float() + 1, "float8"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, lambda y: y + y.outer(y).det(), (x + 1,)) * 2, "_linalg_det"),
    ],
)
def test_what_braze_cannot_hold_runs_in_pytorch(function, reason):
    x = torch.randn(8)
    check(function, x, compiled=torch.compile(function, backend="braze", fullgraph=True))
    assert reason in braze.explain(function, x).fallbacks[0].reason


def test_another_device_runs_in_pytorch():
    x = torch.empty(3, device="meta")
    assert torch.compile(lambda x: x + 1, backend="braze")(x).device == x.device


def test_writes_keep_their_order_around_a_fallback():
    def f(x, z):
        before = torch.linalg.det(x)
        x.add_(1)
        z.mul_(x.sum())
        return before, torch.linalg.det(x)

    compiled = torch.compile(f, backend="braze", fullgraph=True)
    check(f, torch.randn(3, 3), torch.randn(2, dtype=torch.complex64), compiled=compiled)


def test_explain_says_when_nothing_is_captured():
    assert "captured nothing" in str(braze.explain(torch.nn.LSTM(3, 3), torch.randn(2, 1, 3)))


def test_explain_of_a_module_that_was_compiled_in_place():
    class Model(torch.nn.Module):
        def forward(self, model):
            return with_determinant(model)

    model = Model()
    model.compile(backend="braze")
    assert len(braze.explain(model, model=torch.randn(3, 3)).fallbacks) == 1


@pytest.mark.parametrize("trains", [False, True])
def test_attention_stays_with_pytorch_on_a_gpu_unless_the_fallback_is_off(monkeypatch, trains):
    monkeypatch.setattr("braze._devices.attends_faster_in_pytorch", lambda _device: True)
    attend = torch.nn.functional.scaled_dot_product_attention
    x = torch.randn(1, 2, 40, 16, requires_grad=trains)

    def function(x):
        return attend(x, x, x, is_causal=True).sin()

    assert {each.reason for each in braze.explain(function, x).fallbacks} == {
        "on a GPU, plain attention is left to PyTorch's fused kernels"
    }
    torch.compiler.reset()
    result = torch.compile(function, backend="braze", options={"fallback": False})(x)
    torch.testing.assert_close(result, function(x))
    if trains:
        torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in (result, function(x))))
