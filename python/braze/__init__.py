"""Braze for PyTorch: `torch.compile(model, backend="braze")`, and `braze.export(model, args, path)`."""

from pathlib import Path

from braze import _lowerings, ops  # noqa: F401 (importing the lowerings registers them)
from braze._backend import backend
from braze._core import Dim, Error, Tensor
from braze._explain import explain
from braze._export import export, load
from braze._registry import register

#: For `find_package(braze)` in a C++ program: the package holds the library and its headers too.
cmake_prefix_path = str(Path(__file__).parent)

__all__ = ["Dim", "Error", "Tensor", "backend", "cmake_prefix_path", "explain", "export", "load", "ops", "register"]
