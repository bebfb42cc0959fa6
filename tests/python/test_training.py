import copy
import math

import pytest
import torch
from helpers import IS_OLDER_PYTORCH, strict
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, noop_mask
from torch.utils.checkpoint import checkpoint


def convolutional():
    layers = [
        nn.Conv2d(2, 4, 3, 2, 1, groups=2, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.AvgPool2d(2, 1, 1),
    ]
    model = nn.Sequential(
        *layers, nn.ConvTranspose2d(4, 3, 2, 2), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(27, 5)
    )
    return model, lambda batch: torch.randn(batch, 2, 12, 11)


def transformer():
    block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(11, 16), block, nn.Flatten(), nn.Linear(6 * 16, 5))
    return model, lambda batch: torch.randint(11, (batch, 6))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("make", [convolutional, transformer])
def test_training_follows_eager(make, dynamic):
    reference, draw = make()
    model = copy.deepcopy(reference)
    compiled = strict(model, dynamic=dynamic)
    for batch in (4, 7 if dynamic else 4, 4):
        x, labels = draw(batch), torch.randint(5, (batch,))
        for each in (reference, compiled):
            functional.cross_entropy(each(x), labels).backward()
            torch.optim.SGD(each.parameters(), lr=0.1).step()
            each.zero_grad()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize("foreach", [False, True])
def test_a_compiled_optimizer(foreach):
    weights = [[torch.ones(3, 4, requires_grad=True), torch.ones(5, requires_grad=True)] for _ in range(2)]
    eager, compiled = (torch.optim.AdamW(each, foreach=foreach).step for each in weights)
    compiled = torch.compile(compiled, backend="braze", options={"fallback": False})
    for _ in range(3):
        for theirs, ours in zip(*weights, strict=True):
            theirs.grad = ours.grad = torch.randn_like(ours)
        eager()
        compiled()
    torch.testing.assert_close(*weights)


def gradient(function, values):
    x = torch.tensor(values, requires_grad=True)
    strict(function)(x).sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (lambda x: x.amax(), [1.0, 1, 0], [0.5, 0.5, 0]),
        (lambda x: x.prod(), [2.0, 0, 3], [0, 6, 0]),
        (lambda x: x**0 + x.abs() + x.relu(), [0.0], [0]),
        (lambda x: x.norm(), [0.0, 0], [0, 0]),
        (lambda x: x.sigmoid(), [-200.0], [0]),
    ],
)
def test_gradients_at_corners(function, values, expected):
    assert gradient(function, values) == expected


def test_a_gradient_that_autograd_knows_to_be_zero():
    x = torch.ones(3, requires_grad=True)
    strict(lambda x: x.sin())(x).sgn().sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_a_fully_masked_row_of_attention():
    inputs = [torch.randn(1, 2, 4, 8, requires_grad=True) for _ in range(3)]
    mask = torch.ones(4, 4, dtype=torch.bool).index_fill(0, torch.tensor(1), False)
    result = strict(functional.scaled_dot_product_attention)(*inputs, mask)
    gradients = torch.autograd.grad(result.sum(), inputs)
    assert not result[:, :, 1].any()
    assert not gradients[0][:, :, 1].any()
    expected = torch.autograd.grad(functional.scaled_dot_product_attention(*inputs, mask).sum(), inputs)
    torch.testing.assert_close(gradients, expected)


@pytest.mark.parametrize("recomputed", [False, True])
def test_dropout_draws_once(recomputed):
    def twice(x):
        return functional.dropout(functional.dropout(x, 0.3), 0.3)

    def f(x):
        return checkpoint(twice, x, use_reentrant=False) if recomputed else twice(x)

    x = torch.ones(1000, requires_grad=True)
    y = strict(f)(x)
    y.sum().backward()
    assert torch.equal(x.grad, y)
    assert 400 < y.count_nonzero() < 600


def test_autocast():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 2), nn.Softmax(1)), torch.randn(4, 8)
    with torch.autocast("cpu"):
        results = [each(x) for each in (strict(model), model)]
    gradients = [torch.autograd.grad(each[:, 0].sum(), model[0].weight) for each in results]
    torch.testing.assert_close(*zip(results, gradients, strict=True), atol=4e-3, rtol=1.6e-2)


@pytest.mark.parametrize("make", [lambda: nn.BatchNorm1d(4), lambda: nn.GroupNorm(2, 4), lambda: nn.LayerNorm(64)])
def test_norms_keep_their_statistics_in_float32_beside_float32_weights(make):
    layer, x, weights = make(), (torch.randn(8, 4, 64) + 30).bfloat16(), (torch.randn(8, 4, 64) + 1).bfloat16()
    (ours,) = torch.autograd.grad(strict(layer)(x), layer.weight, weights)
    (exact,) = torch.autograd.grad(layer.double()(x.double()), layer.weight, weights.double())
    torch.testing.assert_close(ours, exact.float(), atol=2e-3, rtol=1e-4)


def test_batched_gradients_and_tangents():
    f, x = torch.compile(lambda x: x.sin() * 2, backend="braze"), torch.randn(3)
    jacobian = torch.autograd.functional.jacobian(f, x, vectorize=True)
    torch.testing.assert_close(jacobian, (2 * x.cos()).diag())
    f(x)
    with forward_ad.dual_level():
        torch.testing.assert_close(forward_ad.unpack_dual(f(forward_ad.make_dual(x, x))).tangent, 2 * x * x.cos())


def test_upsampling_at_symbolic_sizes():
    x = torch.randn(2, 3, 4, 5, requires_grad=True)
    strict(lambda x: functional.interpolate(x, scale_factor=2.0), dynamic=True)(x).sum().backward()
    assert x.grad.unique().tolist() == [4]


@pytest.mark.parametrize(
    "kind",
    ["flash", pytest.param("flex", marks=pytest.mark.skipif(IS_OLDER_PYTORCH, reason="Dynamo refuses the call"))],
)
def test_the_backward_operator_of_attention_over_a_part_of_the_keys(kind):
    """As ring attention calls it: with the result and the statistics of all keys."""
    query, key, value = inputs = [torch.randn(1, 2, 16, 8, requires_grad=True) for _ in range(3)]
    weights, scores = torch.randn(1, 2, 16, 8), query @ key.mT / 2
    result, logsumexp = scores.softmax(-1) @ value, scores.logsumexp(-1)
    blocks = create_block_mask(noop_mask, None, None, 16, 8, device="cpu").as_tuple()

    def backward(query, key, value, result, logsumexp):
        if kind == "flash":
            operator = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
            return operator(weights, query, key, value, result, logsumexp, 0.0, False, scale=0.5)
        given = query, key, value, result, logsumexp / math.log(2), weights, None
        return torch.ops.higher_order.flex_attention_backward(
            *given, lambda score, *_: score, None, blocks, 0.5, {}, (), ()
        )[:3]

    with torch.no_grad():
        parts = zip(key.chunk(2, 2), value.chunk(2, 2), strict=True)
        first, second = (strict(backward)(query, *each, result, logsumexp) for each in parts)
    ours = first[0] + second[0], *(torch.cat(each, 2) for each in zip(first[1:], second[1:], strict=True))
    torch.testing.assert_close(ours, torch.autograd.grad(result, inputs, weights))
