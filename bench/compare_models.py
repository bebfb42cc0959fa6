"""Runs whole models on Braze, OpenVINO, ONNX Runtime and Inductor in alternating rounds, and prints tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from compare import peer_environment, positive
from report import print_table, show

MODELS = ("minilm_1x32", "minilm_8x128", "distilbert_1x128", "vit_base_1", "resnet50_1", "mobilenet_1")
PEERS = ("openvino", "ort", "inductor")
TORCH_MODELS = [sys.executable, str(Path(__file__).with_name("torch_models.py"))]
ONNX_PEER = [sys.executable, str(Path(__file__).with_name("onnx_peer.py"))]

# For each model and engine, what each round has printed. Only the first starts on empty caches.
Rounds = dict[tuple[str, str], list[dict[str, float]]]


def commands_for(dtype: str, names: list[str], program: str, folder: str) -> dict[str, list[list[str]]]:
    """Where memory is compared, each model has a process of its own."""
    flags = ["--bf16"] if dtype == "bf16" else []
    return {
        "braze": [[*TORCH_MODELS, "braze", dtype, *names]],
        "cpp": [[program, *flags, name] for name in names],
        "symbolic": [[program, "--symbolic", *flags, *names]],
        **{peer: [[*ONNX_PEER, peer, dtype, folder, name] for name in names] for peer in ("openvino", "ort")},
        "inductor": [[*TORCH_MODELS, "inductor", dtype, *names]],
    }


def measure(dtype: str, options: argparse.Namespace, folder: str) -> Rounds:
    rounds: Rounds = defaultdict(list)
    for number in range(options.rounds):
        for engine, commands in commands_for(dtype, options.models, options.braze_models, folder).items():
            print(f"{dtype}, round {number + 1} of {options.rounds}: {engine}", file=sys.stderr)
            for position, command in enumerate(commands):
                cache = f"{folder}/{dtype}-{engine}-{position}"
                settings = dict.fromkeys(["BRAZE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], cache)
                settings |= peer_environment(engine) if engine in ("braze", "inductor") else {}
                for line in subprocess.check_output(command, env=os.environ | settings, text=True).splitlines():
                    row = json.loads(line)
                    rounds[row.pop("model"), engine].append(row)
    return rounds


def print_tables(names: list[str], rounds: Rounds) -> None:
    def least(name: str, engine: str, field: str = "call_ms") -> float:
        return min(row[field] for row in rounds[name, engine])

    def speedup(name: str, engine: str) -> float:
        return min(least(name, peer) for peer in PEERS) / least(name, engine)

    def times(name: str) -> list[str]:
        speedups = [f"{speedup(name, engine):.2f}x" for engine in ours]
        return [
            name,
            *(show(least(name, engine), "{:.3g}" if least(name, engine) < 999 else None) for engine in ours + PEERS),
            *speedups,
        ]

    def costs(name: str) -> list[str]:
        seconds = [rounds[name, "cpp"][0]["first_s"], rounds[name, "cpp"][-1]["first_s"], least(name, "ort", "load_s")]
        memory = [rounds[name, engine][-1]["resident_mb"] for engine in ("cpp", "ort")]
        errors = [f"{least(name, engine, 'error'):.1e}" for engine in ("braze", "inductor")]
        return [name, *(f"{each * 1e3:,.0f}" for each in seconds), *map(show, memory), *errors]

    ours: tuple[str, ...] = ("braze", "cpp", "symbolic")
    means = [f"{statistics.geometric_mean(speedup(name, engine) for name in names):.2f}x" for engine in ours]
    engines = ["Backend, ms", "C++", "Symbolic", "OpenVINO", "ONNX Runtime", "Inductor"]
    print_table(
        [*engines, "Backend over the fastest peer", "C++ over it", "Symbolic over it"],
        [*map(times, names), ["Geometric mean", *[""] * len(engines), *means]],
    )
    starts = ["First call from C++, ms", "In a second process", "ONNX Runtime's load"]
    print_table([*starts, "Memory, MB", "ONNX Runtime's", "Error", "Inductor's"], list(map(costs, names)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("braze_models")
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--rounds", type=positive, default=2)
    parser.add_argument("--dtype", choices=("f32", "bf16"), action="append", help="both, unless this is given")
    options = parser.parse_intermixed_args()
    if unknown := set(options.models) - set(MODELS):
        sys.exit(f"There is no model called {', '.join(sorted(unknown))}. There are: {', '.join(MODELS)}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call([*TORCH_MODELS, "export", folder, *options.models], stdout=sys.stderr)
        for dtype in options.dtype or ("f32", "bf16"):
            print(f"In {dtype}:\n")
            print_tables(options.models, measure(dtype, options, folder))


if __name__ == "__main__":
    main()
