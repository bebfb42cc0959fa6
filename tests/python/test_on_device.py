"""The backend on PyTorch's own tensors: of the CPU, or of a real GPU with BRAZE_TEST_DEVICE=cuda.

The bundle of scripts/gpu-check takes this file alone.
"""

import copy
import os

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import braze

DEVICE = torch.device(os.environ.get("BRAZE_TEST_DEVICE", "cpu"))
# Of the largest element. The reference is in float64, and bfloat16 has eight bits.
TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 2e-2}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


@pytest.fixture(autouse=True)
def on_device():
    torch.compiler.reset()
    torch.manual_seed(0)
    with DEVICE:
        yield


def compiled(function, **settings):
    return torch.compile(function, backend="braze", fullgraph=True, options={"fallback": False}, **settings)


def assert_near(actual, expected, dtype=torch.float32):
    assert actual.device.type == DEVICE.type
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=TOLERANCES[dtype] * expected.abs().max().item())


def check_both_passes(function, *inputs):
    def both_passes(run, dtype):
        leaves = [each.detach().to(dtype).requires_grad_() for each in inputs]
        result = run(*leaves)
        cotangent = torch.arange(result.numel()).sin().bfloat16().view(result.shape).to(dtype)
        return result, *torch.autograd.grad(result, leaves, cotangent)

    dtype = inputs[0].dtype
    for pair in zip(both_passes(compiled(function), dtype), both_passes(function, torch.float64), strict=True):
        assert_near(*pair, dtype)


def test_one_trace_serves_several_sizes():
    def function(x, weight):
        return torch.softmax(functional.gelu(x @ weight), -1)

    run, weight = compiled(function, dynamic=True), torch.randn(64, 1027) / 8
    for rows in (5, 33, 700):
        x = torch.randn(rows, 64)
        assert_near(run(x, weight), function(x.double(), weight.double()))


@each_dtype
@pytest.mark.parametrize(
    ("shape", "norm"),
    [
        ((70, 768), lambda x, weight, bias: functional.layer_norm(x, [768], weight, bias)),
        ((9, 4096), lambda x, weight, bias: functional.rms_norm(x, [4096], weight, 1e-6) + bias),
        ((3, 32, 14, 14), lambda x, weight, bias: functional.group_norm(x, 8, weight, bias)),
        ((8, 16, 14, 14), lambda x, weight, bias: functional.batch_norm(x, None, None, weight, bias, training=True)),
    ],
    ids=["layer", "rms", "group", "batch"],
)
def test_norms_and_their_gradients(shape, norm, dtype):
    check_both_passes(norm, torch.randn(shape, dtype=dtype), *torch.randn(2, shape[1], dtype=dtype))


@each_dtype
def test_attention_with_heads_of_128(dtype):
    def attend(query, key, value):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)

    check_both_passes(attend, *torch.randn(3, 2, 4, 200, 128, dtype=dtype))


def test_flex_attention():
    query, key, value = torch.randn(3, 1, 2, 300, 64)
    mask = create_block_mask(lambda _b, _h, i, j: i >= j, None, None, 300, 300, device=DEVICE)
    actual = compiled(flex_attention)(query, key, value, block_mask=mask)
    assert_near(
        actual, functional.scaled_dot_product_attention(query.double(), key.double(), value.double(), is_causal=True)
    )


@each_dtype
def test_convolution(dtype):
    inputs = torch.randn(2, 8, 15, 15, dtype=dtype), torch.randn(16, 8, 3, 3, dtype=dtype)
    check_both_passes(lambda x, weight: functional.conv2d(x, weight, padding=1).tanh(), inputs[0], inputs[1] / 8)


def test_control_flow():
    def function(x):
        halved = torch.while_loop(lambda y: y.abs().sum() > 1, lambda y: (y / 2,), (x,))[0]
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (halved,))

    run, x = compiled(function), torch.rand(100)
    for each in (x, -x):
        assert_near(run(each), function(each.double()))


def test_training_follows_eager():
    model = nn.Sequential(nn.Embedding(50, 32), nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 50))
    reference, tokens = copy.deepcopy(model).double(), torch.randint(50, (129,))
    for each, run in ((model, compiled(model)), (reference, reference)):
        optimizer = torch.optim.SGD(each.parameters(), lr=0.1)
        for _ in range(5):
            optimizer.zero_grad()
            functional.cross_entropy(run(tokens[:-1]), tokens[1:]).backward()
            optimizer.step()
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        assert_near(ours.detach(), theirs.detach())


def test_a_bad_index_is_an_error_and_the_device_lives_on():
    run, x = compiled(lambda x, index: x.gather(0, index)), torch.arange(4.0)
    with pytest.raises(braze.Error, match="out of bounds"):
        run(x, torch.tensor([4]))
    assert run(x, torch.tensor([3])).tolist() == [3]


def test_work_is_in_the_order_of_the_current_stream():
    run, module = compiled(lambda x: x.add_(1) * 2), torch.get_device_module(DEVICE)
    with module.stream(module.Stream()):
        x = torch.zeros(1 << 24)
        for _ in range(20):
            x = run(x) / 2
        assert (x == 20).all()


def test_an_exported_program(tmp_path):
    model, x = nn.Sequential(nn.Linear(64, 96), nn.Softmax(-1)), torch.randn(40, 64)
    braze.export(model, (x,), tmp_path / "model.braze")
    (actual,) = braze.load(tmp_path / "model.braze")(x)
    assert_near(actual, model.double()(x.double()).detach())
