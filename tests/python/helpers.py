import os
import subprocess
from pathlib import Path

import torch
from judge import exact_copy
from torch.utils._pytree import tree_leaves, tree_map_only

BUILD = Path(os.environ.get("BRAZE_BUILD_DIR", "build"))
IS_OLDER_PYTORCH = torch.__version__ < "2.14"


def run(program, *arguments):
    done = subprocess.run([BUILD / program, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def strict(function, **settings):
    """The function as one graph, all of which Braze compiles."""
    return torch.compile(function, backend="braze", fullgraph=True, options={"fallback": False}, **settings)


def check(function, *args, compiled=None, **tolerances):
    """The results, their strides, and the arguments afterwards are those of eager PyTorch."""
    ours, theirs = (tree_map_only(torch.Tensor, exact_copy, args) for _ in range(2))
    actual, expected = (compiled or strict(function))(*ours), function(*theirs)
    torch.testing.assert_close((actual, ours), (expected, theirs), equal_nan=True, **tolerances)
    assert [strides_of(each) for each in tree_leaves(actual)] == [strides_of(each) for each in tree_leaves(expected)]
    return actual


def strides_of(value):
    if isinstance(value, torch.Tensor) and value.numel() > 0:
        return [stride for size, stride in zip(value.shape, value.stride(), strict=True) if size > 1]
    return None
