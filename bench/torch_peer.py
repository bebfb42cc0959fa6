"""Times the workloads in PyTorch."""

import argparse
import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from harness import Inputs, by_the_clock, report
from torch_applications import APPLICATIONS
from torch_eager import EAGER
from torch_gpu import GPU
from torch_held_out import HELD_OUT
from torch_networks import MIXED, NETWORKS
from torch_science import SCIENCE
from torch_workloads import CORE, PRETRAINED

WORKLOADS = CORE | APPLICATIONS | HELD_OUT | SCIENCE | NETWORKS | MIXED | EAGER | GPU


def shortened(arguments: tuple[Any, ...]) -> list[Any]:
    """With a third less of the batch, which is the first dimension of the first tensor."""
    batch = len(arguments[0])
    return [each[: batch * 2 // 3].clone() if each.shape[:1] == (batch,) else each for each in arguments]


def widened(array: Any) -> torch.Tensor:
    tensor = torch.tensor(array)
    return tensor.double() if tensor.is_floating_point() else tensor


def by_events(call: Callable[[], Any], repeats: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    by_the_clock(call, repeats)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def measure(name: str, engine: str) -> None:
    inputs = Inputs(widened if engine == "float64" else torch.tensor)
    is_compiled, is_symbolic = engine not in ("eager", "float64"), name.startswith("symbolic_")
    options = {"fallback": False} if engine == "braze" else None
    compile = functools.partial(torch.compile, backend=engine, fullgraph=True, dynamic=is_symbolic, options=options)
    torch.compiler.reset()
    if is_compiled and name in NETWORKS | MIXED:
        function, arguments = (NETWORKS | MIXED)[name](inputs, compile)
    else:
        function, arguments = WORKLOADS[name](inputs)
        function = compile(function) if is_compiled else function
    if is_compiled and is_symbolic:
        function(*shortened(arguments))
    report(name, lambda: function(*arguments), by_events if torch.get_default_device().type == "cuda" else by_the_clock)


def warm_up(engine: str) -> None:
    """Keeps its start-up out of the first workload's time, and makes sure that Inductor is a fair peer."""
    from torch._inductor.cpu_vec_isa import valid_vec_isa_list

    if engine == "inductor" and torch.get_default_device().type == "cpu" and not valid_vec_isa_list():
        sys.exit("Inductor finds no vector instructions here, so it would emit scalar code")
    torch.compile(lambda x: x.cos() * 2, backend=engine)(torch.ones(64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("engine", choices=["eager", "inductor", "braze", "float64"], help="the last is eager too")
    parser.add_argument("workloads", nargs="*")
    options = parser.parse_args()
    if options.device != "cpu":
        torch.set_default_device(options.device)
    if options.engine == "float64":
        torch.set_default_dtype(torch.float64)
    else:
        warm_up(options.engine)
    for name in options.workloads or (CORE if options.device == "cpu" else CORE | GPU):
        if options.device == "cpu" or name not in PRETRAINED:
            measure(name, options.engine)


if __name__ == "__main__":
    main()
