"""Times the ways in and out beside what each is held to, in alternating rounds, and prints a table."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from compare import peer_environment, positive
from compare_models import MODELS, ONNX_PEER, TORCH_MODELS
from report import print_table


def prepare(build: Path, folder: Path, names: list[str]) -> None:
    subprocess.check_call([*TORCH_MODELS, "export", folder, *names], stdout=sys.stderr)
    (folder / "ours").mkdir()
    subprocess.check_call([build / "bench/braze_models", "--export", folder / "ours", *names])
    for name in names:
        shutil.copy(folder / f"{name}.npz", folder / "ours")
        for target in ("native", "x86-64-v3"):
            (folder / target).mkdir(exist_ok=True)
            files: list[str | Path] = [folder / f"{name}.onnx", "-o", folder / target / f"{name}.braze"]
            subprocess.check_call([build / "tools/braze", "compile", *files, "--target", target], stdout=sys.stderr)


def commands_for(build: Path, folder: Path, name: str) -> dict[str, list[str | Path]]:
    timer, inputs = build / "bench/braze_imported", folder / f"{name}.npz"
    return {
        "Backend": [*TORCH_MODELS, "braze", "f32", name],
        "Imported": [timer, folder / f"{name}.onnx", inputs],
        "Program": [timer, folder / f"native/{name}.braze", inputs],
        "For x86-64-v3": [timer, folder / f"x86-64-v3/{name}.braze", inputs],
        "PyTorch's export in ONNX Runtime": [*ONNX_PEER, "ort", "f32", folder, name],
        "Braze's": [*ONNX_PEER, "ort", "f32", folder / "ours", name],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--rounds", type=positive, default=2)
    options = parser.parse_intermixed_args()
    times: dict[str, dict[str, float]] = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        prepare(options.build, Path(folder), options.models)
        for name in options.models * options.rounds:
            for engine, command in commands_for(options.build, Path(folder), name).items():
                settings = peer_environment("braze") if engine == "Backend" else {}
                taken = json.loads(subprocess.check_output(command, env=os.environ | settings))["call_ms"]
                times[name][engine] = min(times[name].get(engine, taken), taken)
    rows = [[name, *(f"{each:.3g}" for each in row.values())] for name, row in times.items()]
    print_table(list(times[options.models[0]]), rows)


if __name__ == "__main__":
    main()
