"""Imported models against ONNX Runtime. scripts/check-onnx takes all of ONNX's node tests, and published models."""

import json
import resource
import subprocess

import node_tests
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from command import COMMAND, RefusedError, braze, run_file, write_arrays
from helpers import BUILD, run
from onnx import numpy_helper
from safetensors.torch import load_file, save_file

RANDOM = np.random.default_rng(0)
NODE_TEST_SHARE = 12
MEMORY_CAP = 2 << 30


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def save(text, folder, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def check(path, *calls, examples=()):
    """One trace, and one program, serves all the calls."""
    session = onnxruntime.InferenceSession(path)
    program = path.with_suffix(".braze")
    braze("compile", path, *examples, "-o", program)
    for inputs in calls:
        expected = dict(zip([each.name for each in session.get_outputs()], session.run(None, inputs), strict=True))
        for file, environment in [(path, {}), (path, {"BRAZE_INTERPRET": "1"}), (program, {})]:
            outputs, why_by_node = run_file(file, inputs, path.parent, **environment)
            assert not why_by_node
            assert outputs.keys() == expected.keys()
            for name, want in expected.items():
                np.testing.assert_allclose(outputs[name], want, rtol=1e-4, atol=1e-5, strict=True)


def refusal(path, **inputs):
    with pytest.raises(RefusedError) as caught:
        run_file(path, inputs, path.parent)
    return str(caught.value)


@pytest.mark.parametrize("has_constants", [False, True])
def test_a_slice_of_the_node_tests(has_constants):
    cases = node_tests.collect()[has_constants::NODE_TEST_SHARE]
    verdicts = {case.name: node_tests.judge(case, has_constants) for case in cases}
    assert {name: why for name, (verdict, why) in verdicts.items() if verdict == "wrong"} == {}
    assert sum(verdict.startswith("passed") for verdict, _ in verdicts.values()) >= 0.9 * len(cases)


def test_shape_arithmetic_is_symbolic(tmp_path):
    text = """g (float[batch, ?, 6] x) => (float[?, ?, ?] y, int64[2] sizes)
    <int64[1] two = {2}, int64[1] rest = {-1}> {
        sizes = Shape <end = 2> (x)
        rows = ReduceProd (sizes)
        shape = Concat <axis = 0> (rows, two, rest)
        folded = Reshape (x, shape)
        y = Softmax (folded)
    }"""
    check(save(text, tmp_path), {"x": floats(2, 5, 6)}, {"x": floats(1, 1, 6)}, {"x": floats(70, 3, 6)})


def test_sizes_that_depend_on_values(tmp_path):
    text = """g (float[n] x) => (float[?] y, float[?] ramp) <float zero = {0}, float one = {1}, int64[1] first = {0}> {
        is_kept = Greater (x, zero)
        places = NonZero (is_kept)
        flat = Squeeze (places, first)
        y = Gather (x, flat)
        total = ReduceSum <keepdims = 0> (y)
        ramp = Range (zero, total, one)
    }"""
    path = save(text, tmp_path)
    check(path, {"x": floats(30)}, {"x": -abs(floats(3))}, {"x": abs(floats(1))})
    assert len(json.loads(braze("explain", path, "--size", "n=4", "--json").stdout)["earlier_phases"]) == 2


def test_sizes_that_must_fit_are_learnt_from_a_first_run(tmp_path):
    text = """g (float[2, 6] x, int64[1] k, int64[2] shape) => (float[?, ?] y) {
        top, places = TopK (x, k)
        y = Reshape (top, shape)
    }"""
    path = save(text, tmp_path)
    calls = [
        {"x": floats(2, 6), "k": np.array([k]), "shape": np.array(shape)} for k, shape in [(3, [3, 2]), (6, [4, 3])]
    ]
    write_arrays(tmp_path / "example.safetensors", calls[0])
    check(path, *calls, examples=[tmp_path / "example.safetensors"])


@pytest.mark.parametrize(
    "window", ["MaxPool <ceil_mode = 1,", "AveragePool <ceil_mode = 1,", 'MaxPool <auto_pad = "SAME_UPPER",']
)
def test_one_program_serves_odd_and_even_images(window, tmp_path):
    text = f"g (float[1, 2, h] x) => (float[1, 2, ?] y) {{ y = {window} kernel_shape = [2], strides = [2]> (x) }}"
    check(save(text, tmp_path), *({"x": floats(1, 2, size)} for size in (6, 7)))


def test_control_flow_and_functions(tmp_path):
    text = """g (float[n, 3] x, int64 trips) => (float[3] y, float[?, 3] sums) <float zero = {0}, bool yes = {1}> {
        start = ReduceSum <keepdims = 0> (x, rows)
        total, sums = Scan <num_scan_inputs = 1, body = b (float[3] old, float[3] row) => (float[3] new, float[3] out) {
            new = Add (old, row)
            out = own.scaled <by = 2.0> (new)
        }> (start, x)
        y = Loop <body = b (int64 i, bool go, float[3] old) => (bool on, float[3] new) {
            on = Identity (go)
            most = ReduceMax <keepdims = 0> (old)
            is_up = Greater (most, zero)
            new = If <then_branch = t () => (float[3] a) { a = Sub (old, most) },
                      else_branch = e () => (float[3] c) { c = Cos (old) }> (is_up)
        }> (trips, yes, total)
    }
    <domain: "own", opset_import: ["": 18]>
    scaled <by> (a) => (b) { factor = Constant <value_float: float = @by> ()  b = Mul (a, factor) }"""
    path = save(text, tmp_path, rows=np.array([0]))
    check(path, *({"x": floats(rows, 3), "trips": np.array(trips)} for rows, trips in [(4, 3), (1, 0), (9, 2)]))


@pytest.mark.parametrize("opset", [11, 12, 13, 21])
def test_an_operator_means_what_its_opset_says(opset, tmp_path):
    text = "g (float[n, 3, 4] x) => (float[n, 3, 4] y) { y = Softmax <axis = 1> (x) }"
    check(save(text, tmp_path, opset), {"x": floats(2, 3, 4)})


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv1d(3, 4, 3, padding=1), torch.nn.LayerNorm(5)
        self.lstm, self.head = torch.nn.LSTM(5, 6, batch_first=True), torch.nn.Linear(6, 2)

    def forward(self, x):
        return self.head(self.lstm(self.norm(self.conv(x).relu()))[0].mean(1))


@pytest.mark.parametrize("device", [[], ["cuda"]], ids=["cpu", "cuda"])
@pytest.mark.filterwarnings("ignore")
def test_transforms_and_training(device, tmp_path):
    if device and not (BUILD / "tests/emulator").exists():
        pytest.skip("there is no CUDA toolkit")
    model, x = Network(), torch.randn(6, 3, 5, requires_grad=True)
    files = [tmp_path / name for name in ("model.onnx", "in.safetensors", "out.safetensors")]
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": [0], "y": [0]}}
    torch.onnx.export(model, (x,), files[0], dynamo=False, **names)
    save_file({"x": x.detach()}, files[1])
    run("tests/import_client", *files, *device)
    got = load_file(files[2])
    model(x).square().sum().backward()
    expected = {name: each.grad for name, each in model.named_parameters() if not name.startswith("lstm")}
    expected |= {
        "y": model(x),
        "gradient": x.grad,
        "mapped": torch.stack([model(x), model(-x)]),
        "zeroed": model(x) * 0,
    }
    torch.testing.assert_close({name: got[name] for name in expected}, expected, atol=1e-5, rtol=1e-4)
    assert got["traces"] <= 2


LINEAR = "g (float[n, 300] x) => (float[n, 4] y) { y = MatMul (x, w) }"


def with_external_data(folder, location="weights.bin"):
    model = onnx.load(save(LINEAR, folder, w=floats(300, 4)))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data(tmp_path):
    path = with_external_data(tmp_path)
    check(path, {"x": floats(3, 300)})
    (tmp_path / "weights.bin").write_bytes(bytes(4799))
    assert "truncated" in refusal(path, x=floats(3, 300))


@pytest.mark.parametrize("location", ["../weights.bin", "{parent}/weights.bin", "link"])
def test_external_data_lies_inside_the_folder(location, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    path = with_external_data(folder, location.format(parent=tmp_path))
    (folder / "link").symlink_to((folder / "weights.bin").rename(tmp_path / "weights.bin"))
    assert "outside the model's folder" in refusal(path, x=floats(3, 300))


def test_one_error_lists_all_that_is_lacking(tmp_path):
    text = (
        "g (float[2, 2] x) => (float y) { a = own.First (x)  b = own.Second (a)  c = own.First (b)  y = Nonesuch (c) }"
    )
    message = refusal(save(text, tmp_path), x=floats(2, 2))
    assert [message.count(name) for name in ("First", "Second", "Nonesuch")] == [1, 1, 1]


def test_wrong_inputs_are_named(tmp_path):
    path = save(LINEAR, tmp_path, w=floats(300, 4))
    assert "f32[n, 300]" in refusal(path, x=floats(3, 2))
    assert " x" in refusal(path, other=floats(3, 300))


def test_a_truncated_or_inconsistent_file_is_refused_under_a_memory_cap(tmp_path):
    path = save(LINEAR, tmp_path, w=floats(300, 4))
    whole, huge, cyclic = path.read_bytes(), onnx.load(path), onnx.load(path)
    huge.graph.initializer[0].dims[0] = 1 << 40
    cyclic.graph.node[0].input[0] = "y"
    recursive = 'g (float x) => (float y) { y = own.f (x) } <domain: "own", opset_import: ["own": 1]> '
    recursive = save(recursive + "f (a) => (c) { b = own.f (a)  c = own.f (b) }", tmp_path).read_bytes()
    cuts = [whole[:size] for size in (0, 1, 2, 30, 100, 3000, len(whole) - 25)]
    for content in [*cuts, huge.SerializeToString(), cyclic.SerializeToString(), recursive, b"version https://git-lfs"]:
        path.write_bytes(content)
        done = subprocess.run(
            [COMMAND, "explain", path], capture_output=True, text=True, check=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
        )  # fmt: skip
        assert done.returncode == 1
        assert "model.onnx" in done.stderr
        assert "internal error" not in done.stderr
        assert "memory" not in done.stderr
