"""Runs a file with the `braze` command, on NumPy's arrays."""

import json
import os
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

COMMAND = Path(os.environ.get("BRAZE_BUILD_DIR", "build"), "tools/braze").resolve()
DTYPES = {
    "BOOL": np.bool_, "U8": np.uint8, "I8": np.int8, "I16": np.int16, "I32": np.int32, "I64": np.int64,
    "F16": np.float16, "BF16": ml_dtypes.bfloat16, "F32": np.float32, "F64": np.float64,
}  # fmt: skip


class RefusedError(Exception):
    pass


def write_arrays(path, arrays):
    """The safetensors package has no bfloat16 for NumPy."""
    header, offset = {}, 0
    for name, x in arrays.items():
        code = next(code for code, dtype in DTYPES.items() if x.dtype == dtype)
        header[name] = {"dtype": code, "shape": x.shape, "data_offsets": [offset, offset := offset + x.nbytes]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(x.tobytes() for x in arrays.values()))


def read_arrays(path):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    return {
        name: np.frombuffer(data[start:][slice(*each["data_offsets"])], DTYPES[each["dtype"]]).reshape(each["shape"])
        for name, each in json.loads(data[8:start]).items()
        if name != "__metadata__"
    }


def braze(*arguments, **environment):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, errors="replace", check=False,
        env=os.environ | {"BRAZE_LOG": "info"} | environment,
    )  # fmt: skip
    assert done.returncode in (0, 1), f"it ended with {done.returncode}: {done.stderr}"
    if done.returncode != 0 or "internal error" in done.stderr:
        assert "internal error" not in done.stderr, done.stderr
        raise RefusedError(done.stderr.strip().splitlines()[-1])
    return done


def run_file(path, inputs, folder, *options, **environment):
    """The outputs by name, and why it has run node by node, if it has."""
    write_arrays(folder / "in.safetensors", inputs)
    given = [folder / "in.safetensors"] if inputs else []
    log = braze("run", path, *given, "-o", folder / "out.safetensors", *options, **environment).stderr
    return read_arrays(folder / "out.safetensors"), log.partition("has run node by node: ")[2].partition("\n")[0]
