"""Times the workloads in PyTorch."""

import argparse
import sys
from typing import Any

import torch
from harness import Inputs, report
from torch_applications import APPLICATIONS
from torch_eager import EAGER
from torch_held_out import HELD_OUT
from torch_workloads import CORE, PRETRAINED

WORKLOADS = CORE | APPLICATIONS | HELD_OUT | EAGER


def shortened(arguments: tuple[Any, ...]) -> list[Any]:
    """With a third less of the batch, which is the first dimension of the first tensor."""
    batch = len(arguments[0])
    return [each[: batch * 2 // 3].clone() if each.shape[:1] == (batch,) else each for each in arguments]


def widened(array: Any) -> torch.Tensor:
    tensor = torch.tensor(array)
    return tensor.double() if tensor.is_floating_point() else tensor


def measure(name: str, engine: str) -> None:
    function, arguments = WORKLOADS[name](Inputs(widened if engine == "float64" else torch.tensor))
    if engine not in ("eager", "float64"):
        torch.compiler.reset()
        options = {"fallback": False} if engine == "braze" else None
        is_symbolic = name.startswith("symbolic_")
        function = torch.compile(function, backend=engine, fullgraph=True, dynamic=is_symbolic, options=options)
        if is_symbolic:
            function(*shortened(arguments))
    report(name, lambda: function(*arguments), torch.get_device_module(torch.get_default_device()).synchronize)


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
    for name in options.workloads or CORE:
        if options.device == "cpu" or name not in PRETRAINED:
            measure(name, options.engine)


if __name__ == "__main__":
    main()
