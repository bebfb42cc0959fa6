"""Times a model that torch_models.py has exported: python onnx_peer.py ort|openvino DTYPE FOLDER MODEL"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import report_model

THREADS = len(os.sched_getaffinity(0))


def load_in_onnx_runtime(path: Path, _dtype: str, x: Any) -> Callable[[], Any]:
    """It has no bf16 on a CPU, and runs in f32."""
    options = engine.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = engine.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)[0]


def load_in_openvino(path: Path, dtype: str, x: Any) -> Callable[[], Any]:
    settings = {"INFERENCE_PRECISION_HINT": dtype, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
    request = engine.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


if __name__ == "__main__":
    chosen, precision, folder, name = sys.argv[1:]
    engine = __import__("onnxruntime" if chosen == "ort" else "openvino")
    load = load_in_onnx_runtime if chosen == "ort" else load_in_openvino
    saved = np.load(Path(folder, f"{name}.npz"))
    report_model(
        name, partial(load, Path(folder, f"{name}.onnx"), precision, saved["input"]), np.array, saved["wanted"]
    )
