"""Where PyTorch's decompositions and fake tensors differ from its eager kernels, the backend follows the kernels."""

import math

import pytest
import torch
from helpers import IS_OLDER_PYTORCH, check, strict
from torch.nn import functional

PIECEWISE = {
    "threshold": lambda x, bound: functional.threshold(x, bound, -1),
    "hardtanh_above": lambda x, bound: functional.hardtanh(x, -5, bound),
    "hardtanh_below": lambda x, bound: functional.hardtanh(x, bound, 5),
    "hardshrink": functional.hardshrink,
    "softshrink": functional.softshrink,
    "clamp": lambda x, bound: x.clamp(bound),
    "softplus": lambda x, bound: functional.softplus(x, 1, bound),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", PIECEWISE)
def test_a_gradient_takes_the_side_of_a_bound_that_eager_takes(name, dtype, request):
    bounds = [0.1, 0.7]  # each dtype rounds one up and the other down
    if IS_OLDER_PYTORCH and name in ("hardtanh_above", "hardtanh_below", "softshrink"):
        request.applymarker(pytest.mark.xfail(reason="Braze takes the side that PyTorch 2.14 takes", strict=True))

    def pieces(x):
        return torch.stack([PIECEWISE[name](x[i], bound) for i, bound in enumerate(bounds)])

    def with_gradient(function):
        x = torch.tensor(bounds, dtype=dtype, requires_grad=True)
        y = function(x)
        return y, *torch.autograd.grad(y.sum(), x)

    torch.testing.assert_close(with_gradient(strict(pieces)), with_gradient(pieces))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_logit_is_flat_exactly_where_it_clamps(dtype):
    """Braze does not round `eps` to 16 bits, so it clamps where eager does in float32."""

    def logits(x):
        return torch.logit(x[0], 0.1) + torch.logit(x[1], 0.3)

    x = torch.tensor([0.1, 0.7], dtype=dtype, requires_grad=True)
    ours, theirs = ((y, *torch.autograd.grad(y, x)) for y in (strict(logits)(x), logits(x.float()).to(dtype)))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("autocasts", [False, True])
@pytest.mark.parametrize(
    "loss",
    [
        functional.huber_loss,
        functional.soft_margin_loss,
        lambda x, weight: functional.binary_cross_entropy(x, x.detach().flip(0), weight),
        lambda x, spread: torch.normal(x, spread * 0),
        functional.smooth_l1_loss,
    ],
)
def test_mixed_operands_give_the_dtype_of_eager(loss, autocasts):
    x, other = torch.tensor([0.25, 0.5], dtype=torch.bfloat16, requires_grad=True), torch.ones(2)
    with torch.autocast("cpu", enabled=autocasts):
        check(lambda x, other: loss(x, other) * 2, x, other)


@pytest.mark.parametrize(
    ("dtype", "low", "step"), [(torch.bfloat16, 100, 0.5), (torch.float16, 1024, 1), (torch.float32, 2**23, 1)], ids=str
)
def test_uniform_stays_below_its_bound(dtype, low, step):
    draws = strict(lambda x: x.uniform_(low, low + 2 * step))(torch.empty(1000, dtype=dtype))
    assert draws.unique().tolist() == [low, low + step]


def test_exponential_is_positive_and_finite():
    draws = strict(lambda x: x.exponential_(1e5))(torch.empty(100_000, dtype=torch.float16))
    assert 0 < draws.min() <= draws.max() < math.inf


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: torch.normal(0, -x),
        lambda x: torch.normal(x, x * math.nan),
        lambda x: torch.normal(x, -1.0),
        lambda x: x.normal_(0, -1),
        lambda x: x.uniform_(1, 0),
        lambda x: x.uniform_(0, math.inf),
        lambda x: x.half().uniform_(-6e4, 6e4),
        lambda x: x.exponential_(0),
        lambda x: x.cauchy_(0, 0),
        lambda x: x.log_normal_(0, 0),
        lambda x: x.geometric_(1),
        lambda x: x.bernoulli_(1 + 1e-12),
        lambda x: x[:0].bernoulli_(2.0),
        lambda x: torch.bernoulli(x * 2),
        lambda x: torch.multinomial(-x, 1),
        lambda x: functional.rrelu(x, 1, 0, training=True),
    ],
)
def test_a_distribution_checks_its_parameters(draw):
    for function in (draw, torch.compile(draw, backend="braze")):
        with pytest.raises(RuntimeError):
            function(torch.ones(3))


def test_a_number_that_varies_is_checked_as_a_constant_is():
    fill = strict(lambda x, value: x.fill_(value), dynamic=True)
    power = strict(lambda x, exponent: x**exponent, dynamic=True)
    x = torch.zeros(3, dtype=torch.uint8)
    assert [fill(x, value).tolist() for value in (5, 7)] == [[5] * 3, [7] * 3]
    assert [power(x.long(), exponent).tolist() for exponent in (2, 3)] == [[49] * 3, [343] * 3]
    with pytest.raises(RuntimeError):
        fill(x, 300)
    with pytest.raises(RuntimeError):
        power(x.long(), -1)
    assert x.tolist() == [7] * 3
