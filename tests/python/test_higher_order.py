import copy
import math

import pytest
import torch
from helpers import IS_OLDER_PYTORCH, check, strict
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch._higher_order_ops.flex_attention import flex_attention as flex_operator
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing._internal.common_dtype import all_types_and
from torch.testing._internal.hop_db import hop_db

import braze

ENTRIES = {each.full_name: each for each in hop_db}
OPERATORS = {"scan", "invoke_subgraph", "map", "cond", "switch", "while_loop", "auto_functionalize", "flex_attention"}


def with_last(function, last):
    return lambda *first: function(*first, *last)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("name", [each.full_name for each in hop_db if each.name in OPERATORS])
def test_an_entry_of_hop_db_in_each_dtype_that_eager_runs(name):
    entry, compared = ENTRIES[name], []
    for dtype in all_types_and(torch.bool, torch.float16, torch.bfloat16):
        torch._dynamo.reset()
        try:
            (sample,) = entry.sample_inputs("cpu", dtype)
            arguments = [each for each in (sample.input, *sample.args) if isinstance(each, torch.Tensor | list)]
            function = with_last(entry.op, sample.args[len(arguments) - 1 :])
            function(*copy.deepcopy(arguments))
        except Exception:
            continue
        # Eager rounds the weights of attention to the dtype of the query.
        is_rounded = name.startswith("flex") and dtype in (torch.float16, torch.bfloat16)
        check(function, *arguments, **({"rtol": 2 * torch.finfo(dtype).eps, "atol": 0} if is_rounded else {}))
        compared.append(dtype)
    assert {torch.float32, torch.float64, torch.float16} <= set(compared)


def check_gradients(function, *inputs, **settings):
    results = []
    for each in (strict(function, **settings), function):
        leaves = [x.clone().requires_grad_() for x in inputs]
        result = each(*leaves)
        results.append((result, torch.autograd.grad(result.sin().sum(), leaves)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients_through_nested_control_flow(dynamic):
    def function(h, xs, w):
        def step(carry, x):
            mixed = torch.cond(x.sum() > 0, lambda: (carry @ w).tanh(), lambda: carry * 0.5)
            return mixed + x, carry * x

        last, rows = scan(step, h, xs, reverse=True)
        return map_rows(lambda row, scale: row.cos() * scale, rows, last)

    check_gradients(function, torch.randn(2, 3), torch.randn(5, 2, 3), torch.randn(3, 3), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_region_is_compiled_once(dynamic):
    @torch.compiler.nested_compile_region
    def layer(x, w):
        return (x @ w).softmax(-1).flatten().reshape(x.shape) + x

    def model(x, *weights):
        for w in weights:
            x = layer(x, w)
        return x

    inputs = [torch.randn(5, 4), *(torch.randn(4, 4) for _ in range(6))]
    check_gradients(model, *inputs, dynamic=dynamic)
    assert braze.explain(model, *inputs).kernels == braze.explain(model, *inputs[:3]).kernels


def test_a_condition_on_sizes_needs_no_second_graph():
    def function(x, y):
        return torch.cond(x.shape[0] > 4, lambda: x.cos() + y, lambda: x.sin() * y)

    compiled = strict(function, dynamic=True)
    check(function, torch.randn(3), torch.randn(3), compiled=compiled)
    with torch.compiler.set_stance("fail_on_recompile"):
        results = compiled(torch.zeros(6), torch.ones(6))
    assert results.tolist() == [2] * 6


def test_a_loop_draws_new_numbers_in_each_step():
    rows = strict(lambda xs: map_rows(lambda x: x + torch.rand_like(x), xs))(torch.zeros(4, 8))
    assert rows.unique().numel() == 32


def test_a_loop_that_carries_an_integer_runs_in_pytorch():
    def function(x):
        return while_loop(lambda n, x: n < 3, lambda n, x: (n + 1, x.sin()), (0, x))[1]

    check(function, torch.randn(3), compiled=torch.compile(function, backend="braze", fullgraph=True))
    assert [each.operator for each in braze.explain(function, torch.randn(3)).fallbacks] == ["while_loop"]


@pytest.mark.skipif(IS_OLDER_PYTORCH, reason="Dynamo refuses such a branch")
@torch.no_grad()
def test_a_branch_that_writes_outside_runs_in_pytorch():
    def function(x, y):
        return torch.cond(x.sum() > 0, lambda: y.add_(1) * x, lambda: x + 1) + y

    check(function, torch.ones(3), torch.ones(3), compiled=torch.compile(function, backend="braze", fullgraph=True))
    assert "writes to an outside tensor" in str(braze.explain(function, torch.ones(3), torch.ones(3)))


def sliding_window(_batch, head, query, key):
    return (query >= key) & (query - key < 150 + head) & (query != 2)


@pytest.mark.parametrize(("block_size", "dynamic"), [(128, False), ((64, 32), False), (128, True)])
def test_flex_attention_with_captures_grouped_heads_and_statistics(block_size, dynamic):
    mask = create_block_mask(sliding_window, None, 4, 300, 270, device="cpu", BLOCK_SIZE=block_size)

    def function(q, k, v, slopes):
        def score_mod(score, _batch, head, query, key):
            return score + slopes[head] * (key - query)

        return flex_operator(q, k, v, score_mod, mask.as_tuple(), 0.25, {"OUTPUT_LOGSUMEXP": True, "OUTPUT_MAX": True})

    inputs = torch.randn(2, 4, 300, 16), torch.randn(2, 2, 270, 16), torch.randn(2, 2, 270, 8), torch.rand(4) / 8
    check(function, *inputs, compiled=strict(function, dynamic=dynamic))


def test_a_score_mod_takes_a_float_that_varies():
    def function(x, cap):
        return flex_attention(x, x, x, lambda score, *_: (score / cap).tanh() * cap)

    compiled = strict(function, dynamic=True)
    for cap in (0.3, 2.5):
        x = torch.randn(1, 2, 20, 8)
        torch.testing.assert_close(compiled(x, cap), (((x @ x.mT) / math.sqrt(8) / cap).tanh() * cap).softmax(-1) @ x)


@pytest.mark.skipif(IS_OLDER_PYTORCH, reason="hop_db has no samples of the backward operator")
@pytest.mark.parametrize("variant", ["simple", "explicit_buffers"])
def test_flex_attention_backward_gives_the_gradients_of_dense_attention(variant):
    entry = ENTRIES[f"flex_attention_backward.{variant}"]
    (sample,) = entry.sample_inputs("cpu", torch.float32)
    q, k, v = (each.double().requires_grad_() for each in (sample.input, *sample.args[:2]))
    dense = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=variant == "simple")
    expected = torch.autograd.grad(dense, (q, k, v), sample.args[4].double())
    torch.testing.assert_close(strict(entry.op)(sample.input, *sample.args)[:3], [each.float() for each in expected])


def test_training_through_flex_attention_reaches_a_captured_bias():
    """PyTorch's own function refuses gradients on the CPU, so this calls the operator behind it."""
    mask = create_block_mask(sliding_window, None, 2, 140, 140, device="cpu")
    positions = torch.arange(140)
    visible = sliding_window(0, torch.arange(2).view(2, 1, 1), positions.view(-1, 1), positions)

    def function(q, k, v, bias):
        result, log_total, _ = flex_operator(q, k, v, lambda s, b, h, i, j: s + bias[j], mask.as_tuple(), 0.5, {})
        return result + log_total.clamp(min=-9).unsqueeze(-1)

    def dense(q, k, v, bias):
        scores = torch.where(visible, q @ k.mT * 0.5 + bias, -1e30)
        return (scores.softmax(-1) * visible) @ v + (scores.logsumexp(-1) / math.log(2)).clamp(min=-9).unsqueeze(-1)

    inputs = [each.requires_grad_() for each in (*torch.randn(3, 1, 2, 140, 4), torch.randn(140))]
    ours, theirs = (torch.autograd.grad(each(*inputs).sin().sum(), inputs) for each in (strict(function), dense))
    torch.testing.assert_close(ours, theirs)
