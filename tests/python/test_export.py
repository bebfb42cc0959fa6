"""`braze.export`, and the guide from a PyTorch model to a C program."""

import math
import os
import platform
import re
import subprocess
from pathlib import Path

import pytest
import torch
import transformers
from helpers import BUILD, IS_OLDER_PYTORCH, run
from safetensors.torch import load_file, save_file
from torch.export import Dim

import braze


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.braze"


def exported(model, args, path, *more, **options):
    braze.export(model if isinstance(model, torch.nn.Module) else Wrapped(model), args, path, *more, **options)
    return braze.load(path)


def test_the_guide_does_what_it_says(tmp_path):
    text = Path("docs/deployment.md").read_text()
    python, c, shell = (re.search(f"```{kind}\n(.*?)```", text, re.DOTALL)[1] for kind in ("python", "c", "sh"))
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        exec(python, names)
    (tmp_path / "main.c").write_text(c)
    library = Path(braze.cmake_prefix_path, "lib")
    environment = os.environ | {"PKG_CONFIG_PATH": str(library / "pkgconfig"), "LD_LIBRARY_PATH": str(library)}
    printed = subprocess.check_output(shell, shell=True, cwd=tmp_path, env=environment, text=True)
    assert float(printed) == pytest.approx(names["model"](torch.tensor([[1.0, 2, 3, 4]])).item(), abs=1e-5)


def test_a_transformer_with_names_and_two_dynamic_sizes(path):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=50, max_position_embeddings=64, **sizes)).eval()

    def inputs(batch, length):
        mask = torch.arange(length) <= torch.randint(length, (batch, 1))
        return {"input_ids": torch.randint(50, mask.shape), "attention_mask": mask.long()}

    fewest = 2 if IS_OLDER_PYTORCH else 1  # its own attention assumes that a batch is not 1
    dims = {0: Dim("batch", min=2 * IS_OLDER_PYTORCH), 1: Dim("length", max=64)}
    program = exported(model, (), path, dict.fromkeys(inputs(1, 1), dims), kwargs=inputs(2, 9))
    for given in inputs(fewest, 2), inputs(3, 64), inputs(7, 20):
        save_file(given, path.with_name("in.safetensors"))
        run("tools/braze", "run", path, path.with_name("in.safetensors"), "-o", path.with_name("out.safetensors"))
        torch.testing.assert_close(
            load_file(path.with_name("out.safetensors")), dict(model(**given)), atol=1e-5, rtol=1e-4
        )
    with pytest.raises(braze.Error, match=rf"\[{fewest}, 65\]"):
        program(*inputs(fewest, 65).values())
    with pytest.raises(braze.Error, match="index"):
        program(torch.tensor([[50, 1]] * fewest), torch.tensor([[1, 1]] * fewest))


def test_a_convolutional_network(path):
    nn = torch.nn
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Dropout(), nn.Linear(8, 2)).eval()
    program = exported(model, (torch.randn(2, 3, 16, 20),), path, [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC}])
    height = 30 if IS_OLDER_PYTORCH else 31  # its own export assumes that a pooled size stays even
    for x in torch.randn(1, 3, 16, 20), torch.randn(5, 3, height, 20).to(memory_format=torch.channels_last):
        torch.testing.assert_close(program(x), [model(x)])


def test_buffers_and_arguments_are_written(path):
    class Cached(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.zeros(4, 3))
            self.register_buffer("position", torch.zeros(1, dtype=torch.int64), persistent=False)

        def forward(self, row):
            self.cache.index_copy_(0, self.position, row)
            self.position += 1
            row.neg_()
            return self.cache.sum(0)

    model = Cached()
    program = exported(model, (torch.ones(1, 3),), path)
    for row in torch.randn(4, 1, 3):
        ours = row.clone()
        torch.testing.assert_close((program(ours), ours), ([model(row)], row))
    with pytest.raises(braze.Error, match="index"):
        program(torch.ones(1, 3))


def test_what_pytorch_has_assumed_of_sizes_is_checked(path):
    def function(x, y, flag):
        return x[::2] + y[1:] if flag and y.size(0) > 3 else None, y.size(0)

    n = Dim("n", min=3, max=100)
    program = exported(function, (torch.ones(8), torch.ones(5), True), path, [{0: 2 * n}, {0: n + 1}, None])
    assert [each.tolist() for each in program(torch.ones(6), torch.ones(4))] == [[2, 2, 2], 4]
    for sizes in (4, 3), (7, 4), (6, 5), (202, 102):
        with pytest.raises(braze.Error, match=rf"\[{sizes[0]}\]|\[{sizes[1]}\]"):
            program(*map(torch.ones, sizes))

    program = exported(lambda x: x * 2 if x.size(0) % 3 == 0 else x, (torch.ones(6),), path, [{0: Dim.AUTO}])
    assert program(torch.ones(9))[0].sum() == 18
    with pytest.raises(braze.Error, match=r"\[7\]"):
        program(torch.ones(7))


def test_sizes_that_pytorch_computes_in_floats_stay_symbolic(path):
    def function(x):
        doubled = torch.nn.functional.interpolate(x, scale_factor=2.0, mode="bilinear")
        return doubled[..., : math.ceil(x.size(3) / 3)], torch.arange(0, x.size(2), 2) / x.size(3) ** 0.5

    program = exported(function, (torch.randn(1, 2, 6, 9),), path, [{2: Dim.DYNAMIC, 3: Dim.DYNAMIC}])
    for x in torch.randn(1, 2, 5, 7), torch.randn(1, 2, 20, 12):
        torch.testing.assert_close(program(x), list(function(x)))


def test_examples_that_are_one_tensor_or_have_another_size_than_1(path):
    x = torch.ones(4)
    assert exported(lambda x, y: x - 2 * y, (x, x), path)(x, 5 * x)[0][0] == -9
    program = exported(lambda x: x * 2 if x.size(0) == 1 else x * 3, (x,), path, [{0: Dim.AUTO}])
    assert program(torch.ones(2))[0][0] == 3
    with pytest.raises(braze.Error, match=r"is given \[1\]"):
        program(torch.ones(1))


def test_padding_to_a_multiple_and_powers_of_sizes(path):
    def function(x):
        return torch.nn.functional.pad(x, (0, -x.size(0) % 4)) if x.size(0) ** 2 > 5 else x

    program = exported(function, (torch.ones(8),), path, [{0: Dim.AUTO}])
    assert [len(program(torch.ones(size))[0]) for size in (3, 4, 9)] == [4, 4, 12]


def test_control_flow_integers_and_random_numbers(path):
    def function(count, x):
        return torch.cond(x.sum() > 0, torch.cos, torch.sin, (x,)) * count, torch.rand_like(x)

    program = exported(function, (3, torch.ones(2)), path, [Dim.DYNAMIC, None])
    results = [program(x, 5) for x in (torch.ones(2), -torch.ones(2))]
    torch.testing.assert_close(
        [each[0][0] for each in results], [5 * torch.tensor(1).cos(), 5 * torch.tensor(-1).sin()]
    )
    assert not torch.equal(results[0][1], results[1][1])


def test_tied_weights_are_stored_once(path):
    model = torch.nn.Sequential(torch.nn.Embedding(4000, 64), torch.nn.Linear(64, 4000, bias=False))
    model[1].weight, ids = model[0].weight, torch.tensor([3, 1])
    torch.testing.assert_close(exported(model, (ids,), path)(ids), [model(ids)], atol=1e-4, rtol=1e-4)
    assert path.stat().st_size < 1.2 * model[0].weight.nbytes


def test_one_error_lists_all_that_is_lacking(path):
    def function(x):
        torch._assert_async(x.sum() > 0, "not positive")
        return x.to_sparse().to_dense(), x.nonzero()

    with pytest.raises(braze.Error, match=r"(?s)_assert_async.*to_sparse.*nonzero[^\n]*$"):
        exported(function, (torch.ones(2, 2),), path)
    assert not path.exists()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are levels of x86-64")
def test_the_loader_takes_the_best_target_that_the_processor_has(path):
    def run_without(features):
        command = [BUILD / "tools/braze", "run", path, "--random", "-o", path.with_name("out.safetensors")]
        environment = os.environ | {"GLIBC_TUNABLES": f"glibc.cpu.hwcaps={features}", "BRAZE_LOG": "info"}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stderr

    model, args = torch.nn.Linear(40, 40), (torch.ones(3, 40),)
    braze.export(model, args, path, targets=["x86-64", "aarch64", "x86-64-v3", "x86-64-v4"])
    assert "x86-64-v3\n" in run_without("-AVX512F")
    assert "x86-64\n" in run_without("-AVX2")
    braze.export(model, args, path)
    assert re.search("x86-64-v3.* avx2", run_without("-AVX2"))
