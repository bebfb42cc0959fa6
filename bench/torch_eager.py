"""Single operators, which are compared with eager PyTorch alone. eager.cpp has the same."""

from collections.abc import Callable
from functools import partial

import torch
from harness import Inputs
from torch.nn import functional
from torch_workloads import Workload

# Each takes two matrices, a weight and a bias for their columns, and a label for each row.
OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "softmax": lambda x, _y, _weight, _bias, _labels: torch.softmax(x, -1),
    "log_softmax": lambda x, _y, _weight, _bias, _labels: torch.log_softmax(x, -1),
    "layer_norm": lambda x, _y, weight, bias, _labels: torch.layer_norm(x, weight.shape, weight, bias),
    "gelu": lambda x, _y, _weight, _bias, _labels: functional.gelu(x),
    "silu": lambda x, _y, _weight, _bias, _labels: functional.silu(x),
    "softplus": lambda x, _y, _weight, _bias, _labels: functional.softplus(x),
    "cross_entropy": lambda x, _y, _weight, _bias, labels: functional.cross_entropy(x, labels),
    "mse_loss": lambda x, y, _weight, _bias, _labels: functional.mse_loss(x, y),
    "var": lambda x, _y, _weight, _bias, _labels: torch.var(x, -1),
    "logsumexp": lambda x, _y, _weight, _bias, _labels: torch.logsumexp(x, -1),
    "mean": lambda x, _y, _weight, _bias, _labels: torch.mean(x, 0),
    "add": lambda x, _y, _weight, bias, _labels: x + bias,
}
SHAPES = [(2, 8), (64, 256), (4096, 1024)]


def bind(operator: Callable[..., torch.Tensor], rows: int, columns: int, draw: Inputs) -> Workload:
    matrices = draw.normal(rows, columns), draw.normal(rows, columns)
    return operator, (*matrices, draw.normal(columns), draw.normal(columns), draw.integers(columns, rows))


EAGER: dict[str, Callable[[Inputs], Workload]] = {
    f"eager_{name}_{rows * columns}": partial(bind, operator, rows, columns)
    for name, operator in OPERATORS.items()
    for rows, columns in SHAPES
}
