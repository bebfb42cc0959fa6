"""C++ programs that train and read files, against PyTorch, NumPy, safetensors and transformers."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from harness import Inputs
from helpers import BUILD, run
from safetensors.torch import load_file, save_file
from torch import nn
from torch_peer import WORKLOADS


def client(*arguments):
    return run("tests/python_client", *arguments).stdout


def error_of(*arguments):
    done = subprocess.run([BUILD / "tests/python_client", *arguments], capture_output=True, check=False)
    assert done.returncode == 1
    return os.fsdecode(done.stderr)


def losses_in_pytorch(name, steps, dtype, seed=None):
    """With a seed, a random half of the weights starts one unit in the last place away."""
    random = np.random.default_rng(seed)

    def to_tensor(x):
        if x.dtype.kind != "f":
            return torch.tensor(x)
        if seed is not None:
            x = x.astype(np.float32)
            x = np.where(random.random(x.shape) < 0.5, x, np.nextafter(x, np.float32(1)))
        return torch.tensor(x, dtype=dtype)

    step, arguments = WORKLOADS[name](Inputs(to_tensor))
    losses = [step(*arguments).item() for _ in range(steps)]
    assert losses[-1] < losses[0] * 0.75
    return pytest.approx(losses, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize(("name", "steps"), [("mlp_step", 100), ("gpt_step", 20)])
def test_the_losses_follow_pytorchs(name, steps):
    _, *losses = map(float, client("steps", name, steps).split())
    # The GPT's last step is ill-conditioned: a last bit of the weights can move PyTorch's own loss by 1e-3.
    runs = [(torch.float32, None), (torch.float64, None), *((torch.float32, seed) for seed in range(8))]
    assert any(losses == losses_in_pytorch(name, steps, *each) for each in runs), losses


def test_a_step_needs_less_memory_than_in_pytorch():
    step, arguments = WORKLOADS["gpt_step"](Inputs(torch.tensor))
    with torch.profiler.profile(profile_memory=True) as profiler:
        step(*arguments)
    events = [each for each in profiler.profiler.kineto_results.events() if each.name() == "[memory]"]
    peak = max(itertools.accumulate(each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())))
    assert int(client("steps", "gpt_step", 0)) < peak


class Model(nn.Module):
    """As in client.cpp."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, (3, 2), stride=(2, 1), padding=1, groups=2)
        self.batch_norm = nn.BatchNorm2d(4)
        self.group_norm = nn.GroupNorm(2, 4)
        self.same = nn.Conv1d(4, 8, 3, padding="same", dilation=2, bias=False)
        self.embedding = nn.Embedding(5, 8, padding_idx=1)
        self.attention = nn.MultiheadAttention(8, 2)
        self.layer_norm = nn.LayerNorm(8)
        self.rms_norm = nn.RMSNorm(8)
        self.heads = nn.ModuleList([nn.Linear(8, 3)])

    def forward(self, images, ids):
        memory = self.same(self.group_norm(self.batch_norm(self.conv(images)).relu()).flatten(2)).permute(2, 0, 1)
        words = self.layer_norm(self.embedding(ids))
        later = torch.ones(len(ids), len(ids), dtype=torch.bool).triu(1)
        own = self.attention(words, words, words, key_padding_mask=ids.T == 1, attn_mask=later)[0]
        return (self.heads[0](self.rms_norm(self.attention(own + words, memory, memory)[0])) - 1).square().mean()


OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, momentum=0.9, dampening=0.2, weight_decay=0.1),
    "nesterov": lambda weights: torch.optim.SGD(weights, momentum=0.8, nesterov=True),
    "adam": lambda weights: torch.optim.Adam(weights, betas=(0.8, 0.9), weight_decay=0.1),
    "adamw": torch.optim.AdamW,
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_layers_and_optimizers_train_as_pytorchs_do(name, tmp_path):
    model = Model().double()
    # The keys' bias has no gradient but rounding. At 0 it would not decay either, and Adam would magnify that noise.
    nn.init.normal_(model.attention.in_proj_bias)
    batch = {
        "images": torch.randn(3, 2, 5, 4, dtype=torch.float64),
        "ids": torch.tensor([[0, 2, 3], [4, 1, 0], [1, 1, 2]]),
    }
    save_file(model.state_dict(), tmp_path / "model")
    save_file(batch, tmp_path / "batch")
    client(name, tmp_path / "model", tmp_path / "batch")

    optimizer = OPTIMIZERS[name](model.parameters())
    for done in range(5):
        optimizer.zero_grad()
        model(**batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.param_groups[0]["lr"] = 0.05 / (1 + done)
        optimizer.step()
    torch.testing.assert_close(load_file(tmp_path / "model"), dict(model.state_dict()))


def test_safetensors_go_both_ways(tmp_path):
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    dtypes += [torch.float16, torch.bfloat16, torch.float32, torch.float64]
    tensors = {str(dtype): (torch.randn(3, 5) * 20).abs().to(dtype) for dtype in dtypes}
    tensors |= {'a "name"\n\\ é 名': torch.tensor(2.5), "empty": torch.zeros(2, 0), "ends_": torch.ones(1)}
    save_file(tensors, tmp_path / "theirs", metadata={"note": "text"})
    client("copy", tmp_path / "theirs", tmp_path / "ours")
    torch.testing.assert_close(load_file(tmp_path / "ours"), tensors, rtol=0, atol=0)


@pytest.mark.parametrize(
    "code", ["?", "u1", "i1", "<i2", ">i2", ">i4", "<i8", ">i8", "<f2", ">f2", "<f4", ">f4", ">f8"]
)
def test_npy_files_go_both_ways(code, tmp_path):
    values = (np.arange(24) % 11 * 7.25).astype(code)
    arrays = [
        values,
        values.reshape(2, 3, 4),
        values.reshape(2, 3, 4).T,
        values[5:6].reshape(()),
        values[:0].reshape(3, 0),
    ]
    for array, version in zip(arrays, itertools.cycle([(1, 0), (2, 0), (3, 0)])):
        with (tmp_path / "theirs.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
        client("copy_npy", tmp_path / "theirs.npy", tmp_path / "ours.npy")
        np.testing.assert_array_equal(
            np.load(tmp_path / "ours.npy"), array.astype(array.dtype.newbyteorder("=")), strict=True
        )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_weights_are_converted_as_by_load_state_dict(dtype, tmp_path):
    model, weights = Model().double(), Model().to(dtype).state_dict()
    save_file(weights, tmp_path / "theirs")
    client("convert", tmp_path / "theirs", tmp_path / "ours")
    model.load_state_dict(weights)
    torch.testing.assert_close(load_file(tmp_path / "ours"), dict(model.state_dict()), rtol=0, atol=0)


@pytest.mark.parametrize(("write", "command"), [(np.savez, "compress"), (np.savez_compressed, "copy")])
def test_npz_files_go_both_ways(write, command, tmp_path):
    values = np.arange(24).reshape(2, 3, 4)
    arrays = {code: values.astype(code) for code in ["?", "u1", "i1", ">i2", "i4", "i8", "f2", "f4", ">f8"]}
    arrays |= {"a/b é": values.T, "one": np.float64(2.5), "none": values[:0], "large": np.arange(300_000)}
    unsigned = {"<u2": "i4", ">u2": "i4", "<u4": "i8", ">u4": "i8", "<u8": "i8", ">u8": "i8"}
    arrays |= {code: np.array([1, min(np.iinfo(code).max, 2**63 - 1)], code) for code in unsigned}
    write(tmp_path / "theirs.npz", **arrays)
    client(command, tmp_path / "theirs.npz", tmp_path / "ours.npz")
    with np.load(tmp_path / "ours.npz") as ours:
        assert set(ours) == set(arrays)
        for name, array in arrays.items():
            expected = array.astype(unsigned.get(name, array.dtype.newbyteorder("=")))
            np.testing.assert_array_equal(ours[name], expected, strict=True)

    write(tmp_path / "theirs.npz")
    client(command, tmp_path / "theirs.npz", tmp_path / "ours.npz")
    with np.load(tmp_path / "ours.npz") as ours:
        assert not ours.files


def test_only_the_tensor_that_braze_cannot_hold_fails(tmp_path):
    np.savez(tmp_path / "a.npz", good=np.ones(2), odd=np.array(["text"]), other=np.array([{}]))
    odd = torch.ones(3).to(torch.float8_e4m3fn)
    save_file({"good": torch.ones(2).double(), "odd": odd, "other": torch.ones(1).cfloat()}, tmp_path / "a.safetensors")
    for name, dtype in [("a.npz", "<U4"), ("a.safetensors", "F8_E4M3")]:
        client("pick", tmp_path / name, tmp_path / "ours", "good")
        assert load_file(tmp_path / "ours")["tensor"].tolist() == [1, 1]
        assert dtype in error_of("pick", tmp_path / name, tmp_path / "ours", "odd")


def test_the_shards_of_transformers_open(tmp_path):
    model = transformers.GPT2Model(transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2)).bfloat16()
    model.save_pretrained(tmp_path / "model", max_shard_size="10KB")
    assert len(list((tmp_path / "model").glob("*.safetensors"))) > 1
    client("copy", tmp_path / "model", tmp_path / "ours")
    torch.testing.assert_close(load_file(tmp_path / "ours"), dict(model.state_dict()), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["model.pt", "model.ckpt", "it's \"é\\{0}\n\udcff.bin"])
@pytest.mark.parametrize("is_zip", [True, False])
def test_the_line_in_the_error_converts_a_file_of_pytorch(name, is_zip, tmp_path):
    tied = torch.arange(6.0).reshape(2, 3)
    with (tmp_path / name).open("wb") as file:
        saved = {"model": {"a": tied, "b": tied.T}, "more": [torch.ones(1)], "epoch": 3}
        torch.save(saved, file, _use_new_zipfile_serialization=is_zip)
    exec(error_of("copy", tmp_path / name, tmp_path / "ours").splitlines()[-1], {})
    client("copy", (tmp_path / name).with_suffix(".safetensors"), tmp_path / "ours")
    expected = {"model.a": tied, "model.b": tied.T, "more.0": torch.ones(1)}
    torch.testing.assert_close(load_file(tmp_path / "ours"), expected, rtol=0, atol=0)


def test_the_line_in_the_error_converts_a_folder_of_pytorchs_shards(tmp_path):
    tensors = {"a": torch.ones(2), "b": torch.zeros(1)}
    for name, tensor in tensors.items():
        torch.save({name: tensor}, tmp_path / f"{name}.bin")
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": {"a": "a.bin", "b": "b.bin"}}))
    exec(error_of("copy", tmp_path, tmp_path / "ours").splitlines()[-1], {})
    client("copy", tmp_path, tmp_path / "ours")
    torch.testing.assert_close(load_file(tmp_path / "ours"), tensors)


def test_the_decoder_gives_the_tokens_of_transformers():
    name, count = "distilbert/distilgpt2", 30
    prompt = transformers.AutoTokenizer.from_pretrained(name)("A compiler is a program that", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    expected = model.generate(**prompt, do_sample=False, max_new_tokens=count)[0, -count:].tolist()
    folder = Path(huggingface_hub.hf_hub_download(name, "model.safetensors")).parent
    done = run("examples/decode_gpt2", folder, count, *prompt.input_ids[0].tolist())
    assert list(map(int, done.stdout.split())) == expected
    figures = dict(each.split(": ") for each in done.stderr.split(", "))
    assert figures["traces"] == "1"
    assert int(figures["temporary bytes"]) < model.config.n_positions * model.config.n_embd * 4  # of one layer's keys
