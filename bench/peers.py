"""Times the workloads in PyTorch and prints a line of JSON for each, as braze_bench does.

python peers.py eager|inductor [WORKLOAD ...]
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import torch
from torch.nn import functional

SAMPLE_SECONDS = 0.005
BUDGET_SECONDS = 1.0
FEWEST_SAMPLES = 5
REPORTED_ELEMENTS = 1021

Workload = tuple[Callable[..., torch.Tensor], tuple[torch.Tensor, ...]]


class Inputs:
    """Inputs from SplitMix64, equal to those of workloads.cpp."""

    def __init__(self) -> None:
        self.drawn = 0

    def _bits(self, shape: tuple[int, ...]) -> npt.NDArray[np.uint64]:
        first = self.drawn + 1
        self.drawn += int(np.prod(shape))
        z = np.arange(first, self.drawn + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return np.asarray(z ^ (z >> np.uint64(31)), dtype=np.uint64).reshape(shape)

    def normal(self, *shape: int) -> torch.Tensor:
        bits = self._bits(shape)
        radius = np.sqrt(-2 * np.log(((bits >> np.uint64(32)) + 1.0) * 2.0**-32))
        angle = 2 * np.pi * (bits & np.uint64(0xFFFFFFFF)) * 2.0**-32
        return torch.tensor(radius * np.cos(angle), dtype=torch.float32)

    def integers(self, limit: int, *shape: int) -> torch.Tensor:
        return torch.tensor((self._bits(shape) % np.uint64(limit)).astype(np.int64))


def one_hot(labels: torch.Tensor) -> torch.Tensor:
    index = labels.unsqueeze(-1)
    return torch.zeros(32768, 128, dtype=torch.int64).scatter_add(-1, index, torch.ones_like(index))


def histogram(index: torch.Tensor) -> torch.Tensor:
    return torch.zeros(1024).scatter_add(0, index, torch.ones_like(index, dtype=torch.float32))


WORKLOADS: dict[str, Callable[[Inputs], Workload]] = {
    "bias_gelu": lambda i: (
        lambda x, b: functional.gelu(x + b, approximate="tanh"),
        (i.normal(4096, 1024), i.normal(1024)),
    ),
    "swiglu": lambda i: (lambda a, b: functional.silu(a) * b, (i.normal(2048, 2048), i.normal(2048, 2048))),
    "transpose_add": lambda i: (lambda x, y: (x.T + y).contiguous(), (i.normal(2048, 2048), i.normal(2048, 2048))),
    "softmax": lambda i: (lambda x: torch.softmax(x, -1), (i.normal(4096, 1024),)),
    "add_layer_norm": lambda i: (
        lambda x, r, w, b: functional.layer_norm(x + r, (768,), w, b),
        (i.normal(4096, 768), i.normal(4096, 768), i.normal(768), i.normal(768)),
    ),
    "column_variance": lambda i: (lambda x: x.var(0), (i.normal(4096, 1024),)),
    "one_hot": lambda i: (one_hot, (i.integers(128, 32768),)),
    "histogram": lambda i: (histogram, (i.integers(1024, 1 << 22),)),
    "cross_entropy": lambda i: (functional.cross_entropy, (i.normal(4096, 1000), i.integers(1000, 4096))),
    "cumsum": lambda i: (lambda x: x.cumsum(0), (i.normal(4096, 1024),)),
    "sort": lambda i: (lambda x: x.sort().values, (i.normal(1024, 1024),)),
    "linear_relu": lambda i: (
        lambda x, w, b: (x @ w + b).relu(),
        (i.normal(1024, 1024), i.normal(1024, 1024), i.normal(1024)),
    ),
    "conv_relu": lambda i: (
        lambda x, w: functional.conv2d(x, w, padding=1).relu(),
        (i.normal(8, 64, 56, 56), i.normal(64, 64, 3, 3)),
    ),
    "attention": lambda i: (functional.scaled_dot_product_attention, tuple(i.normal(4, 8, 512, 64) for _ in range(3))),
    "tiny_call": lambda i: (lambda a, b, c: a * b + c, (i.normal(16), i.normal(16), i.normal(16))),
}


def measure(name: str, engine: str) -> dict[str, object]:
    function, arguments = WORKLOADS[name](Inputs())
    if engine != "eager":
        function = torch.compile(function, backend=engine, fullgraph=True, dynamic=False)

    def seconds_per_call(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            function(*arguments)
        return (time.perf_counter() - start) / repeats

    first = seconds_per_call(1)
    repeats = max(1, int(SAMPLE_SECONDS / seconds_per_call(3)))
    samples: list[float] = []
    deadline = time.perf_counter() + BUDGET_SECONDS
    while len(samples) < FEWEST_SAMPLES or time.perf_counter() < deadline:
        samples.append(seconds_per_call(repeats))
    result = function(*arguments).flatten()
    elements = result[:: len(result) // REPORTED_ELEMENTS | 1].tolist()
    return {"workload": name, "first_s": first, "call_us": statistics.median(samples) * 1e6, "elements": elements}


def warm_up_inductor() -> None:
    """Keeps its start-up out of the first workload's time, and makes sure that it is a fair peer."""
    from torch._inductor.cpu_vec_isa import valid_vec_isa_list

    if not valid_vec_isa_list():
        sys.exit("Inductor finds no vector instructions here, so it would emit scalar code")
    torch.compile(lambda x: x.cos() * 2)(torch.ones(64))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    engine, *names = sys.argv[1:]
    if engine == "inductor":
        warm_up_inductor()
    for name in names or WORKLOADS:
        print(json.dumps(measure(name, engine)), flush=True)


if __name__ == "__main__":
    main()
