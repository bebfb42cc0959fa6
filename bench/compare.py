"""Runs Braze, eager PyTorch and Inductor in alternating rounds, checks that they agree, and prints a table."""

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

PEERS = ("eager", "inductor")
TOLERANCE = 1e-4


@dataclass
class Timing:
    first_s: float
    call_us: float
    elements: list[float]
    symbolic_ratio: float = 1.0


def peer_environment() -> dict[str, str]:
    """Settings without which the peers would look slower than they are."""
    # By default glibc gives large blocks back to the system, and every call then pays for page faults.
    settings = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
    # conda-forge's Inductor falls back to scalar code unless SLEEF is already loaded.
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    return settings | ({"LD_PRELOAD": str(sleef)} if sleef.exists() else {})


def run(command: list[str], settings: dict[str, str]) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as cache:
        caches = {"BRAZE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        output = subprocess.check_output(command, env=os.environ | caches | settings, text=True)
    rows = [json.loads(line) for line in output.splitlines()]
    return {row.pop("workload"): Timing(**row) for row in rows}


def agree(ours: Timing, theirs: Timing) -> bool:
    scale = max(map(abs, theirs.elements))
    pairs = zip(ours.elements, theirs.elements, strict=True)
    return all(math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE * scale / 100) for a, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("braze_bench")
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()

    rounds: dict[str, list[dict[str, Timing]]] = {engine: [] for engine in ("braze", *PEERS)}
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        rounds["braze"].append(run([options.braze_bench, *options.workloads], {}))
        for peer in PEERS:
            command = [sys.executable, str(Path(__file__).with_name("peers.py")), peer, *options.workloads]
            rounds[peer].append(run(command, peer_environment()))

    columns = "Braze, µs | Eager, µs | Inductor, µs | Over the faster peer | Symbolic | First call, ms | Inductor's, ms"
    print(f"| Workload | {columns} |")
    print("| ---" + " | ---:" * (columns.count("|") + 1) + " |")
    for name, ours in rounds["braze"][0].items():
        if not all(agree(ours, rounds[peer][0][name]) for peer in PEERS):
            sys.exit(f"{name}: the results differ")
        best = {engine: min(each[name].call_us for each in timings) for engine, timings in rounds.items()}
        first = {engine: min(each[name].first_s for each in timings) * 1e3 for engine, timings in rounds.items()}
        times = " | ".join(f"{time:,.0f}" if time >= 100 else f"{time:.2f}" for time in best.values())
        ratio = min(best[peer] for peer in PEERS) / best["braze"]
        symbolic = statistics.median(each[name].symbolic_ratio for each in rounds["braze"])
        print(
            f"| {name} | {times} | {ratio:.2f}x | {symbolic:.2f} | {first['braze']:,.0f} | {first['inductor']:,.0f} |"
        )


if __name__ == "__main__":
    main()
