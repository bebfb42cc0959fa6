import pytest
import torch
from helpers import IS_OLDER_PYTORCH, check, strict

import braze

seen = []


@torch.library.custom_op("callbacks::repeated", mutates_args=())
def repeated(x: torch.Tensor, times: int, scale: float) -> list[torch.Tensor]:
    if scale < 0:
        raise KeyError("its own error")
    seen.append(x)
    return [x.repeat(times, 1) * scale, x.sum()]


@repeated.register_fake
def _(x, times, scale):
    return [x.new_empty(x.shape[0] * times, x.shape[1] + int(scale == 7)), x.new_empty(())]


@torch.library.custom_op("callbacks::add_to", mutates_args=("first", "second"))
def add_to(first: torch.Tensor, second: torch.Tensor, amount: torch.Tensor) -> None:
    seen.append(first.data_ptr())
    first += amount
    second *= 2


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_operator_is_a_step_of_one_plan(dynamic):
    def function(x):
        rows, total = repeated(x.exp().T, x.shape[0], 0.5)
        return rows.sin() + total

    compiled = strict(function, dynamic=dynamic)
    for shape in [(2, 3), (4, 5)]:
        check(function, torch.randn(shape), compiled=compiled)
    assert seen[-2].stride() == seen[-1].stride() == (1, 5)
    assert len(braze.explain(function, torch.randn(2, 3)).plans) == 1


def test_a_tensor_that_an_operator_keeps_stays_whole():
    compiled = strict(lambda x: repeated(x + 1, 1, 1.0)[1])
    seen.clear()
    for value in range(3):
        compiled(torch.full((2, 2), float(value)))
    assert [each.tolist() for each in seen] == [[[value] * 2] * 2 for value in (1, 2, 3)]


@pytest.mark.parametrize("second_version", [False, True])
def test_mutated_arguments_are_updated_where_they_are(second_version):
    def function(x, y):
        add_to(x, y, torch.ones(()))
        return x + y

    with torch._inductor.config.patch(enable_auto_functionalized_v2=second_version):
        x = torch.zeros(3)
        compiled = strict(function)
        assert compiled(x, torch.ones(3)).tolist() == [3, 3, 3]
        assert x.tolist() == [1, 1, 1]
        assert IS_OLDER_PYTORCH or seen[-1] == x.data_ptr()
        check(function, torch.randn(2, 3).T, torch.randn(3, 2), compiled=compiled)


def test_mutated_views_of_one_tensor_see_each_other():
    def function(x):
        add_to(x[1:], x[:, 0], x[0].clone())
        return x * 1

    check(function, torch.randn(3, 3))


def test_an_operator_runs_inside_a_branch():
    def function(x):
        return torch.cond(x.sum() > 0, lambda: repeated(x, 1, 2.0)[0], lambda: -x)

    compiled = strict(function)
    seen.clear()
    assert compiled(-torch.ones(1, 1)).item() == 1
    assert seen == []
    assert compiled(torch.ones(1, 1)).item() == 2


def test_errors_reach_the_caller():
    with pytest.raises(KeyError, match="its own error"):
        strict(lambda x: repeated(x, 1, -1.0))(torch.ones(1, 1))
    with pytest.raises(braze.Error, match=r"\[1, 1\].*fake.*\[1, 2\]"):
        strict(lambda x: repeated(x, 1, 7.0))(torch.ones(1, 1))
