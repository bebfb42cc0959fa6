"""Graphs of CUDA tensors, on the emulator.

PyTorch's own CUDA does not run there. So graphs are traced with fake tensors, and Braze's stand for PyTorch's.
"""

import ctypes
import functools
import types

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

import braze
from braze import _core, _ownership, _segment
from braze._partition import partition
from braze._support import Support

aten = torch.ops.aten
CPU, GPU, OTHER_GPU = map(torch.device, ("cpu", "cuda:0", "cuda:1"))
pytestmark = pytest.mark.skipif(_core.count_gpus() < 2, reason="the emulator needs the CUDA toolkit")
needs_emulated_cublas = pytest.mark.skipif(bool(torch.version.cuda), reason="this PyTorch has loaded the real cuBLAS")


def upload(tensor, device=GPU):
    return _core.from_dlpack(torch._C._to_dlpack(tensor)).to(device)


def download(tensor):
    return torch._C._from_dlpack(_core.to_dlpack(tensor.to(CPU)))


@pytest.fixture(autouse=True)
def stream(monkeypatch):
    export = _segment.export
    monkeypatch.setattr(_segment, "export", lambda x: _core.to_dlpack(x) if isinstance(x, braze.Tensor) else export(x))
    monkeypatch.setattr(_segment, "take_over", _core.from_dlpack)
    current = types.SimpleNamespace(cuda_stream=0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _device: current)
    yield current
    _core.set_gpu_modes(False, False)


def lower(function, *examples):
    """Each example is a tensor and the device that it is to be on."""
    with FakeTensorMode():
        fakes = [torch.empty(each.shape, dtype=each.dtype, device=device) for each, device in examples]
        module = make_fx(function)(*fakes)
    support = Support(module, module.graph)
    host = partition(module.graph, support.recipes, lambda *nodes: _segment.Segment("segment", support.recipes, *nodes))
    return GraphModule(module, host), support


def call_driver(name, *arguments):
    address = ctypes.c_void_p()
    find = ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2
    assert find(name.encode(), ctypes.byref(address), 12000, ctypes.c_uint64(), None) == 0
    assert ctypes.CFUNCTYPE(ctypes.c_int)(address.value)(*arguments) == 0


def segments_of(module):
    return [node.target for node in module.graph.nodes if isinstance(node.target, _segment.Segment)]


@needs_emulated_cublas
def test_a_graph_on_a_gpu_is_one_segment():
    def function(x, weight, scale):
        return aten._softmax(aten.mm(x, weight) * scale, 1, False)

    x, weight, scale = torch.randn(9, 16), torch.randn(16, 12), torch.tensor(0.5)
    module, support = lower(function, (x, GPU), (weight, GPU), (scale, CPU))
    assert not support.refusals and len(segments_of(module)) == 1
    result = module(upload(x), upload(weight), scale)
    assert "cuda(0)" in repr(result)
    torch.testing.assert_close(download(result), function(x, weight, scale))


def test_a_result_on_a_gpu_moves_to_memory_that_pytorch_tracks():
    module, support = lower(lambda a, b: (a.sin(), b.cos()), (torch.ones(2), GPU), (torch.ones(2), CPU))
    assert list(map(_ownership.choose(module), support.recipes)) == [True, False]


def test_each_device_has_its_own_segments():
    x = torch.randn(5)
    module, _ = lower(lambda a, b, c: (a.sin(), b.cos(), c.exp()), (x, GPU), (x, CPU), (x, OTHER_GPU))
    results = module(upload(x), x, upload(x, OTHER_GPU))
    assert ["cuda(0)" in repr(results[0]), "cuda" in repr(results[1]), "cuda(1)" in repr(results[2])] == [1, 0, 1]
    torch.testing.assert_close(list(map(download, results)), [x.sin(), x.cos(), x.exp()])


def test_a_graph_with_no_inputs_runs_on_its_device():
    module, _ = lower(lambda: torch.ones(4, device=OTHER_GPU) * 2 + torch.rand(4, device=OTHER_GPU))
    torch.manual_seed(1)
    first, second = module(), module()
    torch.manual_seed(1)
    assert "cuda(1)" in repr(first)
    assert download(first).floor().tolist() == [2] * 4
    assert torch.equal(download(first), download(module())) and not torch.equal(download(first), download(second))


def test_an_element_of_a_tensor_on_the_cpu_is_a_number():
    x, numbers = torch.randn(5), torch.tensor([2.0, 3.0])
    module, _ = lower(lambda x, numbers: x * numbers[1], (x, GPU), (numbers, CPU))
    torch.testing.assert_close(download(module(upload(x), numbers)), x * 3)


def test_pytorch_copies_between_devices_and_takes_what_mixes_them():
    def function(x, index):
        return aten.index(aten._to_copy(x + 1, device=GPU) * 2, [index])

    module, support = lower(function, (torch.ones(4), CPU), (torch.tensor([0]), CPU))
    assert len(segments_of(module)) == 2
    assert [(node.target, why) for node, why in support.refusals.items()] == [
        (aten.index.Tensor, "its tensors are on several devices")
    ]


def test_a_bad_index_is_raised_by_the_call_and_writes_nothing():
    def function(x, index):
        return aten.copy_(x, aten.gather(x, 0, index))

    x, index = torch.tensor([1.0, 2.0]), torch.tensor([1, 2])
    module, _ = lower(function, (x, GPU), (index, GPU))
    on_gpu = upload(x)
    with pytest.raises(braze.Error, match="out of bounds"):
        module(on_gpu, upload(index))
    assert download(on_gpu).tolist() == [1, 2]
    module(on_gpu, upload(torch.tensor([1, 0])))
    assert download(on_gpu).tolist() == [2, 1]


def test_a_shape_that_depends_on_values():
    x = torch.tensor([0.0, 2.0, 0.0, 3.0])
    with FakeTensorMode(shape_env=torch.fx.experimental.symbolic_shapes.ShapeEnv()):
        module = make_fx(lambda x: aten.nonzero(x))(torch.empty(4, device=GPU))
    (node,) = module.graph.find_nodes(op="call_function", target=aten.nonzero.default)
    (result,) = _segment.Segment(
        "segment", Support(module, module.graph).recipes, node.all_input_nodes, [node], [node]
    )(upload(x))
    assert "cuda(0)" in repr(result) and download(result).tolist() == [[1], [3]]


def test_work_goes_to_the_current_stream(stream):
    x = torch.arange(4.0)
    module, _ = lower(lambda x: aten.copy_(x, x + 1), (x, GPU))
    on_gpu = upload(x)
    context, made = ctypes.c_void_p(), ctypes.c_void_p()
    non_blocking = 1
    call_driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call_driver("cuCtxPushCurrent", context)
    call_driver("cuStreamCreate", ctypes.byref(made), non_blocking)
    call_driver("cuCtxPopCurrent", ctypes.byref(context))
    stream.cuda_stream = made.value
    segments_of(module)[0](on_gpu)
    # The emulator runs a stream only when something waits for it.
    assert torch.equal(download(on_gpu), x)
    call_driver("cuStreamSynchronize", made)
    assert torch.equal(download(on_gpu), x + 1)


@needs_emulated_cublas
def test_tf32_follows_pytorch(request):
    x = torch.full((16, 16), 1 + 2**-14)
    module, _ = lower(aten.mm.default, (x, GPU), (x, GPU))
    assert download(module(upload(x), upload(x))).min() > 16
    settings = torch.backends.cuda.matmul
    request.addfinalizer(functools.partial(setattr, settings, "fp32_precision", settings.fp32_precision))
    settings.fp32_precision = "tf32"
    assert download(module(upload(x), upload(x))).max() == 16
