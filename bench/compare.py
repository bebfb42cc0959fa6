"""Runs Braze, eager PyTorch, Inductor and XLA in alternating rounds, checks that they agree, and prints tables."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from report import Result, Timing, draw_chart, print_calls, print_eager, print_first_calls
from torch_applications import APPLICATIONS
from torch_eager import EAGER
from torch_held_out import HELD_OUT
from torch_networks import MIXED, NETWORKS
from torch_peer import WORKLOADS
from torch_science import SCIENCE
from torch_workloads import CORE

SETS: dict[str, Collection[str]] = {
    "core": CORE,
    "applications": APPLICATIONS,
    "held_out": HELD_OUT,
    "science": SCIENCE,
    "networks": NETWORKS,
    "mixed": MIXED,
    "eager": EAGER,
}
TORCH_PEER = [sys.executable, str(Path(__file__).with_name("torch_peer.py"))]
TOLERANCE = 1e-4
BF16_TOLERANCE = 2**-6  # two units in the last place, since eager PyTorch rounds after every operator


def peer_environment(engine: str) -> dict[str, str]:
    """Settings without which the peers would look slower than they are."""
    # By default glibc gives large blocks back to the system, and every call then pays for page faults.
    settings = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
    # conda-forge's Inductor falls back to scalar code unless SLEEF is already loaded.
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    return settings | ({"LD_PRELOAD": str(sleef)} if engine == "inductor" and sleef.exists() else {})


def run(command: list[str], settings: dict[str, str]) -> dict[str, Timing]:
    output = subprocess.check_output(command, env=os.environ | settings, text=True)
    rows = [json.loads(line) for line in output.splitlines()]
    return {row.pop("workload"): Timing(**row) for row in rows}


def agree(name: str, ours: Timing, theirs: Timing) -> bool:
    scale = max(map(abs, theirs.elements))
    relative, absolute = (
        (BF16_TOLERANCE, BF16_TOLERANCE / 2) if name.startswith("bf16_") else (TOLERANCE, TOLERANCE / 100)
    )
    pairs = zip(ours.elements, theirs.elements, strict=True)
    return all(math.isclose(a, b, rel_tol=relative, abs_tol=absolute * scale) for a, b in pairs)


def is_right(result: Result, engine: str, scale: int) -> bool:
    """Where an engine differs from eager PyTorch, the error may be eager's, so float64 decides."""

    def agrees_with(reference: Timing) -> bool:
        return all(agree(result.name, each, reference) for each in result.rounds[engine])

    return agrees_with(result.rounds["eager"][0]) or agrees_with(
        run([*TORCH_PEER, "float64", result.name], {"BRAZE_BENCH_SCALE": str(scale)})[result.name]
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("braze_bench")
    parser.add_argument("jax_python")
    parser.add_argument("workloads", nargs="*", help=f"their names, or those of sets: {', '.join(SETS)}")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--threads", type=positive, help="keeps every engine to this many processors")
    parser.add_argument("--scale", type=positive, default=1, help="multiplies the size of the core workloads")
    parser.add_argument("--chart", type=Path, help="a picture to write, such as speed.svg")
    return parser.parse_intermixed_args()


def measure(names: list[str], options: argparse.Namespace) -> list[Result]:
    commands = {
        "cpp": [options.braze_bench],
        **{engine: [*TORCH_PEER, engine] for engine in ("eager", "inductor", "braze")},
        "xla": [options.jax_python, str(Path(__file__).with_name("jax_peer.py"))],
    }
    results = {name: Result(name, {}) for name in names}
    with tempfile.TemporaryDirectory() as caches:
        for number in range(options.rounds):
            for engine, command in commands.items():
                chosen = [name for name in names if name not in EAGER or engine in ("cpp", "eager")]
                if not chosen:
                    continue
                print(f"round {number + 1} of {options.rounds}: {engine}", file=sys.stderr)
                settings = dict.fromkeys(["BRAZE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], f"{caches}/{engine}")
                settings["BRAZE_BENCH_SCALE"] = str(options.scale)
                settings |= {} if engine == "cpp" else peer_environment(engine)
                for name, timing in run([*command, *chosen], settings).items():
                    results[name].rounds.setdefault(engine, []).append(timing)
    return list(results.values())


def main() -> None:
    options = parse_options()
    names = [name for given in options.workloads or SETS for name in SETS.get(given, [given])]
    if unknown := set(names) - set(WORKLOADS):
        sys.exit(f"There is no workload called {', '.join(sorted(unknown))}. There are: {', '.join(WORKLOADS)}")
    if options.threads:  # Every engine sizes its pool by this mask, and XLA has no other setting for it.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    results = measure(names, options)
    for members in SETS.values():
        chosen = [each for each in results if each.name in members]
        if chosen and members is EAGER:
            print_eager(chosen)
        elif chosen:
            print_calls(chosen)
            print_first_calls(chosen)
    if options.chart:
        draw_chart([each for each in results if each.name in CORE] or results, options.chart)
    differing = [
        f"{each.name} ({engine})"
        for each in results
        for engine in each.rounds
        if not is_right(each, engine, options.scale)
    ]
    if differing:
        sys.exit(f"These results differ from eager PyTorch's: {', '.join(sorted(differing))}")


if __name__ == "__main__":
    main()
