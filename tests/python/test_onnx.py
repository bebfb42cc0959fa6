"""Exports against ONNX's checker and ONNX Runtime. BRAZE_TEST_SHARE=1 takes all the samples in place of a slice."""

import ctypes
import gzip
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
import torch
from helpers import BUILD, run
from safetensors.torch import load_file, save_file

TRACES = sorted(Path("examples/traces").glob("*.trace"))
# As in the tests of operators: relative above 1, and absolute below.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 8e-3, torch.bfloat16: 6e-2}
ELEMENT_TYPES = {
    torch.bool: onnx.TensorProto.BOOL,
    torch.uint8: onnx.TensorProto.UINT8,
    torch.int8: onnx.TensorProto.INT8,
    torch.int16: onnx.TensorProto.INT16,
    torch.int32: onnx.TensorProto.INT32,
    torch.int64: onnx.TensorProto.INT64,
    torch.float16: onnx.TensorProto.FLOAT16,
    torch.bfloat16: onnx.TensorProto.BFLOAT16,
    torch.float32: onnx.TensorProto.FLOAT,
    torch.float64: onnx.TensorProto.DOUBLE,
}
DTYPES = {code: dtype for dtype, code in ELEMENT_TYPES.items()}


def to_runtime(x):
    """NumPy has no bfloat16, so elements cross as integers of their size."""
    bits = x.reshape(-1).view(torch.uint8).numpy().view(f"u{x.itemsize}").reshape(x.shape)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, ELEMENT_TYPES[x.dtype])


def from_runtime(value):
    x = torch.empty(value.shape(), dtype=DTYPES[value.element_type()])
    if x.numel() > 0:
        ctypes.memmove(x.data_ptr(), value.data_ptr(), x.nbytes)
    return x


class Model:
    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.path = path
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = [each.name for each in self.session.get_inputs()]
        self.outputs = [each.name for each in self.session.get_outputs()]

    def __call__(self, inputs):
        values = self.session.run_with_ort_values(self.outputs, {name: to_runtime(x) for name, x in inputs.items()})
        return dict(zip(self.outputs, map(from_runtime, values), strict=True))

    def imported(self, inputs):
        files = self.path.with_name("imported-in.safetensors"), self.path.with_name("imported-out.safetensors")
        save_file(inputs, files[0])
        run("tools/braze", "run", self.path, *files[: bool(inputs)], "-o", files[1])
        return load_file(files[1])

    def check(self, call, tolerance=0.0):
        """In ONNX Runtime, and imported again. An input that has no output must be as it was."""
        inputs = {name: call[name] for name in self.inputs}
        for outputs in self(inputs), self.imported(inputs):
            got = {name + "_out": x for name, x in inputs.items()} | outputs
            for name, want in call.items():
                if name.startswith("result") or name.endswith("_out"):
                    assert_close(got[name], want, tolerance)


def assert_close(got, want, tolerance=0.0):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    same = got == want
    if want.is_floating_point():
        bound = max(tolerance, TOLERANCES[want.dtype]) * want.double().abs().clamp(min=1)
        same |= (got.isnan() & want.isnan()) | (want.isfinite() & ((got.double() - want.double()).abs() <= bound))
    assert same.all(), f"{got[~same][:4].tolist()} is not {want[~same][:4].tolist()}"


def export(trace, folder=None):
    path = (folder or trace.parent) / (trace.stem + ".onnx")
    run("tools/braze", "export", trace, "--onnx", path)
    return path


def export_text(text, folder):
    (folder / "f.trace").write_text(text)
    return Model(export(folder / "f.trace"))


def export_from_cpp(name, folder, *arguments):
    run("tests/onnx_client", name, folder, *arguments)
    return Model(folder / "model.onnx"), [load_file(each) for each in sorted(folder.glob("model.*.safetensors"))]


def check_samples(folder, tests):
    """Returns the names of the traces that were compared."""
    environment = {"BRAZE_TEST_SHARE": "23"} | os.environ | {"BRAZE_TEST_SAMPLES": str(folder)}
    subprocess.run([BUILD / "tests/braze_tests", tests], env=environment, check=True)
    calls, failures = {}, []
    for file in sorted(folder.glob("*.[0-9]*.safetensors")):
        calls.setdefault(file.name.split(".")[0], []).append(file)
    for name, files in calls.items():
        try:
            check_sample(folder / f"{name}.trace", files)
        except Exception as error:
            text = folder / (name.split("-")[0] + ".txt")
            failures.append(f"{name} {text.read_text() if text.exists() else ''}: {str(error)[:400]}")
    assert not failures, f"{len(failures)} of {len(calls)}:\n" + "\n".join(failures)
    print(f"{len(calls)} traces, {sum(map(len, calls.values()))} calls")
    return list(calls)


def check_sample(trace, files):
    if re.search(r"= (lu|cholesky|solve_lower|qr|eigh?|svd) ", trace.read_text()):
        with pytest.raises(AssertionError, match="needs a factorization, and ONNX has none"):
            export(trace)
        return
    model = Model(export(trace))
    for file in files:
        call = load_file(file) | {"generator": torch.tensor([0, 0])}
        if "fails" in call:
            with pytest.raises(Exception, match=r"\[ONNXRuntimeError\]"):
                model({name: call[name] for name in model.inputs})
            with pytest.raises(AssertionError, match="Reshape"):
                model.imported({name: call[name] for name in model.inputs})
        else:
            model.check(call, max([TOLERANCES.get(call[name].dtype, 0) for name in model.inputs], default=0))


def test_operators(tmp_path):
    compared = {name.split("-")[0] for name in check_samples(tmp_path, "[pytorch]")}
    texts = " ".join((tmp_path / f"{name}.txt").read_text() for name in compared)
    for operator in ["lt", "gt", "round", "clamp", "clamp_min", "clamp_max", "repeat", "ones_like", "one_hot"]:
        assert f" {operator}(" in f" {texts}"


def test_random_programs(tmp_path):
    assert len(check_samples(tmp_path, "[samples]")) > 30


@pytest.mark.parametrize("trace", TRACES, ids=lambda path: path.stem)
def test_the_example_traces(trace, tmp_path):
    model = Model(export(trace, tmp_path))
    assert model.session.get_inputs()[0].shape[0] == model.session.get_outputs()[0].shape[0] == "s0"
    for batch in [0, 1, 7]:
        inputs = {}
        for each in model.session.get_inputs():
            shape = [batch if size == "s0" else size for size in each.shape]
            inputs[each.name] = torch.randint(10, shape) if "int" in each.type else torch.randn(shape) / 8
            np.save(tmp_path / f"{each.name}.npy", inputs[each.name].numpy())
        files = [tmp_path / f"{name}.npy" for name in inputs]
        run("tools/braze", "run", trace, *files, "-o", tmp_path / "out.safetensors")
        model.check(inputs | load_file(tmp_path / "out.safetensors"))


def test_the_trained_mlp(tmp_path):
    data = Path("/usr/share/datasets/fashion-mnist")
    run("examples/train_mlp", data, tmp_path / "trained.safetensors")
    images = np.frombuffer(gzip.decompress((data / "t10k-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress((data / "t10k-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    np.save(tmp_path / "images.npy", images.reshape(-1, 28, 28))
    model, calls = export_from_cpp("mlp", tmp_path, tmp_path / "trained.safetensors")
    assert model.inputs == ["arg0"]
    for call in calls:
        model.check(call)
    assert (model({"arg0": calls[0]["arg0"]})["result0"].argmax(1).numpy() == labels).mean() > 0.865


@pytest.mark.parametrize("name", ["gpt", "flex", "flow"])
def test_one_model_serves_several_batch_sizes(name, tmp_path):
    model, calls = export_from_cpp(name, tmp_path)
    assert len({len(call["arg0"]) for call in calls}) >= 2
    for call in calls:
        model.check(call)


def test_control_flow_stays_control_flow(tmp_path):
    export_from_cpp("flow", tmp_path)
    model = onnx.load(tmp_path / "model.onnx")
    operators = [node.op_type for node in model.graph.node]
    assert (operators.count("Loop"), operators.count("If")) == (2, 1)
    assert max(operators.count(function.name) for function in model.functions) == 2


def test_state_goes_in_and_comes_out(tmp_path):
    model, calls = export_from_cpp("stateful", tmp_path)
    assert model.inputs == ["arg0", "generator", "s0"]
    state = {"generator": torch.tensor([7, 0])}
    for call, value in zip(calls, [2, -5, 3], strict=True):
        outputs = model(state | {"arg0": torch.ones(3), "s0": torch.tensor(value)})
        assert_close(outputs.pop("result0"), call["result0"])
        state = {name.removesuffix("_out"): tensor for name, tensor in outputs.items()}


def test_weights_past_two_gigabytes_lie_beside_the_model(tmp_path):
    try:
        model, [call] = export_from_cpp("large", tmp_path)
        assert (tmp_path / "model.onnx").stat().st_size < 10_000
        assert (tmp_path / "model.onnx.data").stat().st_size > 2**31
        model.check(call)
    finally:
        (tmp_path / "model.onnx.data").unlink(missing_ok=True)


def test_whole_operators_stay_whole(tmp_path):
    model, calls = export_from_cpp("layers", tmp_path)
    nodes = onnx.load(model.path).graph.node
    operators, used = {node.op_type for node in nodes}, {name for node in nodes for name in node.input}
    assert all(node.output[0] in used for node in nodes if node.op_type == "Constant")
    assert operators >= {"Conv", "ConvTranspose", "BatchNormalization", "Relu", "MaxPool", "AveragePool"}
    assert operators >= {"GlobalAveragePool", "Gemm", "LayerNormalization", "Softmax"}
    assert not operators & {"GatherElements", "ReduceSum", "ReduceMax", "Exp"}
    for call in calls:
        model.check(call)


def test_a_check_fails_in_openvino_too(tmp_path):
    model = openvino.compile_model(export(Path("examples/traces/one_hot.trace"), tmp_path), "CPU")
    assert model(np.array([3, 1]))[0].argmax(1).tolist() == [3, 1]
    for labels in [3, -1], [10], [10], [-1, -1]:
        with pytest.raises(RuntimeError, match="an index is out of bounds"):
            model(np.array(labels))


def test_checks_and_guards_fail_in_the_runtime_too(tmp_path):
    with pytest.raises(Exception, match="one_hot: an index is out of bounds"):
        Model(export(Path("examples/traces/one_hot.trace"), tmp_path))({"arg0": torch.tensor([3, -1])})
    model = export_text(
        "graph f(x: f32[2 * n], y: f32[n]) -> f32[n] {\n guard n >= 2\n a = slice x, dim=0, start=n, step=1 : f32[n]\n"
        " b = add a, y : f32[n]\n return b\n}",
        tmp_path,
    )
    assert model({"x": torch.arange(4.0), "y": torch.ones(2)})["result0"].tolist() == [3, 4]
    with pytest.raises(Exception, match="the trace needs n >= 2"):
        model({"x": torch.ones(2), "y": torch.ones(1)})
    with pytest.raises(Exception, match=r"y must be f32\[n\]"):
        model({"x": torch.ones(4), "y": torch.ones(1)})


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("name", ["expm1", "log1p", "log2", "log10", "erf", "erfc", "lgamma", "sigmoid"])
def test_composed_functions_keep_their_relative_precision(name, dtype, tmp_path):
    model = export_text(f"graph f(x: {dtype}[n]) -> {dtype}[n] {{\n y = {name} x : {dtype}[n]\n return y\n}}", tmp_path)
    sizes = torch.logspace(-30, 1.9, 4001, dtype={"f32": torch.float32, "f64": torch.float64}[dtype])
    x = torch.cat([sizes, -sizes])
    got, want = model({"x": x})["result0"].double(), getattr(torch, name)(x.double())
    floor = 1 if name == "lgamma" else torch.finfo(x.dtype).tiny  # near its zeros the error is absolute
    tolerance = TOLERANCES[x.dtype] / 10
    torch.testing.assert_close(
        got, want, rtol=tolerance, atol=tolerance * floor * (1 if floor == 1 else 1e6), equal_nan=True
    )


def awkward(dtype):
    if dtype.is_floating_point:
        info = torch.finfo(dtype)
        sizes = [
            0,
            info.tiny / 4,
            1e-7,
            0.5,
            1,
            1.5,
            2,
            3,
            31,
            88.5,
            100,
            720,
            2**31,
            2**63,
            info.max,
            torch.inf,
            torch.nan,
        ]
        return torch.tensor(sizes + [-size for size in sizes], dtype=dtype)
    sizes = [0, 1, 2, 7, 8, 31, 32, 63, 64, 127, 2**15, 2**31 - 1, 2**31, 2**32 - 1, 2**32 + 5, 2**53 + 1, 2**63 - 1]
    return torch.tensor(sizes + [-size - 1 for size in sizes]).to(dtype)


def primitives_of(name, dtype):
    """Lines of a trace over `x` and `y`, which hold all pairs of awkward values, and `i`, their indices."""
    same = ["neg x", "abs x", *(f"{op} x, y" for op in ["add", "sub", "mul", "div", "rem", "max", "min"])]
    same += [f"scan.{how} x, dim=1" for how in ["max", "min"]] + ["gather x, i, dim=1", "select less, x, y"]
    same += [f"scatter.{how} x, i, y, dim=0" for how in ["set", "max", "min"]]
    reductions = ["max", "min"]
    if dtype.is_floating_point:
        unary = "floor ceil trunc round sqrt exp expm1 log log1p log2 log10 sin cos tanh erf erfc lgamma sigmoid"
        same += [f"{op} x" for op in unary.split()] + [f"{op} x, y" for op in ["pow", "atan2", "logaddexp"]]
    else:
        same += [f"{op} x, y" for op in ["and", "or", "xor", "shift_left", "shift_right"]]
        same += ["scan.add x, dim=1", "scan.mul y, dim=0", "scatter.add x, i, y, dim=1", "scatter.mul x, i, y, dim=1"]
        same += ["contract x, y, batch=0, summed=1"]
        reductions += ["add", "mul"]
    lines = [f"{line} : {name}[n, n]" for line in same]
    lines += [f"reduce.{how} {x}, dims=[{dim}] : {name}[n]" for how in reductions for x in "xy" for dim in [0, 1]]
    lines += [f"{op} x, y : boolean[n, n]" for op in ["eq", "ne", "lt", "le"]]
    lines += [f"argsort y, descending={flag} : i64[n, n]" for flag in ["false", "true"]]
    return lines + [
        f"cast x : {to}[n, n]" for to in ["boolean", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"]
    ]


@pytest.mark.parametrize("name", ["u8", "i8", "i16", "i32", "i64", "f32", "f64"])
def test_primitives_at_the_ends_of_their_range(name, tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_INTERPRET", "1")
    dtype = getattr(torch, {"u": "uint", "i": "int", "f": "float"}[name[0]] + name[1:])
    values, lines = awkward(dtype), primitives_of(name, dtype)
    types = ", ".join(line.split(": ")[1] for line in lines)
    model = export_text(
        f"graph f(x: {name}[n, n], y: {name}[n, n], i: i64[n, n]) -> {types} {{\n"
        + "less = lt x, y : boolean[n, n]\n"
        + "".join(f"v{number} = {line}\n" for number, line in enumerate(lines))
        + f"return {', '.join(f'v{number}' for number in range(len(lines)))}\n}}",
        tmp_path,
    )
    failures = []
    for kept in [values, values[values == values], values[values > 1]]:
        x, y = (each.contiguous() for each in torch.meshgrid(kept, kept, indexing="ij"))
        inputs = {"x": x, "y": y, "i": torch.randint(-2, len(kept) + 2, x.shape)}
        save_file(inputs, tmp_path / "in.safetensors")
        run("tools/braze", "run", tmp_path / "f.trace", tmp_path / "in.safetensors", "-o", tmp_path / "out.safetensors")
        wanted = load_file(tmp_path / "out.safetensors")
        for line, (output, got) in zip(lines, model(inputs).items(), strict=True):
            try:
                assert_close(got, wanted[output])
                if line.split()[0] in ["neg", "abs", "ceil", "trunc", "gather", "select", "expm1", "log1p", "atan2"]:
                    assert_close(1 / got.double(), 1 / wanted[output].double(), 1e-3)  # the sign of zero
            except AssertionError as error:
                failures.append(f"{line}: {str(error).splitlines()[0]}")
    assert not failures, "\n".join(failures)


def test_names_stay_apart_and_readable(tmp_path):
    model = export_text(
        'graph "\\x00"(result0: f32[], "a b\\xff": f32[], add: f32[]) -> f32[], f32[] {\n'
        " y = add result0, add : f32[]\n return y, add\n}",
        tmp_path,
    )
    assert (model.inputs, model.outputs) == (["result0", "a b%FF", "add"], ["result0_1", "result1"])


def test_what_cannot_be_exported_is_an_error_that_leaves_the_files(tmp_path):
    def error_of(*command):
        done = subprocess.run([BUILD / command[0], *command[1:]], capture_output=True, text=True, check=False)
        assert done.returncode == 1
        return done.stderr

    older = tmp_path / "model.onnx"
    older.write_text("graph f(x: f32[]) {\n return\n}")
    before = older.read_text()
    assert "my_kernel is a custom operator" in error_of("tests/onnx_client", "custom", tmp_path)
    assert "absent.trace" in error_of("tools/braze", "export", tmp_path / "absent.trace", "--onnx", older)
    assert "belongs to the trace" in error_of("tools/braze", "export", older, "--onnx", older)
    weights = tmp_path / "model.onnx.safetensors"
    weights.touch()
    assert "belongs to the trace" in error_of("tools/braze", "export", older, "--onnx", weights)
    weights.unlink()
    assert "returns no tensor" in error_of("tools/braze", "export", older, "--onnx", tmp_path / "other.onnx")
    assert "cannot write" in error_of("tools/braze", "export", TRACES[0], "--onnx", tmp_path / "absent" / "model.onnx")
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(older, before)]


def test_zeros_keep_their_signs(tmp_path):
    lines = ["select c, x, y", "select c, x, one", "select c, one, y", "tanh x", "copysign one, y", "scan.add x, dim=0"]
    model = export_text(
        f"graph f(c: boolean[n], x: f32[n], y: f32[n]) -> {', '.join(['f32[n]'] * len(lines))}, f32[] {{\n"
        + "one = full 1 : f32[n]\n total = reduce.add x, dims=[0] : f32[]\n"
        + "".join(f"v{number} = {line} : f32[n]\n" for number, line in enumerate(lines))
        + f"return {', '.join(f'v{number}' for number in range(len(lines)))}, total\n}}",
        tmp_path,
    )
    zeros = torch.full([2], -0.0)
    results = model({"c": torch.tensor([True, False]), "x": zeros, "y": zeros}).values()
    assert [str(each.tolist()) for each in results] == [
        *("[-0.0, -0.0]", "[-0.0, 1.0]", "[1.0, -0.0]", "[-0.0, -0.0]", "[-1.0, -1.0]", "[0.0, 0.0]", "0.0")
    ]


def test_long_sums_and_tiny_tangents_keep_their_digits(tmp_path):
    model = export_text(
        "graph f(x: f32[n, 2]) -> f32[2], f32[n, 2], f32[n, 2] {\n total = reduce.add x, dims=[0] : f32[2]\n"
        " running = scan.add x, dim=0 : f32[n, 2]\n bent = tanh x : f32[n, 2]\n return total, running, bent\n}",
        tmp_path,
    )
    x = torch.tensor([0.1, 1e-39]).repeat(1_000_000, 1)
    total, running, bent = model({"x": x}).values()
    torch.testing.assert_close((total, running[-1]), (x[0] * len(x),) * 2, rtol=1e-6, atol=0)
    assert bent[0, 1] == x[0, 1]
