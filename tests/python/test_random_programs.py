import os
import subprocess
import sys
from pathlib import Path

import fuzz
import pytest
import torch

import braze


def test_a_slice_of_the_random_programs():
    """In a process of its own, whose kernels check their bounds. Three of these flip a factor of a tiled product."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, Path(fuzz.__file__), "60", "1105"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Of 60 programs, 0 failed.\n"), done.stdout + done.stderr


def test_a_wrong_lowering_is_found():
    fuzz.check_program(1159)
    braze.register(torch.ops.aten.flip)(lambda x, dims: x)
    with pytest.raises(AssertionError, match="not equal"):
        fuzz.check_program(1159)
