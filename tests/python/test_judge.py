"""The sweep of the operator database must be able to fail."""

import pytest
import torch
from judge import Variant, Verdict, judge
from torch.testing._internal.common_methods_invocations import op_db

import braze
from braze import ops

aten = torch.ops.aten


def verdict_on(name, variant=None):
    entry = next(each for each in op_db if each.full_name == name)
    variant = variant or Variant()
    samples = entry.sample_inputs("cpu", torch.float32, requires_grad=variant.gradients)
    return judge(entry, max(samples, key=lambda each: each.input.numel()), variant).verdict


@pytest.mark.parametrize(
    ("name", "operator", "lowering", "verdict"),
    [
        ("sin", aten.sin, ops.sin, Verdict.RIGHT),
        ("sin", aten.sin, lambda x: ops.sin(x) * 1.0001, Verdict.WRONG),
        ("sin", aten.sin, lambda x: x + 1 // (x * 0).to(torch.int32), Verdict.CRASH),
        ("t", aten.t, lambda x: ops.flip(ops.transpose(x, 0, 1), 0), Verdict.WRONG),
        ("topk", aten.topk, lambda x, k, **_: (ops.topk(x, k)[0], ops.topk(-x, k)[1]), Verdict.WRONG),
        ("geqrf", aten.sin, ops.sin, Verdict.UNSUPPORTED),
    ],
)
def test_verdicts(name, operator, lowering, verdict):
    braze.register(operator)(lowering)
    assert verdict_on(name) == verdict


def test_a_wrong_gradient():
    braze.register(aten.cos)(ops.sin)
    assert verdict_on("sin") == Verdict.RIGHT
    assert verdict_on("sin", Variant(gradients=True)) == Verdict.WRONG
