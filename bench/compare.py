"""Runs Braze, eager PyTorch, Inductor and XLA in alternating rounds, checks that they agree, and prints tables."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from torch_applications import APPLICATIONS
from torch_peer import WORKLOADS
from torch_workloads import CORE

PEERS = ("eager", "inductor", "xla")
BRAZE = ("cpp", "braze")  # called from C++, and through torch.compile
SETS = {"core": CORE, "applications": APPLICATIONS}
TOLERANCE = 1e-4
BF16_TOLERANCE = 2**-6  # two units in the last place, since eager PyTorch rounds after every operator


@dataclass
class Timing:
    first_s: float
    call_us: float
    elements: list[float]
    symbolic_ratio: float = 1.0


def peer_environment(engine: str) -> dict[str, str]:
    """Settings without which the peers would look slower than they are."""
    # By default glibc gives large blocks back to the system, and every call then pays for page faults.
    settings = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
    # conda-forge's Inductor falls back to scalar code unless SLEEF is already loaded.
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    return settings | ({"LD_PRELOAD": str(sleef)} if engine == "inductor" and sleef.exists() else {})


def run(command: list[str], settings: dict[str, str]) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as cache:
        caches = {"BRAZE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        output = subprocess.check_output(command, env=os.environ | caches | settings, text=True)
    rows = [json.loads(line) for line in output.splitlines()]
    return {row.pop("workload"): Timing(**row) for row in rows}


def agree(name: str, ours: Timing, theirs: Timing) -> bool:
    scale = max(map(abs, theirs.elements))
    relative, absolute = (
        (BF16_TOLERANCE, BF16_TOLERANCE / 2) if name.startswith("bf16_") else (TOLERANCE, TOLERANCE / 100)
    )
    pairs = zip(ours.elements, theirs.elements, strict=True)
    return all(math.isclose(a, b, rel_tol=relative, abs_tol=absolute * scale) for a, b in pairs)


def print_table(columns: str, rows: list[list[str]]) -> None:
    print(f"| Workload | {columns} |")
    print("| ---" + " | ---:" * (columns.count("|") + 1) + " |")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print()


def show(number: float | None) -> str:
    return (
        ""
        if number is None
        else f"{number:,.0f}"
        if number >= 100
        else f"{number:.2f}"
        if number < 10
        else f"{number:.0f}"
    )


def print_tables(timings: dict[str, dict[str, list[Timing]]]) -> None:
    calls, firsts = [], []
    speedups: dict[str, list[float]] = {ours: [] for ours in BRAZE}
    for name, engines in timings.items():
        best = {engine: min(each.call_us for each in rounds) for engine, rounds in engines.items()}
        first = {engine: min(each.first_s for each in rounds) * 1e3 for engine, rounds in engines.items()}
        fastest = min(best[peer] for peer in PEERS if peer in best)
        ratios = [f"{fastest / best[ours]:.2f}x" if ours in best else "" for ours in BRAZE]
        for ours in best.keys() & BRAZE:
            speedups[ours].append(fastest / best[ours])
        calls.append([name, *(show(best.get(engine)) for engine in (*BRAZE, *PEERS)), *ratios])
        symbolic = statistics.median(each.symbolic_ratio for each in engines["cpp"]) if "cpp" in engines else None
        firsts.append([name, *(show(first.get(engine)) for engine in (*BRAZE, "inductor", "xla")), show(symbolic)])
    means = [f"{statistics.geometric_mean(each):.2f}x" if each else "" for each in speedups.values()]
    calls.append(["Geometric mean", *[""] * len(BRAZE + PEERS), *means])
    print_table(
        "C++, µs | Backend, µs | Eager, µs | Inductor, µs | XLA, µs | C++ over the fastest peer | Backend over it",
        calls,
    )
    print_table("First call: C++, ms | Backend, ms | Inductor, ms | XLA, ms | Symbolic", firsts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("braze_bench")
    parser.add_argument("jax_python")
    parser.add_argument("workloads", nargs="*", help=f"their names, or those of sets: {', '.join(SETS)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    names = [name for given in options.workloads or SETS for name in SETS.get(given, [given])]
    if unknown := set(names) - set(WORKLOADS):
        sys.exit(f"There is no workload called {', '.join(sorted(unknown))}. There are: {', '.join(WORKLOADS)}")

    torch_peer = [sys.executable, str(Path(__file__).with_name("torch_peer.py"))]
    commands = {
        "cpp": [options.braze_bench],
        **{engine: [*torch_peer, engine] for engine in ("eager", "inductor", "braze")},
        "xla": [options.jax_python, str(Path(__file__).with_name("jax_peer.py"))],
    }
    timings: dict[str, dict[str, list[Timing]]] = {name: {} for name in names}
    for number in range(options.rounds):
        for engine, command in commands.items():
            print(f"round {number + 1} of {options.rounds}: {engine}", file=sys.stderr)
            for name, timing in run([*command, *timings], {} if engine == "cpp" else peer_environment(engine)).items():
                timings[name].setdefault(engine, []).append(timing)

    for members in SETS.values():
        if chosen := {name: engines for name, engines in timings.items() if name in members}:
            print_tables(chosen)
    differing = {
        f"{name} ({engine})"
        for name, engines in timings.items()
        for engine, rounds in engines.items()
        if not all(agree(name, each, engines["eager"][0]) for each in rounds)
    }
    if differing:
        sys.exit(f"These results differ from eager PyTorch's: {', '.join(sorted(differing))}")


if __name__ == "__main__":
    main()
