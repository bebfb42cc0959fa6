"""What the peers share: their inputs, and timing a workload as braze_bench does."""

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

SAMPLE_SECONDS = 0.005
BUDGET_SECONDS = 0.5
MODEL_BUDGET_SECONDS = 1.2
FEWEST_SAMPLES = 5
REPORTED_ELEMENTS = 1021

# Multiplies the first dimension of each core workload: its rows, its batch or its steps.
SCALE = int(os.environ.get("BRAZE_BENCH_SCALE", "1"))

# The sizes of the two training steps.
MLP_SHAPES = [(784, 512), (512,), (512, 256), (256,), (256, 10), (10,)]
GPT_BATCH, GPT_LENGTH, GPT_WIDTH, GPT_HEADS, GPT_TOKENS = 8 * SCALE, 128, 256, 4, 512
GPT_BLOCK = [(GPT_WIDTH, 3 * GPT_WIDTH), (GPT_WIDTH, GPT_WIDTH), (GPT_WIDTH, 4 * GPT_WIDTH), (4 * GPT_WIDTH, GPT_WIDTH)]
GPT_SHAPES = [(GPT_TOKENS, GPT_WIDTH), (GPT_LENGTH, GPT_WIDTH), (GPT_WIDTH, GPT_TOKENS), *GPT_BLOCK, *GPT_BLOCK]


class Inputs:
    """Inputs from SplitMix64, equal to those of inputs.hpp. `convert` makes an engine's tensor of an array."""

    def __init__(self, convert: Callable[[npt.NDArray[Any]], Any]) -> None:
        self.convert = convert
        self.drawn = 0

    def _bits(self, shape: tuple[int, ...]) -> npt.NDArray[np.uint64]:
        first = self.drawn + 1
        self.drawn += int(np.prod(shape))
        z = np.arange(first, self.drawn + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return np.asarray(z ^ (z >> np.uint64(31)), dtype=np.uint64).reshape(shape)

    def normal(self, *shape: int) -> Any:
        bits = self._bits(shape)
        radius = np.sqrt(-2 * np.log(((bits >> np.uint64(32)) + 1.0) * 2.0**-32))
        angle = 2 * np.pi * (bits & np.uint64(0xFFFFFFFF)) * 2.0**-32
        return self.convert((radius * np.cos(angle)).astype(np.float32))

    def integers(self, limit: int, *shape: int) -> Any:
        return self.convert((self._bits(shape) % np.uint64(limit)).astype(np.int64))


def by_the_clock(call: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return time.perf_counter() - start


def report(name: str, call: Callable[[], Any], timer: Callable[[Callable[[], Any], int], float] = by_the_clock) -> None:
    """Prints a line of JSON. The elements are from the second call, so they show what the first one has written."""

    def seconds_per_call(repeats: int) -> float:
        return timer(call, repeats) / repeats

    first = seconds_per_call(1)
    result = call()
    result = (result[0] if isinstance(result, tuple) else result).ravel()
    elements = result[:: len(result) // REPORTED_ELEMENTS | 1].tolist()
    repeats = max(1, int(SAMPLE_SECONDS / seconds_per_call(3)))
    samples: list[float] = []
    deadline = time.perf_counter() + BUDGET_SECONDS
    while len(samples) < FEWEST_SAMPLES or time.perf_counter() < deadline:
        samples.append(seconds_per_call(repeats))
    row = {"workload": name, "first_s": first, "call_us": statistics.median(samples) * 1e6, "elements": elements}
    print(json.dumps(row), flush=True)


def report_model(
    name: str,
    load: Callable[[], Callable[[], Any]],
    to_array: Callable[[Any], npt.NDArray[Any]],
    wanted: npt.NDArray[Any],
) -> None:
    """Prints a line of JSON, as braze_models does. The error is the largest difference over the largest element."""
    start = time.perf_counter()
    call = load()
    loaded = time.perf_counter() - start
    result = call()
    first = time.perf_counter() - start
    error = float(abs(to_array(result) - wanted).max() / abs(wanted).max())
    samples: list[float] = []
    deadline = time.perf_counter() + MODEL_BUDGET_SECONDS
    while len(samples) < FEWEST_SAMPLES or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    status = Path("/proc/self/status").read_text().split()
    row = {
        "model": name,
        "call_ms": statistics.median(samples) * 1e3,
        "first_s": first,
        "load_s": loaded,
        "error": error,
    }
    print(json.dumps(row | {"resident_mb": int(status[status.index("VmRSS:") + 1]) / 1024}), flush=True)
