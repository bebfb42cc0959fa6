"""Losses."""

import functools
from typing import Any

import torch

from braze import ops
from braze._core import Tensor
from braze._registry import Lowering, Results, register

aten = torch.ops.aten


@register(aten.nll_loss_forward, aten.nll_loss2d_forward)
def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int) -> Results:
    settings = {"weight": weight, "ignore_index": ignore_index}
    loss = ops.nll_loss(x, target, reduction=reduction, **settings)
    if reduction == 0 and x.dim() > 1:
        return loss, ops.zeros([], dtype=x.dtype)
    return loss, ops.nll_loss(ops.full_like(x, -1), target, reduction="sum", **settings)


def _broadcasting(loss: Lowering, x: Tensor, target: Tensor, **settings: Any) -> Tensor:
    """Braze's losses refuse to broadcast both sides, and PyTorch's do it."""
    return loss(*ops.broadcast_tensors([x, target]), **settings)  # type: ignore[no-any-return]


for name in ("huber_loss", "kl_div", "l1_loss", "mse_loss", "smooth_l1_loss"):
    register(getattr(aten, name))(functools.partial(_broadcasting, getattr(ops, name)))
