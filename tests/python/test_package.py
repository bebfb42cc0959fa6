import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import strict

import braze


def run_python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_the_name_finds_the_backend_with_no_import_and_no_compiler(tmp_path):
    code = "import torch; print(torch.compile(lambda x: x.pow(x).sum(), backend='braze')(torch.arange(3.)).item())"
    done = run_python(code, PATH=str(tmp_path), CXX="absent", BRAZE_CACHE_DIR=str(tmp_path))
    assert done.stdout == "6.0\n", done.stderr
    assert any(tmp_path.iterdir()), "Braze has compiled nothing"


def test_it_does_not_link_libtorch():
    libraries = subprocess.check_output(["ldd", braze._core.__file__], text=True)
    assert str(Path(braze.cmake_prefix_path, "lib", "libbraze.so")) in libraries
    assert "libtorch" not in libraries
    assert "libc10" not in libraries


def test_tensors_cross_uncopied():
    x = torch.zeros(4, 6)[1:, ::2]
    inside = braze._core.from_dlpack(braze._segment.export(x))
    back = torch.from_dlpack(braze._core.to_dlpack(inside))
    assert (back.data_ptr(), back.stride()) == (x.data_ptr(), x.stride())


def test_weights_may_start_at_any_address():
    x = torch.frombuffer(bytearray(4 * 70 * 9 + 1), dtype=torch.float32, offset=1).view(70, 9).normal_()
    torch.testing.assert_close(strict(lambda x: x @ x.T)(x), x @ x.T)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"fallbak": False}}, "fallbak"),
        ({"options": {"fallback": "no"}}, "True or False"),
        ({"mode": "max-autotune"}, "no modes"),
    ],
)
def test_unknown_settings_are_errors(settings, message):
    with pytest.raises(Exception, match=message) as caught:
        torch.compile(torch.sin, backend="braze", **settings)(torch.ones(2))
    assert isinstance(caught.value.inner_exception, braze.Error)


def test_it_keeps_to_the_threads_that_pytorch_is_given():
    code = """
import os, torch
torch.set_num_threads(1)
f, x = torch.compile(lambda x: x.exp().sum(), backend='braze', dynamic=True), torch.ones(1 << 22)
f(x[:2].clone())
before = len(os.listdir('/proc/self/task'))
f(x)
print(len(os.listdir('/proc/self/task')) - before)
"""
    done = run_python(code, OMP_NUM_THREADS="4")
    assert done.stdout == "0\n", done.stderr
